package workflows

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

// slowCleanup is how long the verdict waits for a cleanup that cannot change it.
const slowCleanup = 10 * time.Second

// cleanUp removes all that the attempt made or, with keep, ends only its measurements.
// Last says that no other attempt follows by itself.
func (t *testRun) cleanUp(ctx workflow.Context, keep, last bool) {
	t.setProgress("cleaning up")
	t.machine = machineAfter(t.cause)
	var problems []string
	note := func(err error) {
		if _, reason := verdict.Of(err); err != nil {
			problems = append(problems, reason)
		}
	}
	var end protocol.ClusterEnd
	if keep && t.machine != machineGone {
		end = t.keepCluster(ctx, note)
	}
	if t.record.Kept == nil {
		// The machine keeps its answer for later, when stopping the clusters has ended the run's processes.
		if t.machine != machineGone && slices.ContainsFunc(t.record.Steps, func(s result.Step) bool { return s.Background }) {
			_, _ = call(ctx, protocol.Examine, t.env, t.onMachine()) // CleanUp meets the same error.
		}
		whileSlow := func() {
			if last && t.machine != machineGone {
				t.fixVerdict(ctx)
			}
		}
		end = t.stopClusters(ctx, note, whileSlow)
	}
	if end.Left != "" {
		problems = append(problems, end.Left)
	}
	t.explain(end)
	if t.phase != verdictFixed {
		t.collectFaults(ctx)
	}
	if t.record.Kept == nil {
		onMachine, err := call(ctx, protocol.CleanUp, t.env, t.onMachine())
		t.record.NoWorkerS = onMachine.Absent.Round(time.Second).Seconds()
		note(err)
		if end.Code == 0 {
			t.explain(onMachine)
		}
		if code, _ := verdict.Of(err); code == result.ExitLost && t.timedOut && t.phase != verdictFixed {
			t.cause = err // The time ran out because the machine is gone.
		}
	}
	t.record.CleanupError = strings.Join(problems, "; ")
}

// explain takes the death of a cluster or a service as the cause. A step or a gate may
// have failed on it before anything had seen it.
func (t *testRun) explain(end protocol.ClusterEnd) {
	code, _ := verdict.Of(t.cause)
	if end.Code != 0 && t.phase != verdictFixed && (code == result.ExitPassed || code == result.ExitStepFailed || code == result.ExitPrepareFailed || t.alarmed || t.phase >= judged) {
		t.cause = verdict.New(end.Code, end.Reason)
	}
}

// detach takes the run off an attached cluster, which may have stopped answering. It
// calls whileSlow if that takes long.
func (t *testRun) detach(ctx workflow.Context, patient activityOpts, whileSlow func()) (end protocol.ClusterEnd, err error) {
	in := protocol.ClusterInput{Env: t.env, Cluster: *t.plan.Cluster}
	if workflow.GetVersion(ctx, "verdict-first", workflow.DefaultVersion, 1) != 1 {
		return call(ctx, protocol.Leave, in, patient)
	}
	left := false
	workflow.Go(ctx, func(ctx workflow.Context) {
		end, err = call(ctx, protocol.Leave, in, patient)
		left = true
	})
	waiting, stopTimer := workflow.WithCancel(ctx)
	_, _ = awaitFor(waiting, slowCleanup, "Wait for the cleanup before the verdict is saved", func() bool { return left })
	stopTimer()
	if !left {
		whileSlow()
	}
	_ = workflow.Await(ctx, func() bool { return left }) // No cancel reaches a cleanup.
	return end, err
}

// fixVerdict gives the run its verdict while the cleanup goes on. If that cannot be saved,
// it is left to the end.
func (t *testRun) fixVerdict(ctx workflow.Context) {
	onMachine, err := call(ctx, protocol.Examine, t.env, t.onMachine())
	if err != nil || onMachine.Code != 0 {
		return
	}
	t.collectFaults(ctx)
	t.judge(ctx)
	if t.retries(ctx) {
		return // A gate was inconclusive.
	}
	t.showGates(ctx)
	t.nameFirstCause()
	t.phase = verdictFixed
	t.stopPublishing()
	code, reason := verdict.Of(t.cause)
	record := t.record.Ended(code, reason, workflow.Now(ctx))
	t.record.Revision = record.Revision
	if t.save(ctx, protocol.SaveInput{Record: record}) != nil {
		return
	}
	t.record = record
	t.progress = strings.TrimSuffix(fmt.Sprintf("cleaning up after the verdict, %s (exit %d): %s", record.Status, code, reason), ": ")
	t.writeMemo(ctx)
}
