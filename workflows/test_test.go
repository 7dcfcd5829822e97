package workflows

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/catalog"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// harness runs the real workflows on fake activities, skipping time.
type harness struct {
	*testsuite.TestWorkflowEnvironment
	t *testing.T
	// faults makes an activity fail so many times.
	faults           map[string]outage
	end              protocol.ClusterEnd
	absent, patience time.Duration
	// resumed is the schedule that the step kill_pods goes on with.
	resumed *protocol.Schedule
	// The monitor gives news at once, and its conclusion at the end. It keeps what it is told.
	news, conclusion protocol.Monitored
	told             []protocol.StepSpan
	course           protocol.Course

	mu    sync.Mutex
	calls map[string]int
	saved result.Record
}

type outage struct {
	err   error
	times int
}

func fake[In, Out any](h *harness, a protocol.Activity[In, Out], run func(In) (Out, error)) {
	h.RegisterActivityWithOptions(func(_ context.Context, in In) (out Out, err error) {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.calls[a.Name]++; h.calls[a.Name] <= h.faults[a.Name].times {
			return out, h.faults[a.Name].err
		}
		if run == nil {
			return out, nil
		}
		return run(in)
	}, activity.RegisterOptions{Name: a.Name})
}

// act is a kind of step that does what its config says.
type act struct {
	Lasts step.Duration `json:"lasts"`
	Fails string        `json:"fails"`
	Until string        `json:"until"`
	// Lingers is how long it takes to end after a cancel.
	Lingers step.Duration `json:"lingers"`
	Breaks  bool          `json:"breaks"`
}

func (c *act) Outline(o *step.Outline) { o.Until, o.Timeout = c.Until, 30*24*time.Hour }

func runAct(ctx workflow.Context, h step.Handle, c act) (step.Output, error) {
	out, began := step.Output{Metrics: map[string]any{"minutes": 0}}, workflow.Now(ctx)
	if c.Breaks {
		out.Faults = []result.Fault{{Step: h.ID(), Index: 1, Role: "disk"}}
	}
	if c.Until != "" {
		return out, workflow.Await(ctx, h.Finishing)
	}
	for workflow.Now(ctx).Sub(began) < c.Lasts.Std() {
		if err := workflow.Sleep(ctx, time.Minute); err != nil {
			_ = workflow.Sleep(withoutCancel(ctx), c.Lingers.Std())
			return out, err
		}
		out.Metrics["minutes"] = workflow.Now(ctx).Sub(began).Minutes()
		h.Report(ctx, out)
	}
	return out, map[string]error{"product": step.Failed("it broke"), "infra": step.InfraError("no disk"), "oddly": errors.New("what")}[c.Fails]
}

func newHarness(t *testing.T) *harness {
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(log.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	h := &harness{TestWorkflowEnvironment: suite.NewTestWorkflowEnvironment(), t: t, calls: map[string]int{}}
	h.SetTestTimeout(time.Minute)
	kinds, err := Kinds(step.NewKind("act", runAct))
	require.NoError(t, err)
	Register(h, kinds)
	fake(h, protocol.Resolve, func(req protocol.Request) (protocol.Resolved, error) {
		plan, err := catalog.Resolve(req, kinds)
		resumed := map[string]protocol.Resumed{}
		if h.resumed != nil {
			resumed[protocol.KillPodsKind] = protocol.Resumed{Config: plan.Steps[0].Config, Schedule: h.resumed}
		}
		return protocol.Resolved{Plan: plan, Resumed: resumed, Env: step.Env{RunID: "run", Attempt: 1, MachineQueue: "machine", Workspace: "/w", Patience: step.Duration(h.patience)}}, err
	})
	fake(h, protocol.SaveRecord, func(in protocol.SaveInput) (protocol.None, error) {
		if in.Record.Revision > h.saved.Revision {
			h.saved = in.Record
		}
		return protocol.None{}, nil
	})
	fake(h, protocol.Prepare, nil)
	fake(h, protocol.Ping, nil)
	h.pending(protocol.Hold)
	fake(h, protocol.Absence, func(protocol.AbsenceInput) (time.Duration, error) { return h.absent, nil })
	fake(h, protocol.CleanUp, func(step.Env) (protocol.ClusterEnd, error) { return protocol.ClusterEnd{Absent: h.absent}, nil })
	fake(h, protocol.Check, nil)
	fake(h, protocol.StartCluster, nil)
	fake(h, protocol.StopCluster, func(step.Env) (protocol.ClusterEnd, error) { return h.end, nil })
	h.pending(protocol.WatchCluster)
	fake(h, protocol.StartMonitor, nil)
	fake(h, protocol.NoteSteps, func(in protocol.MonitorInput) (protocol.None, error) {
		h.told = append(h.told, in.Steps...)
		return protocol.None{}, nil
	})
	fake(h, protocol.AwaitFinding, func(in protocol.MonitorInput) (protocol.Monitored, error) {
		if h.news.Digest == in.Seen {
			return protocol.Monitored{}, activity.ErrResultPending
		}
		return h.news, nil
	})
	fake(h, protocol.StopMonitor, func(in protocol.MonitorInput) (protocol.Monitored, error) {
		h.course = in.Course
		return h.conclusion, nil
	})
	return h
}

// pending makes a watch last until it is cancelled.
func (h *harness) pending(a protocol.Activity[step.Env, protocol.None]) {
	fake(h, a, func(step.Env) (protocol.None, error) { return protocol.None{}, activity.ErrResultPending })
}

// run requires an exit code, and gives the saved record's statuses by step.
func (h *harness) run(source string, code int) map[string]result.Status {
	h.t.Helper()
	h.ExecuteWorkflow(protocol.TestWorkflow, protocol.Request{Test: "t.yaml", Source: source})
	got, reason := verdict.Of(h.GetWorkflowError())
	require.Equal(h.t, code, got, reason)
	statuses := map[string]result.Status{}
	for _, s := range h.saved.Steps {
		statuses[s.ID] = s.Status
	}
	if code != result.ExitInvalidInput {
		assert.Equal(h.t, code, *h.saved.ExitCode)
		assert.Positive(h.t, h.calls[protocol.CleanUp.Name])
	}
	return statuses
}

func TestAnErrorsTypeDecidesTheVerdict(t *testing.T) {
	for fails, code := range map[string]int{"nothing": 0, "product": 40, "infra": 12, "oddly": 1} {
		h := newHarness(t)
		h.run("steps: [act: {lasts: 2m, fails: "+fails+"}]", code)
		assert.EqualValues(t, 2, h.saved.Steps[0].Metrics["minutes"], "the output beside an error is kept")
	}
}

func TestAnInvalidTestMakesNothing(t *testing.T) {
	h := newHarness(t)
	h.run("steps: [nap: 1s]", 11)
	assert.Equal(t, map[string]int{protocol.Resolve.Name: 1}, h.calls)
}

func TestAFailedMemberCancelsTheOthers(t *testing.T) {
	h := newHarness(t)
	statuses := h.run(`
steps:
  - parallel:
      - {id: long, act: {lasts: 9h}}
      - {id: follower, act: {until: broken}}
      - {id: broken, act: {lasts: 5m, fails: product}}
  - sleep: 1s
`, 40)
	assert.Equal(t, map[string]result.Status{"long": "cancelled", "follower": "cancelled", "broken": "failed", "sleep": "skipped"}, statuses)
	assert.Equal(t, "broken: it broke", h.saved.Reason)
}

func TestUntilEndsWithItsSibling(t *testing.T) {
	h := newHarness(t)
	h.run("steps: [parallel: [act: {until: sleep}, sleep: 3h]]", 0)
	assert.Equal(t, 3*time.Hour, h.saved.Steps[0].EndedAt.Sub(h.saved.StartedAt).Round(time.Minute))
}

func TestFinishEndsOnlyOpenEndedSteps(t *testing.T) {
	h := newHarness(t)
	h.RegisterDelayedCallback(func() { h.SignalWorkflow(protocol.FinishSignal, true) }, time.Hour)
	h.run("steps: [sleep: forever, act: {lasts: 2h}, sleep: forever]", 0)
	assert.Equal(t, 3*time.Hour, h.saved.EndedAt.Sub(h.saved.StartedAt).Round(time.Minute))
}

func TestTimeouts(t *testing.T) {
	for source, want := range map[string]struct {
		code   int
		reason string
	}{
		"{timeout: 1h, steps: [sleep: 2h]}":             {42, "the test ran past its timeout of 1h: it was at step 1 of 1: sleep"},
		"steps: [{timeout: 1h, sleep: forever}]":        {40, "sleep: it ran past its timeout of 1h"},
		"steps: [{timeout: 1h, parallel: [sleep: 2h]}]": {40, "parallel ran past its timeout of 1h"},
	} {
		h := newHarness(t)
		h.run(source, want.code)
		assert.Equal(t, want.reason, h.saved.Reason)
	}
}

func TestATimeoutThatNobodyWasThereToSeeBlamesTheInfrastructure(t *testing.T) {
	code, reason := verdict.Of((&deadline{timeout: step.Duration(time.Hour), unseen: true}).failure(40, "it", ""))
	assert.Equal(t, 30, code)
	assert.Contains(t, reason, "while Temporal or the worker was away")
}

func TestTimeWithoutAWorkerIsNotCharged(t *testing.T) {
	for source, code := range map[string]int{
		"{timeout: 1h, steps: [sleep: %s]}": 42, "steps: [{timeout: 1h, sleep: %s}]": 40, "steps: [{timeout: 1h, parallel: [sleep: %s]}]": 40,
	} {
		for lasts, code := range map[string]int{"89m": 0, "91m": code} {
			h := newHarness(t)
			h.absent = 30 * time.Minute
			h.run(fmt.Sprintf(source, lasts), code)
		}
	}
}

func TestACancelledStepIsAwaitedForAsLongAsItsMachine(t *testing.T) {
	h := newHarness(t)
	h.patience = 2 * time.Hour
	assert.Equal(t, result.Cancelled, h.run("steps: [parallel: [act: {lasts: 1h, lingers: 3h}, {id: b, act: {fails: product}}]]", 40)["act"])
}

func TestAMachineThatIsGoneEndsTheRun(t *testing.T) {
	unpolled := temporal.NewTimeoutError(enumspb.TIMEOUT_TYPE_SCHEDULE_TO_START, nil)
	h := newHarness(t)
	h.faults = map[string]outage{protocol.Check.Name: {unpolled, 1}, protocol.Ping.Name: {unpolled, 1}}
	h.run("steps: [check: http://127.0.0.1/]", 16)
	assert.Equal(t, "check: no worker polls the machine's queue machine", h.saved.Reason)

	back := newHarness(t)
	back.faults = map[string]outage{protocol.Check.Name: {unpolled, 3}}
	back.run("steps: [check: http://127.0.0.1/]", 0)
	assert.Equal(t, 3, back.calls[protocol.Ping.Name], "a machine that comes back is waited for afresh each time")
}

func TestAnOpenEndedRunHoldsItsProcessesWhateverItsStepsDo(t *testing.T) {
	h := newHarness(t)
	h.faults = map[string]outage{protocol.Hold.Name: {verdict.New(16, "the workspace is gone"), 1}}
	assert.NotEqual(t, result.Passed, h.run("steps: [sleep: forever]", 16)["sleep"])
	assert.Equal(t, "the workspace is gone", h.saved.Reason)
}

func TestAFailedCleanupHidesNoVerdict(t *testing.T) {
	for fails, code := range map[string]int{"nothing": 0, "product": 40} {
		h := newHarness(t)
		h.faults = map[string]outage{protocol.CleanUp.Name: {step.InfraError("busy"), 1}}
		h.run("steps: [act: {fails: "+fails+"}]", code)
		assert.Equal(t, "busy", h.saved.CleanupError)
	}
}

func TestTheVerdictIsSavedWhileACleanupWaits(t *testing.T) {
	for fails, code := range map[string]int{"nothing": 0, "product": 40} {
		h := newHarness(t)
		fake(h, protocol.Attach, nil)
		fake(h, protocol.Examine, nil)
		fake(h, protocol.Leave, nil)
		h.OnActivity(protocol.Leave.Name, mock.Anything, mock.Anything).After(6*time.Minute).Return(protocol.ClusterEnd{Left: "jobs may be left"}, nil)
		var early result.Record
		h.RegisterDelayedCallback(func() { early = h.saved }, time.Minute)
		h.run("{cluster: {attach: {address: 'http://127.0.0.1:8265'}}, steps: [act: {fails: "+fails+"}]}", code)
		assert.Equal(t, &code, early.ExitCode)
		assert.Equal(t, "jobs may be left", h.saved.CleanupError)
	}
}

func TestADeadClusterExplainsAFailedStep(t *testing.T) {
	for _, fails := range []string{"nothing", "product"} {
		h := newHarness(t)
		h.end = protocol.ClusterEnd{Code: 16, Reason: "the cluster was lost"}
		h.run("{cluster: local, steps: [act: {fails: "+fails+"}]}", 16)
		assert.Equal(t, "the cluster was lost", h.saved.Reason)
	}
}

func TestAWeekOfReportsIsThinnedOut(t *testing.T) {
	h := newHarness(t)
	h.run("steps: [act: {lasts: 7d}]", 0)
	assert.Greater(t, h.calls[protocol.SaveRecord.Name], 100)
	assert.Less(t, h.calls[protocol.SaveRecord.Name], 500)
}

func TestQuickStepsShareTheirSavesAndNoneIsLeftOut(t *testing.T) {
	source := "steps:\n"
	for i := range 100 {
		source += fmt.Sprintf("  - {id: s%d, sleep: 100ms}\n", i)
	}
	h := newHarness(t)
	h.RegisterDelayedCallback(func() {
		assert.Equal(t, result.Passed, h.saved.Steps[99].Status)
		assert.Equal(t, result.Running, h.saved.Steps[100].Status)
		assert.InDelta(t, publishBurst+10, h.calls[protocol.SaveRecord.Name], 2, "the burst, and one for each second")
	}, 10*time.Second+2*publishGap)
	h.run(source+"  - sleep: 1h\n", 0)
	assert.Greater(t, h.saved.EndedAt.Sub(h.saved.StartedAt), time.Hour)
}

func TestATimeoutOnAMachineThatIsGoneIsAnInfrastructureError(t *testing.T) {
	h := newHarness(t)
	unpolled := outage{temporal.NewTimeoutError(enumspb.TIMEOUT_TYPE_SCHEDULE_TO_START, nil), 1}
	h.faults = map[string]outage{protocol.CleanUp.Name: unpolled, protocol.Ping.Name: unpolled}
	h.run("{timeout: 1h, steps: [sleep: 2h]}", 16)
}

func TestAJobThatWasFinishedUnheardDoesNotPass(t *testing.T) {
	h := newHarness(t)
	fake(h, protocol.FollowJob, func(protocol.FollowInput) (protocol.Followed, error) {
		return protocol.Followed{Ended: true, Stopped: true, Unheard: true}, nil
	})
	h.run("{cluster: local, steps: [job: {run: x, duration: forever}]}", 17)
}

func TestAFailedGateStandsIfTheComparisonCannotBeMade(t *testing.T) {
	h := newHarness(t)
	fake(h, protocol.Judge, func(protocol.JudgeInput) ([]result.Gate, error) { return []result.Gate{{Reason: "too slow"}}, nil })
	fake(h, protocol.JudgeRegression, func(protocol.RegressionInput) (out protocol.RegressionOutcome, _ error) {
		return out, step.InfraError("no store")
	})
	h.run("{steps: [check: {url: 'http://127.0.0.1/', metrics: true}], gates: [check.n > 2], no_regression: {last: 5}}", 41)
	assert.Equal(t, "too slow", h.saved.Reason)
}

func TestTheWebhookHearsOfARunThatCouldNotBegin(t *testing.T) {
	h := newHarness(t)
	h.faults = map[string]outage{protocol.Resolve.Name: {verdict.New(18, "no bucket"), 1}}
	var sent result.Record
	fake(h, protocol.Notify, func(in protocol.NotifyInput) (protocol.None, error) { sent = in.Record; return protocol.None{}, nil })
	h.ExecuteWorkflow(protocol.TestWorkflow, protocol.Request{Test: "soak", Webhook: &protocol.Webhook{Env: "URL"}})
	assert.Equal(t, []any{"soak", result.InfraError, "no bucket"}, []any{sent.Test, sent.Status, sent.Reason})
}
