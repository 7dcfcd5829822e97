package cli

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/cluster/sweep"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/embedded"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/runinfo"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/starter"
	"github.com/longhaul-tests/longhaul/worker"
)

// launch calls start on the run's task queue. For an embedded run that is its own, with
// a worker that has this command's environment. Start runs only if free accepts the run
// that Temporal holds under the id.
func (b *backend) launch(ctx context.Context, id string, free func(starter.Status) bool, start func(context.Context) error) error {
	if err := b.connect(ctx); err != nil {
		return err
	}
	if b.embedded != nil {
		lock, err := b.lockStart(ctx, id, free)
		if err != nil {
			return err
		}
		defer func() { _ = lock.Close() }()
		// It boots while the run is started, and unregisters itself if that fails.
		if err := b.registerWorker(id); err != nil {
			return err
		}
		b.TaskQueue = b.embedded.Worker(id).TaskQueue()
	}
	// A Ctrl-C in the middle would leave it unknown whether there is a run to cancel.
	err := retryTemporal(ctx, func() error { return start(context.WithoutCancel(ctx)) })
	if errors.Is(err, starter.ErrExists) || errors.Is(err, starter.ErrNotFound) {
		return err
	}
	return temporalError(err)
}

// lockStart waits until the worker of the attempt before has gone. That of a run which
// another command has just started must stay as it is.
func (b *backend) lockStart(ctx context.Context, id string, free func(starter.Status) bool) (lock *disk.FileLock, err error) {
	worker := b.embedded.Worker(id)
	err = poll.Until(ctx, 50*time.Millisecond, func() (ready bool, err error) {
		if lock, err = b.embedded.LockStarts(ctx); err != nil {
			return false, err
		}
		status, lookErr := b.retryStatus(ctx, id)
		switch {
		case lookErr == nil && !free(status):
			err = starter.ErrExists
		case lookErr != nil && !errors.Is(lookErr, starter.ErrNotFound):
			err = temporalError(lookErr)
		case lookErr != nil || !worker.Registered():
			return true, nil
		default:
			err = worker.Ensure()
		}
		return false, errors.Join(err, lock.Close())
	})
	return lock, err
}

func (b *backend) registerWorker(id string) error {
	worker := b.embedded.Worker(id)
	if err := worker.Register(); err != nil {
		return verdict.Newf(result.ExitInfra, "the run's worker cannot be set up: %v", err)
	}
	return worker.Ensure()
}

// adopt gives a worker to an open embedded run that has none, as after a reset from the UI.
func (b *backend) adopt(ctx context.Context, status starter.Status) error {
	id := status.Record.ID
	if b.embedded == nil || b.embedded.Worker(id).Registered() || b.embedded.Worker(id).TaskQueue() != status.TaskQueue {
		return b.ensurer(status)()
	}
	lock, err := b.embedded.LockStarts(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if now, err := b.Status(ctx, id); err != nil || !now.Open || b.embedded.Worker(id).Registered() {
		return temporalError(err)
	}
	return b.registerWorker(id)
}

// ensurer gives a function that brings back a run's embedded worker, which may be its suite's.
func (b *backend) ensurer(status starter.Status) func() error {
	if b.embedded == nil {
		return func() error { return nil }
	}
	for _, worker := range b.embedded.Workers() {
		if worker.TaskQueue() == status.TaskQueue {
			return worker.Ensure
		}
	}
	return b.embedded.Worker(status.Record.ID).Ensure
}

// serveRun is the embedded worker of one run. It ends when the run does.
func (a *app) serveRun(ctx context.Context, b *backend, w *embedded.Worker) error {
	serving, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan error, 1)
	go func() {
		defer stop()
		ended <- waitForExit(serving, b, w)
	}()
	err := b.pollQueue(serving, w.TaskQueue(), worker.Options{Kinds: a.kinds}, func() {})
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
