package cli

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/longhaul-tests/longhaul/starter"
	"github.com/longhaul-tests/longhaul/step"
)

func (a *app) scheduleCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "schedule",
		Short: "Start a test, a suite or the sweep at set times",
		Long: `Manage Temporal Schedules. This needs your own Temporal server. A schedule starts no run
while its previous run is still going. After an outage it makes up for at most one run.`,
		Example: "  longhaul schedule add nightly release --cron '0 2 * * *'\n  longhaul schedule list",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	command.AddCommand(a.addScheduleCommand(), a.listSchedulesCommand(), a.triggerCommand(),
		a.changeScheduleCommand("pause", "Start no runs until the schedule is resumed", "Paused", starter.Starter.PauseSchedule),
		a.changeScheduleCommand("resume", "Start runs again, from the next time on", "Resumed", starter.Starter.ResumeSchedule),
		a.changeScheduleCommand("remove", "Delete a schedule; a run that it has started goes on", "Removed", starter.Starter.RemoveSchedule))
	return command
}

// onStandingServer refuses the embedded server, which is gone between runs.
func (a *app) onStandingServer(act func(ctx context.Context, b *backend, args []string) error) func(*cobra.Command, []string) error {
	return a.withBackend(func(ctx context.Context, b *backend, args []string) error {
		if b.embedded != nil {
			return usagef("schedules need a Temporal server and a worker that stay up: set TEMPORAL_ADDRESS, and run `longhaul worker`")
		}
		if err := b.connect(ctx); err != nil {
			return err
		}
		return act(ctx, b, args)
	})
}

type scheduleFlags struct {
	testFlags
	schedule starter.Schedule
	sweep    bool
}

func (a *app) addScheduleCommand() *cobra.Command {
	var flags scheduleFlags
	command := &cobra.Command{
		Use:   "add NAME [TEST|SUITE|FILE]",
		Short: "Add a schedule",
		Long:  "Add a schedule. It keeps a copy of the test's files, so after you change them, add it again\nwith --replace. Each run's id is the schedule's name followed by the time.",
		Example: `  longhaul schedule add nightly release --cron '0 2 * * *' --timezone Europe/Berlin
  longhaul schedule add canary serve-soak --size smoke --every 4h
  longhaul schedule add sweeper --sweep --every 1h`,
		Args: cobra.RangeArgs(1, 2),
		RunE: a.onStandingServer(func(ctx context.Context, b *backend, args []string) error {
			schedule, err := a.scheduleOf(b, flags, args)
			if err != nil {
				return err
			}
			if err := b.AddSchedule(ctx, schedule); err != nil {
				return temporalError(err)
			}
			status, err := b.Schedule(ctx, schedule.Name)
			if err != nil {
				return temporalError(err)
			}
			if status.Next.IsZero() && !status.Paused {
				a.say("longhaul: %s names no time in the future, so only `longhaul schedule trigger` will start a run", status.When)
			}
			return a.print(status, func() string { return schedulesText(status) })
		}),
	}
	flags.addTo(command)
	a.addResultFlags(command, &flags.testFlags)
	command.Flags().StringVar(&flags.schedule.Cron, "cron", "", "start at the times of this cron `line`")
	command.Flags().StringVar(&flags.schedule.TimeZone, "timezone", "", "the `zone` of the cron line, like Europe/Berlin (default UTC)")
	command.Flags().Func("every", "start at this `interval`, like 6h or 1d", durationFlag{(*step.Duration)(&flags.schedule.Every)}.Set)
	command.Flags().BoolVar(&flags.schedule.Paused, "paused", false, "add the schedule in the paused state")
	command.Flags().BoolVar(&flags.schedule.Replace, "replace", false, "replace the schedule of that name, if there is one")
	command.Flags().BoolVar(&flags.sweep, "sweep", false, "schedule \"longhaul sweep\" instead of a test")
	return command
}

func (a *app) scheduleOf(b *backend, flags scheduleFlags, args []string) (starter.Schedule, error) {
	schedule := flags.schedule
	schedule.Name = args[0]
	if flags.command.Flags().Changed("every") == (schedule.Cron != "") {
		return schedule, usagef("give either --cron or --every")
	}
	if flags.sweep == (len(args) == 2) {
		return schedule, usagef("after the schedule's name, give either a test, a suite or --sweep")
	} else if flags.sweep {
		return schedule, flags.checkSweep()
	}
	test, err := flags.test(args[1], b.resultsOfNewRun())
	if err != nil {
		return schedule, err
	}
	schedule.Test, err = starter.Prepare(test, a.kinds...)
	return schedule, err
}

// checkSweep refuses the flags that describe a test.
func (f scheduleFlags) checkSweep() error {
	for _, name := range []string{"size", "set", "cluster", "ray-address", "allow-scaling", "only", "team", "max-parallel", "label", "results", "webhook-env", "webhook-format"} {
		if f.command.Flags().Changed(name) {
			return usagef("--%s does not apply to --sweep", name)
		}
	}
	return nil
}

func (a *app) listSchedulesCommand() *cobra.Command {
	return withFlags(&cobra.Command{
		Use:   "list",
		Short: "List the schedules",
		Args:  cobra.NoArgs,
		RunE: a.onStandingServer(func(ctx context.Context, b *backend, _ []string) error {
			schedules, err := b.Schedules(ctx)
			if err != nil {
				return temporalError(err)
			}
			return a.print(schedules, func() string { return schedulesText(schedules...) })
		}),
	}, a.jsonFlag)
}

func schedulesText(schedules ...starter.ScheduleStatus) string {
	rows := [][]string{{"NAME", "TEST", "WHEN", "NEXT", "RUNS", "SKIPPED", "LAST RUN"}}
	for _, s := range schedules {
		next := s.Next.Local().Format("2006-01-02 15:04 MST")
		if s.Paused {
			next = "paused"
		} else if s.Next.IsZero() {
			next = "never"
		}
		rows = append(rows, []string{s.Name, s.Test, s.When, next, strconv.Itoa(s.Runs), strconv.Itoa(s.Skipped), s.LastRun})
	}
	return table(rows)
}

func (a *app) triggerCommand() *cobra.Command {
	return withFlags(&cobra.Command{
		Use:     "trigger NAME",
		Short:   "Start a schedule's run now, and print its id",
		Example: `  longhaul watch "$(longhaul schedule trigger nightly)"`,
		Args:    cobra.ExactArgs(1),
		RunE: a.onStandingServer(func(ctx context.Context, b *backend, args []string) error {
			id, err := b.TriggerSchedule(ctx, args[0])
			if err != nil {
				return temporalError(err)
			}
			return a.print(map[string]string{"id": id}, func() string { return id + "\n" })
		}),
	}, a.jsonFlag)
}

func (a *app) changeScheduleCommand(name, short, done string, change func(starter.Starter, context.Context, string) error) *cobra.Command {
	return &cobra.Command{
		Use:   name + " NAME",
		Short: short,
		Args:  cobra.ExactArgs(1),
		RunE: a.onStandingServer(func(ctx context.Context, b *backend, args []string) error {
			if err := change(b.Starter, ctx, args[0]); err != nil {
				return temporalError(err)
			}
			a.say("%s the schedule %s", done, args[0])
			return nil
		}),
	}
}
