package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/step"
)

// command answers a cancel by stopping the process, not its watcher, so the
// log and the metrics so far are still collected.
func command(ctx workflow.Context, h step.Handle, config step.Command) (step.Output, error) {
	defer stopOnCancel(ctx, h, protocol.StopCommand, protocol.CommandGrace)()
	return callStep(withoutCancel(ctx), h, protocol.RunCommand, config)
}
