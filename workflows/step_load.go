package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/step"
)

// loadState is all that a load needs to go on: the figures are in its chunks.
type loadState struct {
	Collected int `json:"collected"`
}

// load collects chunks until the generator ends. A finish or a cancel goes to
// the generator, not the collector, so the figures so far are always saved.
func load(ctx workflow.Context, h step.Handle, config step.Load) (step.Output, error) {
	var state loadState
	if err := h.Resume(&state); err != nil {
		return step.Output{}, err
	}
	defer stopWhenAsked(ctx, h, protocol.StopLoad, protocol.FinishGrace(config), protocol.AbortGrace(config))()

	in := protocol.CollectInput{Call: protocol.Call[step.Load]{Env: h.Env(), StepID: h.ID(), Config: config}}
	var sofar step.Output
	for {
		in.Chunk = state.Collected + 1
		collected, err := call(withoutCancel(ctx), protocol.CollectLoad, in, activityOpts{queue: h.Env().MachineQueue, attempt: 10 * time.Minute})
		if err != nil {
			return sofar, err
		}
		state.Collected, sofar = in.Chunk, collected.Output
		switch {
		case collected.Ended && ctx.Err() != nil && !collected.Complete:
			return sofar, ctx.Err()
		case collected.Ended && collected.Code != 0:
			return sofar, verdict.New(collected.Code, collected.Reason)
		case collected.Ended:
			return sofar, nil
		case ctx.Err() == nil && workflow.GetInfo(ctx).GetContinueAsNewSuggested():
			return sofar, h.ContinueAsNew(ctx, state)
		}
		h.Report(ctx, sofar)
	}
}
