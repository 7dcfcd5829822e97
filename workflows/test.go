package workflows

import (
	"errors"
	"slices"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// testRun is the state of one attempt of the Test workflow.
type testRun struct {
	*runState
	monitoring
	plan  protocol.Plan
	phase phase
	// cause is why the run cannot pass. The first one stands.
	cause error
	// timedOut says that the cause is the timeout of the test or of a group.
	timedOut bool
	// finishing is set by `longhaul finish`.
	finishing bool
	// outputSize adds up the outputs of the steps.
	outputSize  int
	retriesLeft int
}

// phase is how far an attempt has come. It only grows, and may skip one.
type phase int

const (
	_ phase = iota // The machine is being prepared.
	// clusterStarted begins when the start is asked for.
	clusterStarted
	judged
	// verdictFixed says that the verdict is saved ahead of the cleanup's end, and stands.
	verdictFixed
)

// attempt leaves the verdict in t.cause.
func (t *testRun) attempt(ctx workflow.Context) {
	noCancel := withoutCancel(ctx)
	if !t.plan.Session && !slices.ContainsFunc(t.record.Steps, func(s result.Step) bool { return s.Status == result.Pending }) {
		t.plan.Cluster, t.plan.Monitor, t.env.Kubernetes = nil, nil, nil // Only the verdict is missing.
	}
	t.perform(ctx)
	if t.wasReset {
		return // The next attempt removes what this one has left.
	}
	t.stopMonitor(noCancel)
	// Whether the cluster is kept depends on the gates.
	mayKeep := t.request.Keep > 0 && t.phase == clusterStarted
	if mayKeep {
		t.judge(noCancel)
	}
	last := !t.retries(ctx)
	t.cleanUp(noCancel, mayKeep && t.cause != nil && ctx.Err() == nil && last, last)
	t.judge(noCancel)
	t.showGates(noCancel)
	t.nameFirstCause()
}

func (t *testRun) fail(err error) {
	if t.cause == nil {
		t.cause = err
	}
}

// listen takes the signals for as long as the run lasts.
func (t *testRun) listen(ctx workflow.Context) {
	workflow.Go(ctx, func(ctx workflow.Context) {
		for finish := false; ; t.finishing = t.finishing || finish {
			workflow.GetSignalChannel(ctx, protocol.FinishSignal).Receive(ctx, &finish)
		}
	})
	workflow.Go(ctx, func(ctx workflow.Context) {
		for {
			var report protocol.StepReport
			workflow.GetSignalChannel(ctx, protocol.ReportSignal).Receive(ctx, &report)
			if entry := t.step(report.ID); entry != nil && entry.Status == result.Running {
				t.takeOutput(entry, report.Output)
			}
		}
	})
}

// perform makes the cluster and runs the steps, within the test's timeout.
func (t *testRun) perform(parent workflow.Context) {
	ctx, deadline, abort := withDeadline(parent, t.env, t.record.StartedAt, t.plan.Timeout)
	deadline.queued = workflow.Now(ctx).Sub(t.record.StartedAt)
	defer abort()
	err := t.prepare(ctx, abort)
	if err == nil {
		err = t.startMonitor(ctx, abort)
	}
	for i := 0; i < len(t.plan.Steps) && err == nil; i++ {
		err = t.runStep(ctx, t.plan.Steps[i], noEnd)
	}
	if err == nil && t.plan.Session {
		err = t.serveSession(ctx)
	}
	switch code, _ := verdict.Of(err); {
	case deadline.passed && (code == result.ExitCancelled || err == nil):
		t.timedOut = t.cause == nil
		t.fail(deadline.failure(result.ExitTimeout, "the test", "it was at "+t.progress))
	case code == result.ExitCancelled:
		t.fail(verdict.New(code, "cancelled at "+t.progress))
	default:
		t.fail(err)
	}
}

// outputOf gives what a step had when it failed or was cancelled.
func outputOf(err error) (out step.Output) {
	if cancelled, ok := errors.AsType[*temporal.CanceledError](err); ok && cancelled.HasDetails() {
		_ = cancelled.Details(&out) // Without them, the last report stands.
	}
	verdict.Detail(err, &out)
	return out
}
