package workspace

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/cluster/cleanup"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/step"
)

const (
	renewEvery  = 2 * time.Second
	extendEvery = 10 * time.Minute
)

var errReleased = errors.New("the attempt is over")

// leases are those that this worker renews. Their activity sends few heartbeats, so the workflow's
// cancel would reach it long after the run has ended.
type leases struct{ open sync.Map }

type leaseKey struct {
	workspace string
	attempt   int
}

// add gives a context that release ends.
func (l *leases) add(ctx context.Context, env step.Env) (_ context.Context, forget func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	key := leaseKey{env.Workspace, env.Attempt}
	l.open.Store(key, &cancel)
	return ctx, func() {
		l.open.CompareAndDelete(key, &cancel) // A later try may have taken its place.
		cancel(nil)
	}
}

// release is for the activities that follow the cancel of a lease.
func (l *leases) release(env step.Env) {
	if cancel, ok := l.open.Load(leaseKey{env.Workspace, env.Attempt}); ok {
		(*cancel.(*context.CancelCauseFunc))(errReleased)
	}
}

// renew looks after an open run until it is cancelled or released: it renews the leases of its
// processes and objects, and sends on what waits for the store. It is how the workflow learns
// that the machine is gone, or that it has been reset.
func (m activities) renew(ctx context.Context, env step.Env) (protocol.None, error) {
	if err := machine.CheckExecution(ctx, env); err != nil {
		return protocol.None{}, err
	}
	ctx, forget := m.leases.add(ctx, env)
	defer forget()
	workspace, err := m.host.Workspace(env)
	if err != nil {
		return protocol.None{}, err
	}
	// This runs by itself, since a wait for the store below is no absence.
	go func() {
		for waited := queuedFor(ctx); ctx.Err() == nil; waited = 0 {
			workspace.Attend(waited)
			poll.Sleep(ctx, renewEvery)
		}
	}()
	var extendAt time.Time
	err = poll.Until(ctx, renewEvery, func() (bool, error) {
		// Another worker of this machine may have kept the cluster, and set its expiry.
		if claim, _, _ := workspace.Claim(); claim.Env.Attempt == env.Attempt && !claim.KeptUntil.IsZero() {
			return true, nil
		}
		run, err := m.host.Open(env)
		if err != nil {
			return false, err
		}
		if (env.Deadline.IsZero() || env.Reused) && time.Now().After(extendAt) {
			if cleanup.Extend(ctx, run, cmp.Or(env.Deadline, time.Now().Add(machine.OpenEndedExpiry))) {
				extendAt = time.Now().Add(extendEvery)
			}
		}
		live := protocol.Live{}
		if err := m.host.Flush(ctx, env); err != nil && ctx.Err() == nil {
			live.Message = "trying again: " + err.Error()
		}
		machine.Show(ctx, live)
		return false, nil
	})
	if errors.Is(context.Cause(ctx), errReleased) {
		return protocol.None{}, nil
	}
	return protocol.None{}, err
}

func queuedFor(ctx context.Context) time.Duration {
	info := activity.GetInfo(ctx)
	return info.StartedTime.Sub(info.ScheduledTime)
}

// absence includes one that ends only now, since the lease may not be back yet.
func (m activities) absence(_ context.Context, in protocol.AbsenceInput) (time.Duration, error) {
	run, err := m.host.Open(in.Env)
	if err != nil {
		return 0, err
	}
	run.Attend(0)
	return run.AbsentSince(in.Since), nil
}
