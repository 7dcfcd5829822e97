package workflows

import (
	"cmp"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

// session runs the steps that a team's workflow sends, on the run's one cluster.
type session struct {
	*testRun
	parent string
	// sent are the steps that have been added to the plan.
	sent    []string
	running int
	// failure is the first. The session goes on after it, and does not pass.
	failure error
}

// serveSession returns when the run has been finished or cancelled, and its steps have ended.
func (t *testRun) serveSession(ctx workflow.Context) error {
	parent := workflow.GetInfo(ctx).ParentWorkflowExecution
	if parent == nil {
		return verdict.New(result.ExitUsage, "a session is opened by a workflow, with child.Open")
	}
	s := &session{testRun: t, parent: parent.ID}
	// Each step that runs holds a pointer into the list, which must therefore not move.
	t.record.Steps = slices.Grow(t.record.Steps, protocol.MaxSteps)
	calls := workflow.GetSignalChannel(ctx, protocol.StepSignal)
	s.reply(ctx, 0, result.Step{}, nil)
	for workflow.Await(ctx, func() bool { return calls.Len() > 0 || t.finishing }) == nil && ctx.Err() == nil {
		var asked protocol.StepCall
		if !calls.ReceiveAsync(&asked) {
			break
		}
		s.start(ctx, asked)
	}
	_ = workflow.Await(withoutCancel(ctx), func() bool { return s.running == 0 }) // No cancel reaches it.
	if s.failure == nil && ctx.Err() == nil && len(t.record.Steps) == 0 {
		return verdict.New(result.ExitUnmeasured, "its cluster was closed before any step")
	}
	return cmp.Or(s.failure, ctx.Err())
}

// start returns once the step is in the plan, so that steps get their ids in the order of their calls.
func (s *session) start(ctx workflow.Context, asked protocol.StepCall) {
	added, err := s.add(ctx, asked.Step)
	if err != nil {
		s.reply(ctx, asked.Number, result.Step{}, err)
		return
	}
	s.running++
	workflow.Go(ctx, func(ctx workflow.Context) {
		err := s.runStep(ctx, added.Step, noEnd)
		if err == nil && len(added.Guards) > 0 {
			var gates []result.Gate
			in := protocol.JudgeInput{Guards: added.Guards, Params: s.plan.Params, Steps: []result.Step{*s.step(added.Step.ID)}}
			gates, err = call(ctx, protocol.Judge, in, activityOpts{attempt: time.Minute})
			err = cmp.Or(err, verdict.OfGates(gates))
		}
		s.reply(ctx, asked.Number, *s.step(added.Step.ID), err)
		s.running--
	})
}

func (s *session) add(ctx workflow.Context, text string) (protocol.Extension, error) {
	request := s.request
	request.Session = &protocol.Session{Steps: append(slices.Clip(s.sent), text)}
	added, err := call(ctx, protocol.ExtendPlan, protocol.ExtendInput{Env: s.env, Request: request}, s.onMachine())
	if err != nil {
		return added, err
	}
	if !slices.Equal(added.Tools, s.plan.Tools) {
		environment, err := call(ctx, protocol.Prepare, protocol.PrepareInput{Env: s.env, Tools: added.Tools}, activityOpts{queue: s.env.MachineQueue, attempt: time.Hour})
		if err != nil {
			return added, err
		}
		s.addEnvironment(environment)
	}
	s.sent, s.plan.Tools, s.plan.Guards = request.Session.Steps, added.Tools, append(s.plan.Guards, added.Guards...)
	pending := protocol.Plan{Steps: []protocol.Step{added.Step}}.NewRecord(s.env.RunID, s.env.Attempt, nil, time.Time{})
	s.record.Steps = append(s.record.Steps, pending.Steps...)
	return added, nil
}

// reply sends nothing once the run itself is ending. The parent then waits for its verdict, which says why.
func (s *session) reply(ctx workflow.Context, number int, entry result.Step, err error) {
	if ctx.Err() != nil {
		return
	}
	if s.failure = cmp.Or(s.failure, err); s.running <= 1 {
		s.setProgress("waiting for a step from " + s.parent)
	}
	code, reason := verdict.Of(err)
	reply := protocol.StepReply{Step: entry, Code: code, Reason: reason}
	// If the parent has ended, Temporal cancels this run.
	_ = workflow.SignalExternalWorkflow(ctx, s.parent, "", protocol.ReplySignal(s.env.RunID, number), reply).Get(ctx, nil)
}
