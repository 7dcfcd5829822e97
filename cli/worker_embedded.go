package cli

import (
	"context"
	"errors"
	"os"
	"strings"

	"go.temporal.io/sdk/client"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/cluster/sweep"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/embedded"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/runinfo"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/starter"
)

// serveRun is the embedded worker of one run. It ends when the run does.
func (a *app) serveRun(ctx context.Context, b *backend, w *embedded.Worker) error {
	serving, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan error, 1)
	go func() {
		defer stop()
		ended <- waitForExit(serving, b, w)
	}()
	err := a.serveQueue(serving, b, w.TaskQueue())
	stop()
	return errors.Join(err, <-ended)
}

// waitForExit returns when the worker has been unregistered, or ctx has ended.
func waitForExit(ctx context.Context, b *backend, w *embedded.Worker) (problem error) {
	for wrappedUp := false; !unregistered(ctx, b, w, wrappedUp); {
		status, err := b.Wait(ctx, w.RunID())
		wrappedUp = err == nil
		if wrappedUp {
			problem = wrapUp(ctx, b, w, status)
		} else if !poll.Sleep(ctx, refreshEvery) {
			break
		}
	}
	return problem
}

// unregistered lets the worker go if its run was never started, or is over. With the lock,
// no command is between registering it and starting the run.
func unregistered(ctx context.Context, b *backend, w *embedded.Worker, wrappedUp bool) bool {
	lock, err := b.embedded.LockStarts(ctx)
	if err != nil {
		return false
	}
	defer func() { _ = lock.Close() }()
	status, err := b.Status(ctx, w.RunID())
	over := errors.Is(err, starter.ErrNotFound) || verdict.Has(err) || err == nil && wrappedUp && !status.Open
	return over && w.Unregister() == nil
}

// wrapUp saves the worker's log, and does what a terminated workflow could not: the
// cleanup, and a result with an end.
func wrapUp(ctx context.Context, b *backend, w *embedded.Worker, status starter.Status) (problem error) {
	run, err := runinfo.Describe(ctx, b.Client, w.RunID())
	if err != nil || run.Open {
		return err
	}
	var swept protocol.Swept
	sweeper := sweep.Sweeper{Host: machine.Host{Home: b.home}, Client: b.Client, Queue: w.TaskQueue()}
	if run.Abandoned && run.Resolved {
		terminateChildren(ctx, b.Client, w.RunID())
		swept, problem = sweeper.Sweep(ctx, protocol.SweepRequest{})
	} else {
		swept, problem = sweeper.SweepWorkspaces(ctx)
	}
	if len(swept.Problems) > 0 {
		problem = errors.New(strings.Join(swept.Problems, "; "))
	}
	s, err := store.Open(status.Results)
	log, logErr := os.ReadFile(w.Log())
	if err != nil || logErr != nil || !run.Resolved || run.Unsaved {
		return problem // There is no store to write to.
	}
	return errors.Join(problem, store.Put(ctx, s, store.AttemptOf(w.RunID(), status.Record.Attempt).WorkerLog(), log))
}

// terminateChildren ends the steps and runs of a workflow that was terminated. Any may have ended by itself.
func terminateChildren(ctx context.Context, c client.Client, id string) {
	description, err := c.DescribeWorkflow(ctx, id, "")
	if err != nil {
		return
	}
	for _, child := range description.RawResponse.GetPendingChildren() {
		_ = c.TerminateWorkflow(ctx, child.GetWorkflowId(), "", "its run has ended")
		terminateChildren(ctx, c, child.GetWorkflowId())
	}
}
