package workflows

import (
	"encoding/json"
	"errors"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// stepWorkflow is the child workflow of one kind. It gives every kind the same
// timeout, signals and way to end.
type stepWorkflow struct{ kind step.Kind }

// unfinished is the error of a step that was cancelled while it waited. If its
// timeout was the cause, that gets this code and detail.
type unfinished struct {
	code    int
	lacking string
	cause   error
}

func (u unfinished) Unwrap() error { return u.cause }

func (u unfinished) Error() string { return u.lacking }

func (w stepWorkflow) run(ctx workflow.Context, in protocol.StepInput) (step.Output, error) {
	if in.ID == "" {
		return step.Output{}, verdict.New(result.ExitUsage, "a step is started by "+protocol.TestWorkflow)
	}
	h := &handle{in: in, name: protocol.StepWorkflowPrefix + w.kind.Name(), finish: workflow.GetSignalChannel(ctx, protocol.FinishSignal)}
	workflow.Go(ctx, func(ctx workflow.Context) {
		for workflow.Await(withoutCancel(ctx), func() bool { return h.finish.Len() > 0 }) == nil {
			h.takeFinish()
		}
	})
	bounded, deadline, release := withDeadline(withPatience(ctx, in.Env), in.Env, in.StartedAt, in.Timeout)
	defer release()

	out, err := w.kind.Run(bounded, h, in.Config)
	if err == nil || workflow.IsContinueAsNewError(err) {
		return out, err
	}
	verdict.Detail(err, &out)
	code, _ := verdict.Of(err)
	cut := unfinished{code: result.ExitStepFailed}
	if errors.As(err, &cut) || code == result.ExitCancelled {
		switch {
		case deadline.passed:
			if work, ok := errors.AsType[interrupted](err); ok && (work.since.IsZero() || work.since.After(deadline.at)) {
				deadline.unseen = true
			}
			err = deadline.failure(cut.code, "it", cut.lacking)
		case ctx.Err() != nil:
			return out, temporal.NewCanceledError(out)
		default:
			err = verdict.New(result.ExitLost, "its work was stopped from outside the run")
		}
	}
	_, reason := verdict.Of(err)
	return out, verdict.Reword(err, reason, out)
}

// handle implements step.Handle.
type handle struct {
	in         protocol.StepInput
	name       string
	finish     workflow.ReceiveChannel
	nextReport time.Time
}

func (h *handle) ID() string             { return h.in.ID }
func (h *handle) Env() step.Env          { return h.in.Env }
func (h *handle) Timeout() step.Duration { return h.in.Timeout }
func (h *handle) Finishing() bool        { return h.in.Finishing }
func (h *handle) FinishAt() time.Time    { return h.in.FinishAt }

// Report pauses for a fiftieth of the step's age, so a week makes some 400
// reports, and for longer after a large one. The run's workflow never continues as new, and has to hold them all.
func (h *handle) Report(ctx workflow.Context, sofar step.Output) {
	parent, now := workflow.GetInfo(ctx).ParentWorkflowExecution, workflow.Now(ctx)
	workflow.SetCurrentDetails(ctx, stepDetailsOf(sofar, now))
	if parent == nil || now.Before(h.nextReport) {
		return
	}
	gap := max(now.Sub(h.in.StartedAt)/50, 2*time.Second)
	const usualSize = 16 << 10
	if encoded, _ := json.Marshal(sofar); len(encoded) > 2*usualSize {
		gap *= time.Duration(len(encoded) / usualSize)
	}
	h.nextReport = now.Add(gap)
	// A lost report needs no answer: the next one, or the step's end, replaces it.
	_ = workflow.SignalExternalWorkflow(withoutCancel(ctx), parent.ID, "", protocol.ReportSignal, protocol.StepReport{ID: h.in.ID, Output: sofar})
}

func (h *handle) ReportNow(ctx workflow.Context, sofar step.Output) {
	h.nextReport = time.Time{}
	h.Report(ctx, sofar)
}

// takeFinish never waits in Receive. That takes a signal off the channel before its
// goroutine runs, so a continue-as-new in the same workflow task would lose it.
func (h *handle) takeFinish() {
	for finish := (protocol.Finish{}); h.finish.ReceiveAsync(&finish); {
		if finish.Asked && !h.in.Finishing {
			h.in.Finishing, h.in.FinishAt = true, finish.At
		}
	}
}

func (h *handle) ContinueAsNew(ctx workflow.Context, state any) error {
	var err error
	h.takeFinish()
	next := h.in
	if next.State, err = json.Marshal(state); err != nil {
		return err
	}
	return workflow.NewContinueAsNewError(ctx, h.name, next)
}

func (h *handle) Resume(state any) error {
	if len(h.in.State) == 0 {
		return nil
	}
	return json.Unmarshal(h.in.State, state)
}

func (h *handle) CallActivity(ctx workflow.Context, name string, in, out any) error {
	input, err := json.Marshal(in)
	if err != nil {
		return verdict.Newf(result.ExitError, "the input of the activity %s cannot be written as JSON: %v", name, err)
	}
	output, err := callStep(ctx, h, protocol.OwnActivity(h.name, name), json.RawMessage(input))
	if err != nil || len(output) == 0 {
		return err
	}
	// The checker follows reflection into the runtime's allocator. Decoding is deterministic.
	//workflowcheck:ignore
	return json.Unmarshal(output, out)
}
