package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/step"
)

func sleep(ctx workflow.Context, h step.Handle, config step.Sleep) (step.Output, error) {
	if config.Duration == step.Forever {
		return step.Output{}, workflow.Await(ctx, h.Finishing)
	}
	out := step.Output{EndedAt: workflow.Now(ctx).Add(config.Duration.Std())}
	return out, pause(ctx, config.Duration.Std(), "Sleep for "+config.Duration.String())
}
