package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/step"
)

// command answers a cancel by stopping the process, not its watcher, so the
// log and the metrics so far are still collected.
func command(ctx workflow.Context, h step.Handle, config step.Command) (step.Output, error) {
	ended := false
	defer func() { ended = true }()
	workflow.Go(detached(ctx), func(steady workflow.Context) {
		if ctx.Done().Receive(steady, nil); !ended {
			stopStep(steady, h, protocol.StopCommand, protocol.CommandGrace)
		}
	})
	return callStep(detached(ctx), h, protocol.RunCommand, config)
}
