package cli

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/base/shell"
	"github.com/longhaul-tests/longhaul/internal/metrics/outputjson"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/starter"
)

const refreshEvery = time.Second

// runAction is a command that acts on one run.
type runAction func(ctx context.Context, b *backend, status starter.Status) error

// aboutRun completes a command that takes a run's id.
func (a *app) aboutRun(command *cobra.Command, act runAction) *cobra.Command {
	command.Args, command.ValidArgsFunction = cobra.ExactArgs(1), a.completeRuns
	command.RunE = a.withBackend(func(ctx context.Context, b *backend, args []string) error {
		status, err := b.mustFind(ctx, args[0])
		if err != nil {
			return err
		}
		return act(ctx, b, status)
	})
	return withFlags(command, a.resultsFlag, a.jsonFlag)
}

func (a *app) watchCommand() *cobra.Command {
	return a.aboutRun(a.reportFlag(&cobra.Command{
		Use:   "watch ID",
		Short: "Wait for a run, and exit with its verdict",
		Long: `Show a run's progress until it ends. The exit code is the verdict. Ctrl-C cancels the run.
Ctrl-\ stops watching, and the run goes on.`,
		Example: "  longhaul watch nightly-412",
	}), func(ctx context.Context, b *backend, status starter.Status) error {
		if status.Open {
			a.announce(b, "Watching", status.Record.ID)
		}
		return a.awaitVerdict(ctx, b, status)
	})
}

func (a *app) finishCommand() *cobra.Command {
	return a.aboutRun(a.reportFlag(&cobra.Command{
		Use:     "finish ID",
		Short:   "End the steps that run forever, and exit with the verdict",
		Long:    "End a run's steps that have \"duration: forever\". The run then goes on with its other steps,\nand the gates judge what was measured. The exit code is the verdict.",
		Example: "  longhaul run serve-soak --set duration=forever --id soak --detach\n  longhaul finish soak",
	}), func(ctx context.Context, b *backend, status starter.Status) error {
		if status.Open {
			if err := b.Finish(ctx, status.Record.ID); err != nil {
				return temporalError(err)
			}
		}
		return a.awaitVerdict(ctx, b, status)
	})
}

func (a *app) cancelCommand() *cobra.Command {
	return a.aboutRun(&cobra.Command{
		Use:     "cancel ID",
		Short:   "Cancel a run, and wait until it has cleaned up",
		Long:    "Cancel a run. What it measured so far is saved. The command exits 0 once the run has ended.",
		Example: "  longhaul cancel nightly-412",
	}, func(ctx context.Context, b *backend, status starter.Status) (err error) {
		if status.Open {
			if err := b.Cancel(ctx, status.Record.ID); err != nil {
				return temporalError(err)
			}
			if status, err = a.follow(ctx, b, status); err != nil {
				return err
			}
		}
		return a.printStatus(status, nil)
	})
}

// awaitVerdict follows a run to its end, prints the result and gives its exit code.
func (a *app) awaitVerdict(ctx context.Context, b *backend, status starter.Status) (err error) {
	id := status.Record.ID
	if status.Open {
		if status, err = a.follow(ctx, b, status); err == nil {
			a.warnOfWebhook(ctx, b, id)
		}
	}
	if cause, ok := errors.AsType[signalled](context.Cause(ctx)); ok && err != nil {
		if cause != signalled(syscall.SIGINT) && (cause != signalled(syscall.SIGTERM) || !a.cancelOnTerm) {
			a.say("The run goes on. To follow it: longhaul watch %s", shell.Word(id))
			return cause
		}
		a.say("Cancelling the run. Another Ctrl-C leaves it to clean up in the background.")
		ctx = context.WithoutCancel(ctx)
		if err = temporalError(b.Cancel(ctx, id)); err == nil {
			status, err = a.follow(ctx, b, status)
		}
		if _, reason := verdict.Of(err); err != nil {
			a.say("longhaul: the run may still be going: %s", reason)
		}
	}
	if err != nil {
		return err
	}
	if status.Record.ExitCode == nil {
		return verdict.Newf(result.ExitLost, "the run %s has no verdict in %s, and this Temporal does not hold it", id, status.Results)
	}

	code := *status.Record.ExitCode
	if err := a.writeOutputJSON(status.Record); err != nil {
		a.say("longhaul: $%s was not written: %v", outputjson.Variable, err)
		if code == result.ExitPassed {
			code = result.ExitStore
		}
	}
	if err := a.printStatus(status, nil); err != nil && code == result.ExitPassed {
		return err
	}
	return exitWith(code)
}

// reportFlag is for the commands that wait for a verdict.
func (a *app) reportFlag(command *cobra.Command) *cobra.Command {
	command.Flags().BoolVar(&a.noReport, "no-report", false, "do not write the metrics to the file that $"+outputjson.Variable+" names")
	command.Flags().BoolVar(&a.cancelOnTerm, "cancel-on-term", false, "cancel the run on SIGTERM, as on Ctrl-C")
	return command
}

func (a *app) writeOutputJSON(record result.Record) error {
	path := os.Getenv(outputjson.Variable)
	if path == "" || a.noReport {
		return nil
	}
	content, err := store.Encode(outputjson.Flatten(record))
	if err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o666)
}

// follow shows a run's progress until it ends, through outages of Temporal, and
// brings back its embedded worker if that dies.
func (a *app) follow(ctx context.Context, b *backend, status starter.Status) (starter.Status, error) {
	id := status.Record.ID
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	// The end is awaited beside the polling only to see it at once.
	ended := make(chan struct{}, 1)
	go func() {
		err := poll.Policy{Every: refreshEvery, Tolerate: poll.Forever}.Retry(ctx, func(ctx context.Context) error {
			_, err := b.Wait(ctx, id)
			return err
		})
		if err == nil {
			ended <- struct{}{}
		}
	}()

	view := a.newView(status)
	defer view.close()
	ensureWorker := b.ensurer(status)
	var outage poll.Outage
	for {
		if err := ensureWorker(); err != nil {
			return status, err
		}
		latest, live, err := b.look(ctx, id)
		switch away := outage.Note(err); {
		case ctx.Err() != nil:
			return status, ctx.Err()
		case err == nil:
			status = latest
			view.show(status, live)
			if !status.Open {
				return status, nil
			}
		case errors.Is(err, starter.ErrNotFound), verdict.Has(err), away > timeout.Temporal:
			return status, temporalError(err)
		default:
			status.Progress = "waiting for Temporal, which does not answer"
			view.show(status, nil)
		}
		select {
		case <-ctx.Done():
		case <-ended:
		case <-time.After(refreshEvery):
		}
	}
}
