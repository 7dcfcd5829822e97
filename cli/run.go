package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/starter"
)

// testFlags choose the size, params and cluster of a test.
type testFlags struct {
	size                string
	set                 []string
	cluster, rayAddress string
	allowScaling        bool
	suite               suiteFlags
}

func (f *testFlags) addTo(command *cobra.Command) {
	command.Flags().StringVar(&f.size, "size", "", "use the test's size with this `name`, such as smoke")
	command.Flags().StringArrayVar(&f.set, "set", nil, "set a param, as `name=value` (repeatable)")
	command.Flags().StringVar(&f.cluster, "cluster", "", "run on the cluster that this `file` describes, instead of the test's")
	command.Flags().StringVar(&f.rayAddress, "ray-address", "", "run on the Ray whose dashboard has this `URL`, instead of the test's cluster")
	command.Flags().BoolVar(&f.allowScaling, "allow-scaling", false, "with --ray-address, let the test ask the autoscaler for more CPUs")
	f.suite.addTo(command)
	command.ValidArgsFunction = completeTests
}

func (f *testFlags) test(name string) (starter.Test, error) {
	params, err := pairs("--set", f.set)
	test := starter.Test{Name: name, Size: f.size, Params: params, ClusterFile: f.cluster, RayAddress: f.rayAddress, AllowScaling: f.allowScaling}
	if err == nil {
		err = f.suite.apply(&test)
	}
	return test, err
}

func pairs(flag string, values []string) (map[string]string, error) {
	parsed := map[string]string{}
	for _, pair := range values {
		name, value, ok := strings.Cut(pair, "=")
		if !ok || name == "" {
			return nil, verdict.Newf(result.ExitUsage, "%s takes name=value, not %q", flag, pair)
		}
		parsed[name] = value
	}
	return parsed, nil
}

// startFlags are those of every command that starts a run.
type startFlags struct {
	id                 string
	labels             []string
	detach, retryInfra bool
	keep               keepFlag
	notify             notifyFlags
}

func (a *app) addStartFlags(command *cobra.Command, f *startFlags) {
	command.Flags().StringVar(&f.id, "id", "", "the run's `id` (default: the test's name and the time)")
	command.Flags().StringArrayVar(&f.labels, "label", nil, "add `name=value` to the result (repeatable)")
	command.Flags().BoolVar(&f.detach, "detach", false, "print the run's id and return at once; the run goes on")
	command.Flags().BoolVar(&f.retryInfra, "retry-infra", false, "if the run with this --id has ended with an infrastructure error, retry it")
	f.keep.addTo(command)
	f.notify.addTo(command)
	a.reportFlag(command)
	a.resultsFlag(command)
	a.taskQueueFlag(command)
	a.jsonFlag(command)
}

// apply completes a test from the flags, and from the store that b has.
func (f *startFlags) apply(test *starter.Test, b *backend) (err error) {
	if b.chosen || b.embedded != nil {
		test.Results = b.results
	}
	if test.Labels, err = pairs("--label", f.labels); err != nil {
		return err
	}
	test.Keep = f.keep.Std()
	return f.notify.apply(test)
}

type runFlags struct {
	testFlags
	startFlags
}

func (a *app) runCommand() *cobra.Command {
	var flags runFlags
	command := &cobra.Command{
		Use:   "run TEST|SUITE|FILE",
		Short: "Run a test and wait for its verdict",
		Long: `Run a built-in test, a test file or a suite. The exit code is the verdict.

Ctrl-C cancels the run and cleans up. The run goes on after Ctrl-\, SIGTERM, SIGHUP or a
closed terminal, and "longhaul watch" follows it again.

If a run with this --id already exists, no second run starts. The command follows the
existing run, or prints its verdict if it has ended.

If $TEST_OUTPUT_JSON names a file, the command also writes the metrics there.`,
		Example: `  longhaul run serve-soak --size smoke
  longhaul run serve-soak --set ray_version=2.54.0 --set duration=2h --set round=20m
  longhaul run my-test.yaml --id "nightly-$BUILD" --label branch=main --json`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return a.run(cmd.Context(), args[0], flags) },
	}
	flags.addTo(command)
	a.addStartFlags(command, &flags.startFlags)
	return command
}

func (a *app) run(ctx context.Context, name string, flags runFlags) error {
	test, err := flags.test(name)
	if err != nil {
		return err
	}
	b, err := a.open()
	if err != nil {
		return err
	}
	defer b.close()
	if err := flags.apply(&test, b); err != nil {
		return err
	}
	prepared, err := starter.Prepare(test, a.kinds...)
	if err != nil {
		return err
	}
	return a.startAndWait(ctx, b, prepared, flags.startFlags)
}

// startAndWait starts a run, or joins the one that has its id, and gives its exit code.
func (a *app) startAndWait(ctx context.Context, b *backend, prepared *starter.Prepared, flags startFlags) error {
	id := cmp.Or(flags.id, newID(prepared.Name()))
	status, err := b.find(ctx, id)
	verb := "Joining"
	if errors.Is(err, starter.ErrNotFound) {
		if err := b.checkHistory(ctx, prepared); err != nil {
			return err
		}
		never := func(starter.Status) bool { return false }
		if err = b.launch(ctx, id, never, func(ctx context.Context) error { return b.Start(ctx, id, prepared) }); err == nil {
			verb = "Started"
		}
		if err == nil || errors.Is(err, starter.ErrExists) {
			status, err = b.mustFind(context.WithoutCancel(ctx), id)
		}
	}
	if err != nil {
		return err
	}
	if err := prepared.Matches(status.Record); err != nil {
		return err
	}
	joined := verb != "Started"
	retries := joined && flags.retryInfra && status.Record.Status == result.InfraError
	// A failure that stands keeps its exit code, wherever its results are.
	if joined && (status.Open || retries || status.Record.Status == result.Passed) {
		if err := b.checkResults(ctx, status); err != nil {
			return err
		}
	}
	switch record := status.Record; {
	case status.Open:
		a.announce(b, verb, id)
	case retries:
		if status, err = a.retry(ctx, b, status, starter.RetryOptions{Keep: flags.keep.Std()}); err != nil {
			return err
		}
	case joined && record.ExitCode != nil:
		a.say("Nothing ran: the run %s has ended, and its verdict is from %s. For a new run, choose another id.",
			id, cmp.Or(record.EndedAt, record.StartedAt).Local().Format("2006-01-02 15:04:05 MST"))
	}
	return a.awaitUnlessDetached(ctx, b, status, flags.detach)
}

func (a *app) awaitUnlessDetached(ctx context.Context, b *backend, status starter.Status, detach bool) error {
	if detach {
		return a.print(status.Record, func() string { return status.Record.ID + "\n" })
	}
	return a.awaitVerdict(ctx, b, status)
}

func newID(name string) string {
	return name + time.Now().UTC().Format("-20060102-150405-") + strings.ToLower(rand.Text()[:4])
}

func (a *app) announce(b *backend, verb, id string) {
	a.say("%s the run %s", verb, id)
	if link := b.uiLink(id); link != "" {
		a.say("Temporal UI: %s", link)
	}
}
