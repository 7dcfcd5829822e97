package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// job answers a finish or a cancel by stopping the Ray job, not its follower, so
// the log and the metrics so far are still collected.
func job(ctx workflow.Context, h step.Handle, config step.Job) (step.Output, error) {
	defer stopWhenAsked(ctx, h, protocol.StopJob, time.Minute, 0)()
	in := protocol.FollowInput{Call: protocol.Call[step.Job]{Env: h.Env(), StepID: h.ID(), Config: config}}
	var sofar step.Output
	for {
		followed, err := call(withoutCancel(ctx), protocol.FollowJob, in, activityOpts{queue: h.Env().MachineQueue})
		if err != nil {
			return sofar, err
		}
		switch sofar, in.Seen = followed.Output, followed.Digest; {
		case followed.Unreachable != "" && ctx.Err() != nil:
			return sofar, unfinished{code: result.ExitLost, lacking: "the cluster could not be reached: " + followed.Unreachable, cause: ctx.Err()}
		case followed.Stopped && ctx.Err() != nil:
			return sofar, unfinishedIfCancelled(ctx, ctx.Err(), "the job was still running")
		case followed.Unheard:
			return sofar, verdict.New(result.ExitUnmeasured, "it was finished before the job had begun, or had said how it stood")
		case followed.Ended:
			return sofar, nil
		}
		h.Report(ctx, sofar)
		if ctx.Err() == nil && workflow.GetInfo(ctx).GetContinueAsNewSuggested() {
			return sofar, h.ContinueAsNew(ctx, nil)
		}
	}
}
