package workflows

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/base/markdown"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// maxOutputs keeps the record, which holds them all, under Temporal's payload limit.
const maxOutputs = 1 << 20

// runStep runs a step or a group. Until gives, once it has, when the sibling that the step runs until ended.
func (t *testRun) runStep(ctx workflow.Context, s protocol.Step, until func() time.Time) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	switch s.Kind {
	case protocol.ParallelKind:
		return t.runParallel(ctx, s)
	case protocol.SequenceKind:
		return t.runSequence(ctx, s)
	}
	entry := t.step(s.ID)
	if entry.Status == result.Passed {
		return nil // A retry has kept it.
	}
	entry.Status, entry.StartedAt = result.Running, workflow.Now(ctx).UTC()
	t.showSteps()

	out, err := t.runChild(ctx, s, func() protocol.Finish {
		at := until()
		return protocol.Finish{Asked: !at.IsZero() || s.OpenEnded && t.finishing, At: at}
	})
	encoded, _ := json.Marshal(out) // It has just come out of JSON.
	if t.outputSize += len(encoded); t.outputSize > maxOutputs {
		out, err = step.Output{}, verdict.OfTest("the metrics of the steps add up to more than 1 MiB")
	}
	code, reason := verdict.Of(err)
	if code == result.ExitCancelled && ctx.Err() == nil {
		reason = "its workflow was cancelled"
	}
	entry.Status, entry.EndedAt, entry.Reason = result.StatusOf(code), workflow.Now(ctx).UTC(), reason
	if err == nil && out.EndedAt.After(entry.StartedAt) && out.EndedAt.Before(entry.EndedAt) {
		entry.EndedAt = out.EndedAt.UTC()
	}
	t.takeOutput(entry, out)
	// The figures of a step that was cut short are no basis for comparing releases.
	if err == nil || s.Traits().PartialResults {
		t.takePerfMetrics(entry, out.PerfMetrics)
	}
	if err != nil {
		return verdict.Reword(err, s.ID+": "+reason)
	}
	t.showSteps()
	return nil
}

func (t *testRun) takePerfMetrics(entry *result.Step, metrics []result.PerfMetric) {
	for _, metric := range metrics {
		entry.PerfMetricNames = append(entry.PerfMetricNames, metric.Name)
	}
	t.record.PerfMetrics = append(t.record.PerfMetrics, metrics...)
}

func (t *testRun) runChild(ctx workflow.Context, s protocol.Step, finish func() protocol.Finish) (step.Output, error) {
	in := protocol.StepInput{ID: s.ID, Env: t.env, Config: s.Config, Timeout: s.Timeout, StartedAt: workflow.Now(ctx), Finishing: finish().Asked}
	if resumed, ok := t.resolved.Resumed[s.ID]; ok {
		in.Config = resumed.Config
		if resumed.Schedule != nil {
			in.State, _ = json.Marshal(resumed.Schedule) // It has come out of JSON.
		}
	}
	child := workflow.ExecuteChildWorkflow(workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID:          protocol.StepWorkflowID(t.env.RunID, t.env.Attempt, s.ID),
		WaitForCancellation: true,
		ParentClosePolicy:   enumspb.PARENT_CLOSE_POLICY_REQUEST_CANCEL,
		StaticSummary:       markdown.Text(strings.TrimSuffix(s.ID+": "+s.Kind, ": "+s.ID)),
	}), protocol.StepWorkflowPrefix+s.Kind, in)

	// Each wait ends early on a cancel, which the child is sent as well.
	if workflow.Await(ctx, func() bool { return child.IsReady() || !in.Finishing && finish().Asked }) == nil && !child.IsReady() {
		_ = child.SignalChildWorkflow(ctx, protocol.FinishSignal, finish()) // It fails only if the step has ended.
		_ = workflow.Await(ctx, child.IsReady)
	}
	if !child.IsReady() {
		noCancel, stopTimer := workflow.NewDisconnectedContext(ctx)
		defer stopTimer()
		// This covers a machine that has gone away. Past it, the step's code is at fault.
		grace := max(3*protocol.PatienceOf(t.env), protocol.DefaultPatience)
		// After a reset, the step's end may have been told to the execution before.
		if ended, _ := awaitFor(noCancel, grace, "Wait for the cancelled step to end", func() bool { return child.IsReady() || t.wasReset }); !ended {
			return step.Output{}, verdict.Newf(result.ExitError, "it did not end within %s of its cancel", step.Duration(grace))
		} else if !child.IsReady() {
			return step.Output{}, ctx.Err()
		}
	}
	var out step.Output
	if err := child.Get(ctx, &out); err != nil {
		return outputOf(err), err
	}
	return out, nil
}

// runParallel runs the members side by side. The first to fail cancels the others.
func (t *testRun) runParallel(parent workflow.Context, group protocol.Step) error {
	ctx, deadline, abort := withDeadline(parent, t.env, workflow.Now(parent), group.Timeout)
	defer abort()
	var ended []string
	var first error
	for _, member := range group.Members {
		workflow.Go(ctx, func(ctx workflow.Context) {
			err := t.runStep(ctx, member, func() time.Time {
				if first != nil || !slices.Contains(ended, member.Until) {
					return time.Time{}
				}
				return t.endOf(group, member.Until)
			})
			ended = append(ended, member.ID)
			if err != nil && first == nil {
				first = err
				abort()
			}
		})
	}
	_ = workflow.Await(withoutCancel(ctx), func() bool { return len(ended) == len(group.Members) })
	return t.endGroup(group, deadline, first)
}

// runSequence runs the members in order. The first to fail ends it.
func (t *testRun) runSequence(parent workflow.Context, group protocol.Step) (err error) {
	ctx, deadline, abort := withDeadline(parent, t.env, workflow.Now(parent), group.Timeout)
	defer abort()
	for i := 0; i < len(group.Members) && err == nil; i++ {
		err = t.runStep(ctx, group.Members[i], noEnd)
	}
	return t.endGroup(group, deadline, err)
}

// noEnd is the `until` of a step that waits for no sibling.
func noEnd() time.Time { return time.Time{} }

// endGroup gives the first error of a group's members, unless the group's own timeout was the cause.
func (t *testRun) endGroup(group protocol.Step, deadline *deadline, first error) error {
	if code, _ := verdict.Of(first); deadline.passed && (code == result.ExitCancelled || first == nil) {
		t.timedOut = t.cause == nil
		return deadline.failure(result.ExitStepFailed, group.ID, "")
	}
	return first
}

// endOf gives when a member of a group, which may be a group itself, has ended.
func (t *testRun) endOf(group protocol.Step, memberID string) (end time.Time) {
	member := slices.IndexFunc(group.Members, func(s protocol.Step) bool { return s.ID == memberID })
	for _, leaf := range protocol.Leaves(group.Members[member : member+1]) {
		if ended := t.step(leaf.ID).EndedAt; ended.After(end) {
			end = ended
		}
	}
	return end
}

// showSteps words the progress as "step 5 of 6: traffic".
func (t *testRun) showSteps() {
	progress := ""
	for i, entry := range t.record.Steps {
		switch {
		case entry.Status != result.Running:
		case progress == "":
			progress = fmt.Sprintf("step %d of %d: %s", i+1, len(t.record.Steps), entry.ID)
		default:
			progress += ", " + entry.ID
		}
	}
	t.setProgress(cmp.Or(progress, t.progress))
}
