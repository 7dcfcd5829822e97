package workflows

import (
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

// firstRetryPause doubles with each attempt that follows by itself, up to longestRetryPause.
const (
	firstRetryPause   = 2 * time.Second
	longestRetryPause = 5 * time.Minute
)

// test runs a test to a verdict, and cleans up whatever that is. It makes another attempt
// after a reset, and after an infrastructure error if the test asks for that.
func test(ctx workflow.Context, req protocol.Request) (result.Record, error) {
	req = asRestarted(ctx, req)
	resolved, err := begin(withoutCancel(ctx), protocol.Resolve, req, req.Retry)
	if err != nil {
		return refuse(ctx, req, err)
	}
	t := new(testRun)
	// A retry of the run by itself has the same request, and no suite.
	if req.Finishing && workflow.GetInfo(ctx).ParentWorkflowExecution != nil {
		t.finishing = slices.ContainsFunc(protocol.Leaves(resolved.Plan.Steps), func(s protocol.Step) bool { return s.OpenEnded })
	}
	for first, retries := true, 0; resolved.Passed == nil; first = false {
		ctx := withPatience(ctx, resolved.Env)
		noCancel := withoutCancel(ctx)
		*t = testRun{runState: newRunState(ctx, req, resolved), plan: resolved.Plan, finishing: t.finishing, retriesLeft: resolved.Plan.InfraRetries - retries}
		t.startPublishing(noCancel)
		if first {
			t.listen(noCancel)
		}
		t.attempt(ctx)
		if t.retries(ctx) {
			if next, ok := t.retry(ctx, retries); ok {
				resolved, retries = next, retries+1
				continue
			}
		}
		t.close(noCancel, t.cause)
		if !t.wasReset {
			return t.outcome(ctx)
		}
		if resolved, err = t.beginNext(noCancel, &protocol.Retry{Previous: &t.record, Reset: true}); err != nil {
			return refuse(ctx, req, err)
		}
	}
	// A suite has asked for a run that was retried by itself, and has passed.
	l := &runState{record: *resolved.Passed, progress: "ended", resolved: resolved, env: resolved.Env}
	l.writeMemo(ctx)
	return l.record, nil
}

// wasReset must decide no command, since a replay sees it from the start. An input is no command.
func wasReset(ctx workflow.Context) bool {
	info := workflow.GetInfo(ctx)
	return info.OriginalRunID != "" && info.OriginalRunID != info.WorkflowExecution.RunID
}

// asRestarted makes a retry of a workflow that Temporal itself has begun again.
func asRestarted(ctx workflow.Context, req protocol.Request) protocol.Request {
	if req.Retry == nil && (wasReset(ctx) || workflow.GetInfo(ctx).Attempt > 1) {
		req.Retry = &protocol.Retry{Reset: wasReset(ctx)}
	}
	return req
}

// begin claims an attempt. A retry goes to the machine of the attempt before, which has
// its folder store and whatever it left, and to any other if that is gone.
func begin[In any](ctx workflow.Context, a protocol.Activity[In, protocol.Resolved], in In, retry *protocol.Retry) (protocol.Resolved, error) {
	if retry != nil && retry.Machine != "" {
		resolved, err := call(ctx, a, in, activityOpts{queue: retry.Machine, attempt: 10 * time.Minute, impatient: true})
		if !verdict.MachineGone.Is(err) {
			return resolved, err
		}
	}
	return call(ctx, a, in, activityOpts{attempt: 10 * time.Minute})
}

func (t *testRun) beginNext(ctx workflow.Context, retry *protocol.Retry) (protocol.Resolved, error) {
	req := t.request
	req.Retry = retry
	if t.machine != machineGone {
		retry.Machine = t.env.MachineQueue
	}
	return begin(ctx, protocol.Resolve, req.Fitted(), retry)
}

// retries says whether another attempt follows the cause by itself. After a finish, its
// open-ended steps would end at once; and the history must have room for a week more.
func (t *testRun) retries(ctx workflow.Context) bool {
	if info := workflow.GetInfo(ctx); info.GetCurrentHistorySize() > retryUpToBytes || info.GetCurrentHistoryLength() > retryUpToEvents {
		return false
	}
	code, _ := verdict.Of(t.cause)
	return t.retriesLeft > 0 && result.StatusOf(code) == result.InfraError && ctx.Err() == nil && !t.finishing && !t.wasReset
}

// retry saves the attempt's verdict as not the run's, and begins the next. If it cannot, the run ends.
func (t *testRun) retry(ctx workflow.Context, retries int) (next protocol.Resolved, ok bool) {
	noCancel := withoutCancel(ctx)
	code, reason := verdict.Of(t.cause)
	t.setProgress("about to try again after: " + reason)
	if pause(ctx, min(firstRetryPause<<retries, longestRetryPause), "Pause before the next attempt") != nil {
		t.cause = verdict.New(result.ExitCancelled, "cancelled before the retry after: "+reason)
		return next, false
	}
	t.stopPublishing()
	ended := t.record.Ended(code, reason, workflow.Now(ctx))
	t.record.Revision = ended.Revision
	// The next attempt saves the record if this cannot, and a sweep what waits for the store.
	if t.machine != machineGone && t.save(noCancel, protocol.SaveInput{Record: ended, Superseded: true}) == nil {
		t.saveReports(noCancel)
	}
	if t.wasReset {
		return next, false
	}
	next, err := t.beginNext(noCancel, &protocol.Retry{Previous: &ended})
	if _, why := verdict.Of(err); err != nil {
		t.cause = verdict.New(code, reason+", and the next attempt could not begin: "+why)
	}
	return next, err == nil
}
