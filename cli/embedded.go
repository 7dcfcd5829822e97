package cli

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/starter"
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
func (b *backend) lockStart(ctx context.Context, id string, free func(starter.Status) bool) (lock *os.File, err error) {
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
