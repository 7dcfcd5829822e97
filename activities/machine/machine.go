// Package machine has the activities that ready a run's machine and leave it clean.
package machine

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/longhaul-tests/longhaul/internal/host"
	"github.com/longhaul-tests/longhaul/internal/self"
	"github.com/longhaul-tests/longhaul/internal/wire"
	"github.com/longhaul-tests/longhaul/step"
)

// Register adds the activities to a machine's worker.
func Register(r host.Registry, h host.Host) {
	m := machine{h, new(holds)}
	host.Register(r, wire.Prepare, m.prepare)
	host.Register(r, wire.Ping, func(context.Context, wire.None) (wire.None, error) { return wire.None{}, nil })
	host.Register(r, wire.Hold, m.hold)
	host.Register(r, wire.Absence, m.absence)
	host.Register(r, wire.Examine, m.examine)
	host.Register(r, wire.Keep, m.keep)
	host.Register(r, wire.CleanUp, m.cleanUp)
}

type machine struct {
	host  host.Host
	holds *holds
}

// prepare installs the tools that the steps need, so that a missing one shows
// before the cluster is made, and describes the machine. A second call finds them.
func (m machine) prepare(ctx context.Context, in wire.PrepareInput) (map[string]string, error) {
	hostname, _ := os.Hostname()
	environment := map[string]string{
		"longhaul_version": self.Version(),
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
func (m machine) clearEarlierAttempts(ctx context.Context, env step.Env) error {
	if env.Attempt == 1 {
		return nil
	}
	claims, err := m.host.Claims()
	for _, claim := range claims {
		if own := claim.Env; own.RunID == env.RunID && own.Results == env.Results && own.Attempt < env.Attempt {
			host.Show(ctx, wire.Live{Message: fmt.Sprintf("removing what attempt %d left", own.Attempt)})
			if err := Dismantle(ctx, m.host, claim); err != nil {
				activity.GetLogger(ctx).Warn("An earlier attempt has left something.", "error", err)
			}
		}
	}
	return cmp.Or(err, ctx.Err())
}

// cleanUp ends the run's processes and removes its workspace. A second call
// finds nothing to do, and gives the same answer.
func (m machine) cleanUp(ctx context.Context, env step.Env) (wire.ClusterEnd, error) {
	m.holds.release(env)
	workspace, err := m.host.Workspace(env)
	if err != nil || host.Superseded(env) {
		return wire.ClusterEnd{}, err
	}
	end := m.examineBackground(ctx, workspace, env)
	end.Absent = workspace.AbsentSince(time.Time{})
	return end, workspace.Remove(ctx)
}

// examine says what cleanUp would, and ends nothing.
func (m machine) examine(ctx context.Context, env step.Env) (wire.ClusterEnd, error) {
	run, err := m.host.Open(env)
	if err != nil {
		return wire.ClusterEnd{}, err
	}
	return m.examineBackground(ctx, run.Workspace, env), nil
}
