package load

import (
	"context"
	"strconv"
	"time"

	"github.com/longhaul-tests/longhaul/internal/disk"
	"github.com/longhaul-tests/longhaul/internal/generator"
	"github.com/longhaul-tests/longhaul/internal/host"
	"github.com/longhaul-tests/longhaul/internal/proc"
	"github.com/longhaul-tests/longhaul/internal/request"
	"github.com/longhaul-tests/longhaul/internal/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

const (
	// frozenAfterLooks is how many looks may find nothing new before a generator
	// is replaced. Counting looks, not time, keeps a paused worker from blaming it.
	frozenAfterLooks = int(10 * time.Second / lookEvery)
	maxGenerators    = 20
)

// generators are the processes of one load, numbered from 1. Each starts only
// when the one before is gone.
type generators struct {
	host   host.Host
	run    host.Run
	stepID string
	config step.Load
	folder generator.Folder

	latest      int
	state       proc.State
	silentLooks int
}

func (g *generators) process(n int) proc.Process {
	return g.run.Processes().Process("load." + g.stepID + "." + strconv.Itoa(n))
}

// look finds the latest generator and its state.
func (g *generators) look() (err error) {
	g.latest = max(g.latest, 1)
	for disk.Exists(string(g.process(g.latest + 1))) {
		g.latest, g.silentLooks = g.latest+1, 0
	}
	g.state, err = g.process(g.latest).State()
	return err
}

// keepOneRunning acts on the last look, given whether samples have come since.
func (g *generators) keepOneRunning(ctx context.Context, heard bool) error {
	if g.silentLooks++; heard {
		g.silentLooks = 0
		return nil
	}
	current, exit := g.process(g.latest), g.state.Exit
	switch {
	case g.state.Phase == proc.NotStarted:
		return g.start(ctx, current)
	case g.state.Phase == proc.Running && g.silentLooks < frozenAfterLooks:
		return nil
	case exit.StartError != "", exit.Expired && !g.run.Env.Deadline.IsZero():
		return host.Vanished("the load generator", g.state)
	case exit.Code > 0:
		return verdict.Newf(result.ExitTool, "the load generator %s: %s", exit, disk.LastLine(current.Output()))
	case g.latest >= maxGenerators:
		return verdict.Newf(result.ExitLost, "the load generator was lost %d times", g.latest)
	}
	if err := current.Stop(ctx, 0); err != nil {
		return err
	}
	// A generator that has only lost its keeper may have got to the end meanwhile.
	// Its successor then finds the window closed, and sends nothing.
	return g.start(ctx, g.process(g.latest+1))
}

func (g *generators) start(ctx context.Context, p proc.Process) error {
	if _, err := request.Headers(g.config.Request); err != nil {
		return err
	}
	job := generator.Job{Config: g.config}
	if g.config.Tool == "hey" {
		hey, err := g.host.Installer(ctx).Hey(ctx)
		if err != nil {
			return verdict.New(result.ExitTool, err.Error())
		}
		job.Program = hey.Path
	}
	if err := disk.WriteJSON(g.folder.Job(), job); err != nil {
		return err
	}
	return g.run.StartHelper(ctx, p, generator.Helper, string(g.folder))
}
