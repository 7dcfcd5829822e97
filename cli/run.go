package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/longhaul-tests/longhaul/internal/analysis/compare"
	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/starter"
)

// startFlags are those of every command that starts a run.
type startFlags struct {
	testFlags
	id                 string
	detach, retryInfra bool
}

// starting completes a command that starts a run of what prepare makes of its test.
func (a *app) starting(command *cobra.Command, prepare func(starter.Test) (*starter.Prepared, error)) *cobra.Command {
	var f startFlags
	command.Args = cobra.ExactArgs(1)
	command.RunE = a.withBackend(func(ctx context.Context, b *backend, args []string) error {
		test, err := f.test(args[0], b.resultsOfNewRun())
		if err != nil {
			return err
		}
		prepared, err := prepare(test)
		if err != nil {
			return err
		}
		return a.startAndWait(ctx, b, prepared, f)
	})
	command.Flags().StringVar(&f.id, "id", "", "the run's `id` (default: the test's name and the time)")
	command.Flags().BoolVar(&f.detach, "detach", false, "print the run's id and return at once; the run goes on")
	command.Flags().BoolVar(&f.retryInfra, "retry-infra", false, "if the run with this --id has ended with an infrastructure error, retry it")
	f.addTo(command)
	addKeepFlag(command, &f.Keep)
	a.addResultFlags(command, &f.testFlags)
	return a.reportFlag(command)
}

func (a *app) runCommand() *cobra.Command {
	return a.starting(&cobra.Command{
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
	}, func(test starter.Test) (*starter.Prepared, error) { return starter.Prepare(test, a.kinds...) })
}

// startAndWait starts a run, or joins the one that has its id, and gives its exit code.
func (a *app) startAndWait(ctx context.Context, b *backend, prepared *starter.Prepared, flags startFlags) error {
	a.sayLeftOut(prepared)
	id := cmp.Or(flags.id, newID(prepared.Name()))
	status, started, err := b.findOrStart(ctx, id, prepared)
	if err != nil {
		return err
	}
	if err := prepared.Matches(status.Record); err != nil {
		return err
	}
	joined := !started
	retries := joined && flags.retryInfra && status.Record.Status == result.InfraError
	// A failure that stands keeps its exit code, wherever its results are.
	if joined && (status.Open || retries || status.Record.Status == result.Passed) {
		if err := b.checkResults(ctx, status); err != nil {
			return err
		}
	}
	switch record := status.Record; {
	case status.Open && joined:
		a.announce(b, "Joining", id)
	case status.Open:
		a.announce(b, "Started", id)
	case retries:
		if status, err = a.retry(ctx, b, status, starter.RetryOptions{Keep: flags.Keep}); err != nil {
			return err
		}
	case joined && record.ExitCode != nil:
		a.say("Nothing ran: the run %s has ended, and its verdict is from %s. For a new run, choose another id.",
			id, cmp.Or(record.EndedAt, record.StartedAt).Local().Format("2006-01-02 15:04:05 MST"))
	}
	return a.awaitUnlessDetached(ctx, b, status, flags.detach)
}

// findOrStart gives the run with an id, and says whether this call started it.
func (b *backend) findOrStart(ctx context.Context, id string, prepared *starter.Prepared) (status starter.Status, started bool, err error) {
	status, err = b.find(ctx, id)
	if !errors.Is(err, starter.ErrNotFound) {
		return status, false, err
	}
	if err := b.checkHistory(ctx, prepared); err != nil {
		return status, false, err
	}
	never := func(starter.Status) bool { return false }
	err = b.launch(ctx, id, never, func(ctx context.Context) error { return b.Start(ctx, id, prepared) })
	started = err == nil
	if started || errors.Is(err, starter.ErrExists) {
		status, err = b.mustFind(context.WithoutCancel(ctx), id)
	}
	return status, started, err
}

func (a *app) awaitUnlessDetached(ctx context.Context, b *backend, status starter.Status, detach bool) error {
	if detach {
		return a.print(status.Record, func() string { return status.Record.ID + "\n" })
	}
	return a.awaitVerdict(ctx, b, status)
}

// sayLeftOut keeps quiet about what nobody would miss.
func (a *app) sayLeftOut(prepared *starter.Prepared) {
	names := slices.DeleteFunc(slices.Clone(prepared.LeftOut()), func(name string) bool {
		return slices.Contains([]string{".git", ".gitignore", ".rayignore", "__pycache__"}, path.Base(name))
	})
	if most := 10; len(names) > most {
		names = append(names[:most], fmt.Sprintf("and %d more", len(names)-most))
	}
	if len(names) > 0 {
		a.say("Not shipped, unless a step has them under include: %s", text.OneLine(strings.Join(names, ", ")))
	}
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

// warnOfWebhook says so if a run that has just ended could not deliver its verdict.
func (a *app) warnOfWebhook(ctx context.Context, b *backend, id string) {
	description, err := b.Client.DescribeWorkflow(ctx, id, "")
	if err != nil {
		return // The verdict is known, and matters more.
	}
	var outcome string
	if description.GetMemoValue(protocol.MemoWebhook, &outcome) == nil && outcome != protocol.Delivered {
		a.say("Webhook: %s", outcome)
	}
}

// checkHistory refuses a no_regression gate on what looks like a CI agent that is thrown
// away with its store, where every run would be a first one.
func (b *backend) checkHistory(ctx context.Context, prepared *starter.Prepared) error {
	if slices.Contains([]string{"", "0", "false"}, strings.ToLower(os.Getenv("CI"))) || b.embedded == nil || b.chosen {
		return nil
	}
	tests, err := prepared.ComparedTests()
	if err != nil || len(tests) == 0 {
		return err
	}
	// The history of one test shows that the store outlives its jobs.
	for _, test := range tests {
		if found, err := compare.HasHistory(ctx, b.store, test); found || err != nil {
			return err
		}
	}
	return usagef("no_regression would never compare: CI is set, and this machine has no earlier run of %s. "+
		"Give --results a store that outlives the CI job, such as s3://bucket/prefix. "+
		"If this machine keeps its files, give --results %s", tests[0], b.results)
}

// checkResults refuses to join a run that leaves nothing where --results says.
func (b *backend) checkResults(ctx context.Context, status starter.Status) error {
	run := status.Record
	elsewhere := strings.TrimSuffix(status.Results, "/") != strings.TrimSuffix(b.results, "/")
	// A folder of a worker on another machine cannot be seen from here.
	expected := run.Status == result.Passed && (b.embedded != nil || store.IsURL(b.results))
	if !b.chosen || !elsewhere && !expected {
		return nil
	}
	// One store may have two names.
	stored, err := store.LoadRecord(ctx, b.store, run.ID)
	switch {
	case err == nil && (!elsewhere || stored.StartedAt.Equal(run.StartedAt)):
		return nil
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	case !elsewhere:
		return usagef("the run %s has ended, and its results are no longer in %s: choose another id", run.ID, b.results)
	case status.Results == "":
		return usagef("the run %s already exists, but it does not write to %s: leave out --results, or choose another id", run.ID, b.results)
	default:
		return usagef("the run %s already exists, with its results in %s and not in %s: correct --results, or choose another id",
			run.ID, status.Results, b.results)
	}
}
