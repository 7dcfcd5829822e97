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
