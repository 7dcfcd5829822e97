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
)

func (a *app) retryCommand() *cobra.Command {
	var options starter.RetryOptions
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
			return usagef("the run %s has no verdict in %s, and this Temporal server does not know it. "+
				"It may still be going on another server; if you are sure that it is not, add --force", status.Record.ID, status.Results)
		}
		if status, err = a.retry(ctx, b, status, options); err != nil {
			return err
		}
		return a.awaitUnlessDetached(ctx, b, status, detach)
	})
	command.Flags().StringVar(&options.From, "from", "", "also repeat the step with this `id` and all later steps")
	command.Flags().BoolVar(&detach, "detach", false, "print the run's id and return at once; the run goes on")
	command.Flags().BoolVar(&force, "force", false, "retry a run that has no verdict and that this Temporal server does not know")
	addKeepFlag(command, &options.Keep)
	return withFlags(command, a.taskQueueFlag)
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
		options.Request, err = b.store.Get(ctx, store.AttemptOf(record.ID, record.Attempt).Request())
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return status, err
		}
	}
	ended := func(now starter.Status) bool { return !now.Open && now.Record.Status != result.Passed }
	verb := "Retrying"
	err = b.launch(ctx, record.ID, ended, func(ctx context.Context) error { return b.Retry(ctx, record.ID, options) })
	switch {
	case errors.Is(err, starter.ErrExists):
		verb = "Joining"
	case errors.Is(err, starter.ErrNotFound):
		return status, verdict.Newf(result.ExitStore, "the run cannot be retried: its request.json is missing from %s", b.results)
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
