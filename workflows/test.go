package workflows

import (
	"errors"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/verdict"
	"github.com/longhaul-tests/longhaul/internal/wire"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// testRun is the state of one attempt of the Test workflow.
type testRun struct {
	*ledger
	plan wire.Plan
	// cause is why the run cannot pass. The first one stands.
	cause error
	// finishing is set by `longhaul finish`.
	finishing bool
	// timedOut says that the cause is the timeout of the test or of a group.
	timedOut bool
	// outputSize adds up the outputs of the steps.
	outputSize  int
	retriesLeft int
	// madeCluster says that the start of the cluster has been asked for.
	madeCluster, machineGone, judged bool
}

// attempt leaves the verdict in t.cause.
func (t *testRun) attempt(ctx workflow.Context) {
	steady := detached(ctx)
	if !slices.ContainsFunc(t.record.Steps, func(s result.Step) bool { return s.Status == result.Pending }) {
		t.plan.Cluster, t.env.Kubernetes = nil, nil // Only the verdict is missing.
	}
	if t.perform(ctx); t.wasReset {
		return // The next attempt removes what this one has left.
	}
	// Whether the cluster is kept depends on the gates.
	mayKeep := t.request.Keep > 0 && t.madeCluster
	if mayKeep {
		t.judge(steady)
	}
	t.cleanUp(steady, mayKeep && t.cause != nil && ctx.Err() == nil && !t.retries(ctx))
	t.judge(steady)
	t.showGates(steady)
}

func (t *testRun) blame(err error) {
	if t.cause == nil {
		t.cause = err
	}
}

// listen takes the signals for as long as the run lasts.
func (t *testRun) listen(ctx workflow.Context) {
	workflow.Go(ctx, func(ctx workflow.Context) {
		for finish := false; ; t.finishing = t.finishing || finish {
			workflow.GetSignalChannel(ctx, wire.FinishSignal).Receive(ctx, &finish)
		}
	})
	workflow.Go(ctx, func(ctx workflow.Context) {
		for {
			var report wire.StepReport
			workflow.GetSignalChannel(ctx, wire.ReportSignal).Receive(ctx, &report)
			if entry := t.step(report.ID); entry != nil && entry.Status == result.Running {
				t.takeOutput(entry, report.Output)
			}
		}
	})
}

// perform makes the cluster and runs the steps, within the test's timeout.
func (t *testRun) perform(parent workflow.Context) {
	ctx, deadline, abort := withDeadline(parent, t.record.StartedAt, t.plan.Timeout)
	defer abort()
	err := t.prepare(ctx, abort)
	for i := 0; i < len(t.plan.Steps) && err == nil; i++ {
		err = t.runStep(ctx, t.plan.Steps[i], func() time.Time { return time.Time{} })
	}
	switch code, _ := verdict.Of(err); {
	case deadline.passed && (code == result.ExitCancelled || err == nil):
		t.timedOut = t.cause == nil
		t.blame(deadline.failure(result.ExitTimeout, "the test", "it was at "+t.progress))
	case code == result.ExitCancelled:
		t.blame(verdict.New(code, "cancelled at "+t.progress))
	default:
		t.blame(err)
	}
}

// cleanUp removes all that the attempt made or, with keep, ends only its measurements.
func (t *testRun) cleanUp(ctx workflow.Context, keep bool) {
	t.setProgress("cleaning up")
	code, _ := verdict.Of(t.cause)
	t.machineLost, t.machineGone = code == result.ExitLost, isMachineGone(t.cause)
	var problems []string
	note := func(err error) {
		if _, reason := verdict.Of(err); err != nil {
			problems = append(problems, reason)
		}
	}
	var end wire.ClusterEnd
	if keep && !t.machineGone {
		end = t.keepCluster(ctx, note)
	}
	if t.record.Kept == nil {
		end = t.stopClusters(ctx, note)
	}
	if end.Left != "" {
		problems = append(problems, end.Left)
	}
	// A step may fail on a dead cluster or service before anything has seen the death,
	// which is the better reason.
	explain := func(end wire.ClusterEnd) {
		if end.Code != 0 && (code == result.ExitPassed || code == result.ExitStepFailed || t.judged) {
			t.cause = verdict.New(end.Code, end.Reason)
		}
	}
	explain(end)
	t.collectFaults(ctx)
	if t.record.Kept == nil {
		onMachine, err := call(ctx, wire.CleanUp, t.env, t.onMachine())
		if note(err); end.Code == 0 {
			explain(onMachine)
		}
		if code, _ := verdict.Of(err); code == result.ExitLost && t.timedOut {
			t.cause = err // The time ran out because the machine is gone.
		}
	}
	t.record.CleanupError = strings.Join(problems, "; ")
}

// showGates judges what it still can of a run that cannot pass. That changes no verdict.
func (t *testRun) showGates(ctx workflow.Context) {
	code, _ := verdict.Of(t.cause)
	if t.judged || code == result.ExitCancelled || len(t.plan.Gates)+len(t.plan.Guards) == 0 ||
		workflow.GetVersion(ctx, "gates-of-a-failure", workflow.DefaultVersion, 1) != 1 {
		return
	}
	in := wire.JudgeInput{Gates: t.plan.Gates, Guards: t.plan.Guards, Params: t.plan.Params, Steps: t.record.Steps, Unfinished: true}
	t.record.Gates, _ = call(ctx, wire.Judge, in, limits{attempt: time.Minute}) // Without them, the cause stands alone.
	if t.record.Gates == nil {
		t.record.Gates = []result.Gate{}
	}
}

// judge does nothing a second time, or if the run cannot pass.
func (t *testRun) judge(ctx workflow.Context) {
	if t.judged || t.cause != nil {
		return
	}
	t.judged = true
	if len(t.plan.Gates)+len(t.plan.Guards) == 0 && t.plan.NoRegression == nil {
		return
	}
	in := wire.JudgeInput{Gates: t.plan.Gates, Guards: t.plan.Guards, Params: t.plan.Params, Steps: t.record.Steps}
	gates, err := call(ctx, wire.Judge, in, limits{attempt: time.Minute})
	if err == nil && t.plan.NoRegression != nil {
		var compared []result.Gate
		compared, err = t.compare(ctx)
		gates = append(gates, compared...)
	}
	// A gate that has failed stands, whatever becomes of the comparison.
	if err != nil && !slices.ContainsFunc(gates, func(g result.Gate) bool { return !g.Passed && !g.Inconclusive }) {
		t.blame(err)
		return
	}
	t.record.Gates = gates
	t.blame(verdict.OfGates(gates))
}

// outputOf gives what a step had when it failed or was cancelled.
func outputOf(err error) (out step.Output) {
	if cancelled, ok := errors.AsType[*temporal.CanceledError](err); ok && cancelled.HasDetails() {
		_ = cancelled.Details(&out) // Without them, the last report stands.
	}
	verdict.Detail(err, &out)
	return out
}
