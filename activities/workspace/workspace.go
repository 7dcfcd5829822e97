// Package workspace has the activities that ready a run's machine and leave it clean.
package workspace

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"

	"go.temporal.io/sdk/activity"

	"github.com/longhaul-tests/longhaul/internal/cluster/cleanup"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/step"
)

// Register adds the activities to a machine's worker.
func Register(r machine.Registry, h machine.Host) {
	m := activities{h, new(leases)}
	machine.Register(r, protocol.Prepare, m.prepare)
	machine.Register(r, protocol.Ping, func(context.Context, protocol.None) (protocol.None, error) { return protocol.None{}, nil })
	machine.Register(r, protocol.Hold, m.renew)
	machine.Register(r, protocol.Absence, m.absence)
	machine.Register(r, protocol.Examine, m.examine)
	machine.Register(r, protocol.Keep, m.keep)
	machine.Register(r, protocol.CleanUp, m.cleanUp)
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
