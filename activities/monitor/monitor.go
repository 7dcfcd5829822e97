// Package monitor has the activities that start, follow and end the monitor of a run.
package monitor

import (
	"context"

	"github.com/longhaul-tests/longhaul/internal/cluster/kinds"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/monitor"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/ray/rayjob"
)

// Register adds the activities to a machine's worker.
func Register(r machine.Registry, h machine.Host) {
	machine.Register(r, protocol.StartMonitor, onRun(h, start))
	machine.Register(r, protocol.NoteSteps, onRun(h, noteSteps))
	machine.Register(r, protocol.AwaitFinding, onRun(h, awaitFinding))
	machine.Register(r, protocol.StopMonitor, onRun(h, stop))
}

func onRun[Out any](
	h machine.Host, work func(context.Context, machine.Run, protocol.MonitorInput) (Out, error),
) func(context.Context, protocol.MonitorInput) (Out, error) {
	return func(ctx context.Context, in protocol.MonitorInput) (out Out, err error) {
		run, err := h.Open(in.Env)
		if err != nil {
			return out, err
		}
		return work(ctx, run, in)
	}
}

// start returns once the monitor has had its first look. A second call finds it.
func start(ctx context.Context, run machine.Run, in protocol.MonitorInput) (protocol.None, error) {
	config := monitor.Config{Monitor: in.Monitor, Workspace: string(run.Workspace), JobPrefix: rayjob.Prefix(run.Env)}
	if run.Cluster != protocol.KindNone {
		c, err := kinds.Open(run)
		if err != nil {
			return protocol.None{}, err
		}
		config.Access = new(c.Dashboard())
	}
	return protocol.None{}, monitor.Open(run).Start(ctx, config)
}

// noteSteps changes nothing a second time.
func noteSteps(ctx context.Context, run machine.Run, in protocol.MonitorInput) (protocol.None, error) {
	return protocol.None{}, monitor.Open(run).Note(ctx, in.Course)
}

// awaitFinding returns when there is news. A second call goes on from where the series were saved.
func awaitFinding(ctx context.Context, run machine.Run, in protocol.MonitorInput) (protocol.Monitored, error) {
	return monitor.Open(run).AwaitFinding(ctx, in.Seen)
}

// stop gives the monitor's conclusion. A second call gives the same.
func stop(ctx context.Context, run machine.Run, in protocol.MonitorInput) (protocol.Monitored, error) {
	return monitor.Open(run).Stop(ctx, in.Course, func(ctx context.Context) error {
		if run.Cluster != protocol.KindLocal { // Elsewhere, Serve's logs come through the dashboard.
			return nil
		}
		c, err := kinds.Open(run)
		if err != nil {
			return err
		}
		return c.SaveLogs(ctx)
	})
}
