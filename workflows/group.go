package workflows

import (
	"errors"
	"strings"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/base/markdown"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

// openGroup begins the record of a suite or a bisect, whose plan has a Kind and no steps.
// The workflow then ends with the runState's `end`, or after an error here with `refuse`.
func openGroup(ctx workflow.Context, req protocol.Request, plan protocol.Plan) (*runState, error) {
	noCancel := withoutCancel(ctx)
	req = asRestarted(ctx, req)
	resolved, err := begin(noCancel, protocol.ClaimGroup, protocol.GroupInput{Request: req, Plan: plan}, req.Retry)
	if err != nil {
		return nil, err
	}
	l := newRunState(ctx, req, resolved)
	l.changed = true
	l.startPublishing(noCancel)
	return l, nil
}

// runMember runs a test as a child, and waits for its cleanup also after a cancel. Only
// a run that passed has its perf metrics given.
func runMember(ctx workflow.Context, id string, req protocol.Request) (result.Member, []result.PerfMetric) {
	began := workflow.Now(ctx).UTC()
	if req.Retry == nil && wasReset(ctx) {
		req.Retry = &protocol.Retry{} // The execution before may have run it.
	}
	var record result.Record
	run := func() error {
		return workflow.ExecuteChildWorkflow(workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
			WorkflowID:          id,
			WaitForCancellation: true,
			ParentClosePolicy:   enumspb.PARENT_CLOSE_POLICY_REQUEST_CANCEL,
			StaticSummary:       markdown.Text(strings.TrimSpace(req.Test + " " + req.Size)),
		}), protocol.TestWorkflow, req).Get(ctx, &record)
	}
	err := run()
	// Somebody may be retrying it by itself. Its next attempt then takes that one's pass, if it is one.
	for wait := time.Second; req.Retry != nil && isOpenAlready(err); wait = min(2*wait, time.Hour/4) {
		if err = pause(ctx, wait, "Wait for the open attempt of "+markdown.Text(id)); err == nil {
			err = run()
		}
	}
	if err == nil {
		return memberOf(record), record.PerfMetrics
	}
	code, reason := verdict.Of(err)
	member := result.Member{
		ID: id, Test: req.Test, Size: req.Size, Status: result.StatusOf(code), ExitCode: &code, Reason: reason,
		StartedAt: began, EndedAt: workflow.Now(ctx).UTC(),
	}
	if cancelled, ok := errors.AsType[*temporal.CanceledError](err); ok && cancelled.HasDetails() {
		_ = cancelled.Details(&reason, &member) // A run that never began has none.
	}
	verdict.Detail(err, &member)
	return member, nil
}

func isOpenAlready(err error) bool {
	_, open := errors.AsType[*temporal.ChildWorkflowExecutionAlreadyStartedError](err)
	return open
}

func memberOf(r result.Record) result.Member {
	return result.Member{
		ID: r.ID, Test: r.Test, Team: r.Team, Size: r.Size, Attempt: r.Attempt, Status: r.Status, ExitCode: r.ExitCode,
		Reason: r.Reason, Flaky: r.Flaky, NoWorkerS: r.NoWorkerS, StartedAt: r.StartedAt, EndedAt: r.EndedAt,
	}
}
