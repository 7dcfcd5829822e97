package load

import (
	"context"
	"path/filepath"
	"time"

	"github.com/longhaul-tests/longhaul/internal/load/driver"
	"github.com/longhaul-tests/longhaul/internal/load/nodeload"
	"github.com/longhaul-tests/longhaul/internal/load/podload"
	"github.com/longhaul-tests/longhaul/internal/load/request"
	"github.com/longhaul-tests/longhaul/internal/load/runner"
	"github.com/longhaul-tests/longhaul/internal/load/tool"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/proc"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// place is where a load comes from. Each has a helper on the worker's machine that fills the
// load's samples file: the generator itself, or a relay for those that run elsewhere.
type place struct {
	helper string
	// prepare completes the job before each start of the helper.
	prepare func(context.Context, machine.Host, machine.Run, *driver.Job) error
	// silence is how long the helper may write no sample before it is replaced. A relay has none: it keeps such limits itself.
	silence func(tool.Tool) time.Duration
}

// places has one for each value of a load's `on`.
var places = map[string]place{
	"worker":     {helper: runner.Helper, prepare: prepareOnWorker, silence: func(t tool.Tool) time.Duration { return t.Silence }},
	"every_node": {helper: nodeload.Helper, prepare: nodeload.Prepare},
	"pod":        {helper: podload.Helper, prepare: podload.Prepare},
}

func prepareOnWorker(ctx context.Context, host machine.Host, run machine.Run, job *driver.Job) error {
	request.Locate(&job.Config.Request, run.Env)
	if tool.Named(job.Config.Tool).Program == nil {
		return nil
	}
	program, err := host.Tool(ctx, job.Config.Tool)
	job.Program = program.Path
	return err
}

const maxRestarts = 19

// generators supervises the processes that fill one load's samples file.
type generators struct {
	machine.Supervisor
	latest machine.Status
	// silence is counted in looks, so that a worker which was paused does not blame the generator.
	silence time.Duration
}

func newGenerators(host machine.Host, run machine.Run, stepID string, config step.Load, folder driver.Folder) (*generators, error) {
	place, known := places[config.On]
	if !known {
		return nil, verdict.Newf(result.ExitTool, "this longhaul cannot send a load from %q", config.On)
	}
	g := &generators{Supervisor: machine.Supervisor{
		Run: run, Name: "load." + stepID, Numbered: true, What: "the load generator",
		Task: driver.Task(place.helper).At(folder.Dir).Mailbox, MaxRestarts: maxRestarts, FailureCode: result.ExitTool,
	}}
	g.Prepare = func(ctx context.Context, _ bool) error {
		job := driver.Job{Config: config, Files: run.Path("files"), StepID: stepID}
		job.Config.Binary = binaryOf(run, config.Binary)
		if err := request.CheckSecrets(config.Request); err != nil {
			return err
		}
		if err := place.prepare(ctx, host, run, &job); err != nil {
			return err
		}
		return folder.WriteInput(job)
	}
	var limit time.Duration
	if place.silence != nil {
		limit = place.silence(tool.Named(config.Tool))
	}
	// One that has exited left no End. Its successor may find the window closed, and then only writes that.
	g.Stalled = func(s machine.Status) bool { return s.Phase != proc.Running || limit > 0 && g.silence >= limit }
	return g, nil
}

// look finds the latest generator and its state.
func (g *generators) look() (err error) {
	before := g.latest.Restarts
	g.latest, err = g.Status()
	if g.latest.Restarts != before {
		g.silence = 0
	}
	return err
}

// keepOneRunning acts on the last look, given whether samples have come since.
func (g *generators) keepOneRunning(ctx context.Context, heard bool) error {
	if heard {
		g.silence = 0
		return nil
	}
	g.silence += lookEvery
	return g.Reconcile(ctx, g.latest)
}

// binaryOf takes a relative path from the test file's folder.
func binaryOf(run machine.Run, binary string) string {
	if binary == "" || filepath.IsAbs(binary) {
		return binary
	}
	return filepath.Join(run.Env.Dir, binary)
}
