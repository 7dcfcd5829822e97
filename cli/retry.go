package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/spf13/cobra"

	"github.com/longhaul-tests/longhaul/internal/base/shell"
	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/starter"
	"github.com/longhaul-tests/longhaul/step"
)

// defaultKeep is the time of a bare --keep.
const defaultKeep = "1h"

// keepFlag is --keep[=DURATION].
type keepFlag struct{ step.Duration }

func (f *keepFlag) addTo(command *cobra.Command) {
	command.Flags().Var(f, "keep", "if the run does not pass, keep its cluster running for this long; write it as --keep=4h")
	command.Flags().Lookup("keep").NoOptDefVal = defaultKeep
}

func (*keepFlag) Type() string { return "duration" }

func (f *keepFlag) Set(text string) error {
	if err := f.UnmarshalText([]byte(text)); err != nil || f.Duration != step.Forever {
		return err
	}
	return errors.New("a cluster is not kept forever: give a time")
}

func (a *app) retryCommand() *cobra.Command {
	var from string
	var keep keepFlag
	var detach, force bool
	command := a.aboutRun(a.reportFlag(&cobra.Command{
		Use:   "retry ID",
		Short: "Start the next attempt of a run that did not pass",
		Long: `Run the steps that did not pass again, and exit with the verdict. Measurements that
finished are kept. The cluster and the set-up steps are started again, unless --keep left
them running. A retry uses the files that the run started with: to test a change, start a
new run.

For a suite, retry the runs that did not pass. If the run is still going, follow it.`,
		Example: "  longhaul retry nightly-412\n  longhaul retry nightly-412 --from traffic --keep=4h",
	}), func(ctx context.Context, b *backend, status starter.Status) (err error) {
		if status.Record.ExitCode == nil && !status.Open && !force {
			return verdict.Newf(result.ExitUsage, "the run %s has no verdict in %s, and this Temporal does not hold it: it may be open on another. If it is not, add --force",
				status.Record.ID, status.Results)
		}
		if status, err = a.retry(ctx, b, status, starter.RetryOptions{From: from, Keep: keep.Std()}); err != nil {
			return err
		}
		return a.awaitUnlessDetached(ctx, b, status, detach)
	})
	command.Flags().StringVar(&from, "from", "", "also repeat the step with this `id` and all later steps")
	command.Flags().BoolVar(&detach, "detach", false, "print the run's id and return at once; the run goes on")
	command.Flags().BoolVar(&force, "force", false, "retry a run that has no verdict and that this Temporal server does not know")
	keep.addTo(command)
	a.taskQueueFlag(command)
	return command
}

// retry gives the run as it stands after the start of its next attempt, if it needs one.
func (a *app) retry(ctx context.Context, b *backend, status starter.Status, options starter.RetryOptions) (_ starter.Status, err error) {
	record := status.Record
	if record.Status == result.Passed {
		a.say("The run %s has passed, so there is nothing to retry.", record.ID)
		return status, nil
	}
	if status.TaskQueue == "" { // It is from the store.
		options.Record, options.Results = record, b.results
		if options.Request, err = b.store.Get(ctx, store.AttemptOf(record.ID, record.Attempt).Request()); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return status, err
		}
	}
	ended := func(now starter.Status) bool { return !now.Open && now.Record.Status != result.Passed }
	verb := "Retrying"
	switch err := b.launch(ctx, record.ID, ended, func(ctx context.Context) error { return b.Retry(ctx, record.ID, options) }); {
	case errors.Is(err, starter.ErrExists):
		verb = "Joining"
	case errors.Is(err, starter.ErrNotFound):
		return status, verdict.Newf(result.ExitStore, "%s has the run's result, and not its request.json", b.results)
	case err != nil:
		return status, err
	}
	status, err = b.mustFind(context.WithoutCancel(ctx), record.ID)
	if err == nil && status.Open {
		a.announce(b, verb, record.ID)
	}
	return status, err
}

// attemptsText words a run's earlier attempts, and the cluster that it has left.
func attemptsText(record result.Record) (out string) {
	for _, earlier := range record.Attempts {
		out += fmt.Sprintf("Attempt %d: %s: %s\n", earlier.Attempt, earlier.Status, text.OneLine(earlier.Reason))
	}
	if record.Flaky {
		out += fmt.Sprintf("Flaky:   it passed only in attempt %d\n", record.Attempt)
	}
	if kept := record.Kept; kept != nil && time.Now().Before(kept.Until) {
		out += fmt.Sprintf("Kept:    the cluster stays until %s, unless a retry or `longhaul sweep %s` takes it. On %s:\n",
			kept.Until.Local().Format("2006-01-02 15:04:05"), shell.Word(record.ID), kept.Host)
		for _, line := range kept.Reach {
			out += "           " + line + "\n"
		}
	}
	return out
}
