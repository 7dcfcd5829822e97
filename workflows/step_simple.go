package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/step"
)

func check(ctx workflow.Context, h step.Handle, config step.Check) (step.Output, error) {
	return callStep(ctx, h, protocol.Check, config)
}

func warmUp(ctx workflow.Context, h step.Handle, config step.WarmUp) (step.Output, error) {
	return callStep(ctx, h, protocol.WarmUp, config)
}

func sleep(ctx workflow.Context, h step.Handle, config step.Sleep) (step.Output, error) {
	if config.Duration == step.Forever {
		return step.Output{}, workflow.Await(ctx, h.Finishing)
	}
	out := step.Output{EndedAt: workflow.Now(ctx).Add(config.Duration.Std())}
	return out, pause(ctx, config.Duration.Std(), "Sleep for "+config.Duration.String())
}

// command answers a cancel by stopping the process, not its watcher, so the
// log and the metrics so far are still collected.
func command(ctx workflow.Context, h step.Handle, config step.Command) (step.Output, error) {
	defer stopOnCancel(ctx, h, protocol.StopCommand, protocol.CommandGrace)()
	return callStep(withoutCancel(ctx), h, protocol.RunCommand, config)
}
