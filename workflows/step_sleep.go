package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/step"
)

func sleep(ctx workflow.Context, h step.Handle, config step.Sleep) (step.Output, error) {
	if config.Duration == step.Forever {
		return step.Output{}, workflow.Await(ctx, h.Finishing)
	}
	options := workflow.TimerOptions{Summary: "sleep for " + config.Duration.String()}
	return step.Output{}, workflow.NewTimerWithOptions(ctx, config.Duration.Std(), options).Get(ctx, nil)
}
