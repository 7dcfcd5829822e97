package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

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
