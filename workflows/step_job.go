package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/wire"
	"github.com/longhaul-tests/longhaul/step"
)

// job answers a finish or a cancel by stopping the Ray job, not its follower, so
// the log and the metrics so far are still collected.
func job(ctx workflow.Context, h step.Handle, config step.Job) (step.Output, error) {
	ended := false
	defer func() { ended = true }()
	workflow.Go(detached(ctx), func(steady workflow.Context) {
		if workflow.Await(steady, func() bool { return h.Finishing() || ctx.Err() != nil }) == nil && !ended {
			stopStep(steady, h, wire.StopJob, 0)
		}
	})
	in := wire.FollowInput{Call: wire.Call[step.Job]{Env: h.Env(), StepID: h.ID(), Config: config}}
	var sofar step.Output
	for {
		followed, err := call(detached(ctx), wire.FollowJob, in, limits{queue: h.Env().MachineQueue})
		if err != nil {
			return sofar, err
		}
		switch sofar, in.Seen = followed.Output, followed.Digest; {
		case followed.Stopped && ctx.Err() != nil:
			return sofar, unfinishedIfCancelled(ctx, ctx.Err(), "the job was still running")
		case followed.Ended:
			return sofar, nil
		}
		if h.Report(ctx, sofar); ctx.Err() == nil && workflow.GetInfo(ctx).GetContinueAsNewSuggested() {
			return sofar, h.ContinueAsNew(ctx, nil)
		}
	}
}
