package load

import (
	"context"
	"fmt"
	"path/filepath"
	"strconv"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/cluster/kinds"
	"github.com/longhaul-tests/longhaul/internal/cluster/kuberay"
	"github.com/longhaul-tests/longhaul/internal/load/generator"
	"github.com/longhaul-tests/longhaul/internal/load/nodeload"
	"github.com/longhaul-tests/longhaul/internal/load/podload"
	"github.com/longhaul-tests/longhaul/internal/load/request"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/proc"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray/rayjob"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

const (
	// frozenAfterLooks is how many looks may find nothing new before a generator
	// is replaced. Counting looks, not time, keeps a paused worker from blaming it.
	frozenAfterLooks = int(10 * time.Second / lookEvery)
	// Locust takes a while to start and to end.
	locustFrozenAfterLooks = int(time.Minute / lookEvery)
	maxGenerators          = 20
)

// generators are the processes of one load, numbered from 1. Each starts only
// when the one before is gone.
type generators struct {
	host   machine.Host
	run    machine.Run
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
	case g.state.Phase == proc.Running && g.mayBeSilent():
		return nil
	case exit.StartError != "", exit.Expired && !g.run.Env.Deadline.IsZero():
		return machine.LostError("the load generator", g.state)
	case exit.Code > 0 && exit.DiskFull && !exit.Interrupted:
		return machine.LostError("the load generator", g.state)
	case exit.Code > 0 && !exit.Interrupted:
		failure := generator.Failure{Code: result.ExitTool, Reason: fmt.Sprintf("the load generator %s: %s", exit, disk.LastLine(current.Output()))}
		_, _ = disk.ReadJSON(g.folder.Failure(), &failure) // Without it, the last line says what is known.
		return verdict.New(failure.Code, failure.Reason)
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

// mayBeSilent is always true of a relay, which has its own deadlines for its generators.
func (g *generators) mayBeSilent() bool {
	return g.config.On != "worker" || g.silentLooks < frozenAfterLooks || g.config.Tool == "locust" && g.silentLooks < locustFrozenAfterLooks
}

func (g *generators) start(ctx context.Context, p proc.Process) error {
	if err := request.CheckSecrets(g.config.Request); err != nil {
		return err
	}
	job, helper := generator.Job{Config: g.config, Files: g.run.Path("files")}, generator.Helper
	switch {
	case g.config.On == "pod":
		job.Site, job.StepID, helper = kuberay.Folder(g.run.Kubernetes()).Site(), g.stepID, podload.Helper
	case g.config.On == "every_node":
		c, err := kinds.Open(g.run)
		if err != nil {
			return err
		}
		onRay := rayjob.New(g.run, c.Dashboard(), g.stepID+".load", "nodes", nil)
		if err := disk.WriteJSON(nodeload.JobFile(g.folder), onRay); err != nil {
			return err
		}
		job.Site, helper = kuberay.Folder(g.run.Kubernetes()).Site(), nodeload.Helper
	case g.config.Tool != "builtin":
		tool, err := g.host.Tool(ctx, g.config.Tool)
		if err != nil {
			return err
		}
		job.Program = tool.Path
	}
	job.Config.Binary = binaryOf(g.run, g.config.Binary)
	if err := disk.WriteJSON(g.folder.Job(), job); err != nil {
		return err
	}
	return g.run.StartHelper(ctx, p, helper, string(g.folder))
}

// binaryOf takes a relative path from the test file's folder.
func binaryOf(run machine.Run, binary string) string {
	if binary == "" || filepath.IsAbs(binary) {
		return binary
	}
	return filepath.Join(run.Env.Dir, binary)
}
