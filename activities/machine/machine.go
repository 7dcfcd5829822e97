// Package machine has the activities that ready a run's machine and leave it clean.
package machine

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/longhaul-tests/longhaul/internal/host"
	"github.com/longhaul-tests/longhaul/internal/poll"
	"github.com/longhaul-tests/longhaul/internal/self"
	"github.com/longhaul-tests/longhaul/internal/wire"
	"github.com/longhaul-tests/longhaul/step"
)

// Register adds the activities to a machine's worker.
func Register(r host.Registry, h host.Host) {
	m := machine{h}
	host.Register(r, wire.Prepare, m.prepare)
	host.Register(r, wire.Ping, func(context.Context, wire.None) (wire.None, error) { return wire.None{}, nil })
	host.Register(r, wire.Hold, m.hold)
	host.Register(r, wire.CleanUp, m.cleanUp)
}

type machine struct{ host host.Host }

// prepare installs the tools that the steps need, so that a missing one shows
// before the cluster is made, and describes the machine. A second call finds them.
func (m machine) prepare(ctx context.Context, in wire.PrepareInput) (map[string]string, error) {
	hostname, _ := os.Hostname()
	environment := map[string]string{
		"longhaul_version": self.Version(),
		"host":             hostname,
		"platform":         fmt.Sprintf("%s/%s, %d cores", runtime.GOOS, runtime.GOARCH, runtime.NumCPU()),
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

// hold renews the lease of the run's processes until it is cancelled.
func (m machine) hold(ctx context.Context, env step.Env) (wire.None, error) {
	return wire.None{}, poll.Until(ctx, time.Minute, func() (bool, error) {
		run, err := m.host.Open(env)
		if err == nil {
			run.Processes().Renew()
		}
		return false, err
	})
}

// cleanUp ends the run's processes and removes its workspace. A second call
// finds nothing to do.
func (m machine) cleanUp(ctx context.Context, env step.Env) (wire.None, error) {
	workspace, err := m.host.Workspace(env)
	if err == nil {
		err = workspace.Remove(ctx)
	}
	return wire.None{}, err
}
