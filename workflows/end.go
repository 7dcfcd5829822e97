package workflows

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

// close gives the run its verdict. The memo shows that only once it is saved,
// because a pass that could not be saved is no pass.
func (l *runState) close(ctx workflow.Context, cause error) {
	l.stopPublishing() // A save that is under way has a lower revision, and cannot replace the last one.
	if l.wasReset {
		return
	}
	code, reason := verdict.Of(cause)
	record := l.record.Ended(code, reason, workflow.Now(ctx))
	// The save may wait for half an hour, in which the memo must not show an ended step as running.
	l.progress = "saving the result"
	l.writeMemo(ctx)
	err := l.save(ctx, protocol.SaveInput{Record: record})
	if l.wasReset {
		return
	}
	if savedBefore := l.record.ExitCode != nil; err != nil && !savedBefore {
		record = l.saveElsewhere(ctx, record, err)
	}
	l.record, l.progress = record, "ended"
	l.writeMemo(ctx)
	if err == nil {
		l.saveReports(ctx)
	}
	l.notify(ctx)
}

// saveElsewhere gives the record of a verdict that its machine could not save. If that
// machine is gone, another may reach the store, but lacks what a pass would rest on.
func (l *runState) saveElsewhere(ctx workflow.Context, record result.Record, failure error) result.Record {
	_, why := verdict.Of(failure)
	unsaved := protocol.Unsaved(record, why, workflow.Now(ctx))
	if record.Status == result.Passed {
		record, l.unsaved = unsaved, why
	}
	if verdict.MachineGone.Is(failure) {
		if _, err := call(ctx, protocol.SaveElsewhere, protocol.SaveInput{Env: l.env, Record: record}, activityOpts{attempt: time.Minute}); err == nil {
			return record
		}
	}
	l.unsaved = why
	return unsaved
}

// end closes the record, and gives what its workflow returns. Ctx is the workflow's own.
func (l *runState) end(ctx workflow.Context, cause error) (result.Record, error) {
	l.close(withPatience(withoutCancel(ctx), l.env), cause)
	if l.wasReset {
		next := l.request
		next.Retry = &protocol.Retry{Reset: true, Machine: l.env.MachineQueue}
		return result.Record{}, workflow.NewContinueAsNewError(ctx, protocol.WorkflowOf(l.record.Kind), next)
	}
	return l.outcome(ctx)
}

// outcome makes a run that does not pass a failed workflow, with the reason as its message.
func (l *runState) outcome(ctx workflow.Context) (result.Record, error) {
	switch r := l.record; {
	case r.Status == result.Passed:
		return r, nil
	case r.Status == result.Cancelled && ctx.Err() != nil:
		return r, temporal.NewCanceledError(r.Reason, memberOf(r))
	default:
		return r, verdict.New(*r.ExitCode, r.Reason, memberOf(r))
	}
}

// refuse ends a workflow that has made nothing, and has no store to write to. The
// starter's record stays in the memo.
func refuse(ctx workflow.Context, req protocol.Request, err error) (result.Record, error) {
	code, reason := verdict.Of(err)
	upsertMemo(ctx, map[string]any{protocol.MemoStatus: result.StatusOf(code), protocol.MemoProgress: "ended", protocol.MemoReason: text.Clip(reason, protocol.MaxMemo/4), protocol.MemoExitCode: code})
	if req.Webhook != nil {
		info := workflow.GetInfo(ctx)
		record := protocol.Plan{Test: req.Test, Size: req.Size}.NewRecord(info.WorkflowExecution.ID, 1, req.Labels, info.WorkflowStartTime)
		(&runState{request: req, record: record.Ended(code, reason, workflow.Now(ctx))}).notify(withoutCancel(ctx))
	}
	return result.Record{}, verdict.New(code, reason)
}
