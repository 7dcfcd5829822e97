package workflows

import (
	"cmp"

	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

func waitNodes(ctx workflow.Context, h step.Handle, config step.WaitNodes) (step.Output, error) {
	return awaitRay(ctx, h, protocol.WaitNodes, config, result.ExitNodesTimeout)
}

func serve(ctx workflow.Context, h step.Handle, config step.Serve) (step.Output, error) {
	return awaitRay(ctx, h, protocol.Serve, config, result.ExitStepFailed)
}

// awaitRay runs an activity that waits for the cluster, and times it.
func awaitRay[C any](ctx workflow.Context, h step.Handle, a protocol.Activity[protocol.Call[C], protocol.Waited], config C, timeoutCode int) (step.Output, error) {
	began := workflow.Now(ctx)
	waited, err := waitFor(ctx, h, a, config, timeoutCode)
	if err == nil {
		waited.Output.Metrics["duration_s"] = float64(workflow.Now(ctx).Sub(began).Milliseconds()) / 1000
	}
	return waited.Output, err
}

// waitFor gives a timeout the code and what was still lacking.
func waitFor[C any](ctx workflow.Context, h step.Handle, a protocol.Activity[protocol.Call[C], protocol.Waited], config C, timeoutCode int) (protocol.Waited, error) {
	waited, err := callStep(ctx, h, a, config)
	if waited.Lacking != "" {
		err = interrupted{error: workflow.ErrCanceled, since: waited.Since}
	}
	if err != nil && ctx.Err() != nil {
		err = unfinished{code: cmp.Or(waited.Code, timeoutCode), lacking: waited.Lacking, cause: err}
	}
	return waited, err
}
