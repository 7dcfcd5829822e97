package load

import (
	"context"
	"time"

	"github.com/longhaul-tests/longhaul/internal/load/driver"
	"github.com/longhaul-tests/longhaul/internal/load/nodeload"
	"github.com/longhaul-tests/longhaul/internal/load/podload"
	"github.com/longhaul-tests/longhaul/internal/load/request"
	"github.com/longhaul-tests/longhaul/internal/load/runner"
	"github.com/longhaul-tests/longhaul/internal/load/tool"
	"github.com/longhaul-tests/longhaul/internal/machine"
)

// place is where a load comes from. Each has a helper on the worker's machine that fills the
// load's samples file: the generator itself, or a relay for those that run elsewhere.
type place interface {
	Helper() string
	// Prepare completes the job before each start of the helper.
	Prepare(ctx context.Context, host machine.Host, run machine.Run, job *driver.Job) error
	// Silence is how long the helper may write no sample before it is replaced, or 0 if it keeps such limits itself.
	Silence(t tool.Tool) time.Duration
}

// places has one for each value of a load's `on`.
var places = map[string]place{
	"worker":     worker{},
	"every_node": nodeload.Place{},
	"pod":        podload.Place{},
}

type worker struct{}

func (worker) Helper() string { return runner.Helper }

func (worker) Silence(t tool.Tool) time.Duration { return t.Silence }

func (worker) Prepare(ctx context.Context, host machine.Host, run machine.Run, job *driver.Job) error {
	request.Locate(&job.Config.Request, run.Env)
	if tool.Named(job.Config.Tool).Program == nil {
		return nil
	}
	program, err := host.Tool(ctx, job.Config.Tool)
	job.Program = program.Path
	return err
}
