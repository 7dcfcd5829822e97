// Package workspace has the activities that ready a run's machine and leave it clean.
package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/cluster/cleanup"
	"github.com/longhaul-tests/longhaul/internal/cluster/sweep"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/step"
)

// Register adds the activities to a machine's worker, and the sweep to the shared one too.
func Register(shared, own machine.Registry, h machine.Host) {
	m := activities{h, new(leases)}
	machine.Register(own, protocol.Prepare, m.prepare)
	machine.Register(own, protocol.Ping, func(context.Context, protocol.None) (protocol.None, error) { return protocol.None{}, nil })
	machine.Register(own, protocol.Hold, m.renew)
	machine.Register(own, protocol.Absence, m.absence)
	machine.Register(own, protocol.Examine, m.examine)
	machine.Register(own, protocol.Keep, m.keep)
	machine.Register(own, protocol.CleanUp, m.cleanUp)
	machine.Register(own, protocol.Sweep, m.sweep)
	machine.Register(shared, protocol.Sweep, m.sweep)
}

type activities struct {
	host   machine.Host
	leases *leases
}

// prepare installs the tools that the steps need, so that a missing one shows
// before the cluster is made, and describes the machine. A second call finds them.
func (m activities) prepare(ctx context.Context, in protocol.PrepareInput) (map[string]string, error) {
	hostname, _ := os.Hostname()
	environment := map[string]string{
		"longhaul_version": reexec.Version(),
		"host":             hostname,
		"platform":         fmt.Sprintf("%s/%s, %d cores", runtime.GOOS, runtime.GOARCH, runtime.NumCPU()),
	}
	if err := m.clearEarlierAttempts(ctx, in.Env); err != nil {
		return nil, err
	}
	for _, tool := range in.Tools {
		program, err := m.host.Tool(ctx, tool)
		if err != nil {
			return nil, err
		}
		environment[tool] = cmp.Or(program.Version, program.Path)
	}
	return environment, nil
}

// clearEarlierAttempts removes what a terminated or kept attempt has left, whose load
// or cluster would otherwise run beside this one's.
func (m activities) clearEarlierAttempts(ctx context.Context, env step.Env) error {
	if env.Attempt == 1 {
		return nil
	}
	claims, err := m.host.Claims()
	for _, claim := range claims {
		if own := claim.Env; own.RunID == env.RunID && own.Results == env.Results && own.Attempt < env.Attempt {
			machine.Show(ctx, protocol.Live{Message: fmt.Sprintf("removing what attempt %d left", own.Attempt)})
			if err := cleanup.Teardown(ctx, m.host, claim); err != nil {
				activity.GetLogger(ctx).Warn("An earlier attempt has left something.", "error", err)
			}
		}
	}
	return cmp.Or(err, ctx.Err())
}

// cleanUp ends the run's processes and removes its workspace. A second call
// finds nothing to do, and gives the same answer.
func (m activities) cleanUp(ctx context.Context, env step.Env) (protocol.ClusterEnd, error) {
	m.leases.release(env)
	return cleanup.RemoveWorkspace(ctx, m.host, env)
}

// keep ends the run's measurements and leaves its cluster. A second call gives the same time.
func (m activities) keep(ctx context.Context, in protocol.KeepInput) (protocol.KeepOutcome, error) {
	m.leases.release(in.Env)
	return cleanup.Keep(ctx, m.host, in)
}

// examine says what cleanUp would, and ends nothing.
func (m activities) examine(ctx context.Context, env step.Env) (protocol.ClusterEnd, error) {
	if _, err := m.host.Open(env); err != nil {
		return protocol.ClusterEnd{}, err
	}
	return cleanup.ExamineBackground(ctx, m.host, env), nil
}

// sweep removes what closed runs have left. A second call removes the rest.
func (m activities) sweep(ctx context.Context, req protocol.SweepRequest) (protocol.Swept, error) {
	sweeper := sweep.Sweeper{Host: m.host, Client: activity.GetClient(ctx), Namespace: activity.GetInfo(ctx).Namespace}
	return sweeper.Sweep(ctx, req)
}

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
