package workflows

import (
	"cmp"
	"fmt"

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
		if waited.Output.Metrics == nil { // An empty map does not survive JSON.
			waited.Output.Metrics = map[string]any{}
		}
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

func waitReplicas(ctx workflow.Context, h step.Handle, config step.WaitReplicas) (step.Output, error) {
	return awaitRay(ctx, h, protocol.WaitReplicas, config, result.ExitStepFailed)
}

func scale(ctx workflow.Context, h step.Handle, config step.Scale) (step.Output, error) {
	return awaitRay(ctx, h, protocol.Scale, protocol.ScaleGoal{Scale: config}, result.ExitNodesTimeout)
}

// actors keeps the counts that have ended, whatever becomes of the next.
func actors(ctx workflow.Context, h step.Handle, config step.Actors) (sofar step.Output, err error) {
	for i, count := range config.Counts {
		goal := protocol.ScaleGoal{BesideHead: true, Scale: step.Scale{
			CPUs: float64(count) * *config.CPUsPerActor, Step: config.ScaleStep, StallTimeout: config.StallTimeout,
		}}
		if _, err := awaitRay(ctx, h, protocol.Scale, goal, result.ExitNodesTimeout); err != nil {
			return sofar, err
		}
		round := protocol.ActorsRound{Actors: config, Count: count}
		waited, err := waitFor(ctx, h, protocol.RunActors, round, result.ExitStepFailed)
		if err != nil {
			return sofar, err
		}
		sofar = waited.Output
		h.ReportNow(ctx, sofar)
		if i+1 < len(config.Counts) {
			if _, err := callStep(ctx, h, protocol.CoolDown, round); err != nil {
				return sofar, unfinishedIfCancelled(ctx, err, fmt.Sprintf("the %d actors were not yet gone", count))
			}
		}
	}
	return sofar, nil
}
