package workflows

import (
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

// monitoring is the state of an attempt's monitor.
type monitoring struct {
	// watching is true from its start to its conclusion.
	watching bool
	// alarmed says that it has ended the run early.
	alarmed bool
	// failedGates are its default gates that did not pass.
	failedGates []result.Gate
	// death is how the cluster ended, if that was Ray's doing.
	death *result.Finding
}

// startMonitor has it watch beside the steps. If a default gate fails beyond doubt, it calls abort.
func (t *testRun) startMonitor(ctx workflow.Context, abort func()) error {
	if t.plan.Monitor == nil {
		return nil
	}
	if _, err := call(ctx, protocol.StartMonitor, protocol.MonitorInput{Env: t.env, Monitor: *t.plan.Monitor}, t.onMachine()); err != nil {
		return err
	}
	t.watching = true
	workflow.Go(ctx, t.tellSteps)
	workflow.Go(ctx, func(ctx workflow.Context) {
		// Nothing about a late restart is urgent, and heartbeats are dear.
		opts := activityOpts{queue: t.env.MachineQueue, silence: 3 * heartbeatTimeout}
		for in := (protocol.MonitorInput{Env: t.env}); ; {
			seen, err := call(ctx, protocol.AwaitFinding, in, opts)
			if ctx.Err() != nil {
				return
			}
			if err == nil {
				in.Seen, t.record.Cluster, t.changed = seen.Digest, &seen.Cluster, true
				err = verdict.OfGates(seen.Gates)
				t.alarmed = err != nil && t.cause == nil
			}
			if err != nil {
				t.fail(err)
				abort()
				return
			}
		}
	})
	return nil
}

// tellSteps passes on each start and end of a step.
func (t *testRun) tellSteps(ctx workflow.Context) {
	var told []protocol.StepSpan
	var news []protocol.StepSpan
	hasNews := func() bool {
		news = slices.DeleteFunc(t.spans(), func(s protocol.StepSpan) bool { return slices.Contains(told, s) })
		return len(news) > 0
	}
	for workflow.Await(ctx, hasNews) == nil && ctx.Err() == nil {
		told = t.spans()
		// The conclusion tells it all again.
		_, _ = call(ctx, protocol.NoteSteps, protocol.MonitorInput{Env: t.env, Course: protocol.Course{Steps: news}}, t.onMachine())
	}
}

// spans leaves out set-up, which is neither a steady workload nor a fault.
func (t *testRun) spans() (spans []protocol.StepSpan) {
	for _, s := range t.record.Steps {
		if s.Attempt != t.env.Attempt || s.StartedAt.IsZero() || s.Setup && !s.Traits().InjectsFaults {
			continue
		}
		span := protocol.StepSpan{ID: s.ID, Traits: s.Traits(), From: s.StartedAt, To: s.EndedAt}
		if !s.EndedAt.IsZero() && s.Traits().Series {
			span.Rate, _ = s.Metrics["rate"].(float64)
		}
		spans = append(spans, span)
	}
	return spans
}

// noteDeath keeps the error of a cluster's watcher as a finding, unless it blames the infrastructure.
func (t *testRun) noteDeath(ctx workflow.Context, err error) {
	if code, reason := verdict.Of(err); code == result.ExitStepFailed {
		t.death = &result.Finding{Kind: result.Crash}
		verdict.Detail(err, t.death)
		t.death.At, t.death.Count, t.death.Reason = workflow.Now(ctx).UTC(), 1, reason
	}
}

// stopMonitor takes its conclusion while the cluster is still there.
func (t *testRun) stopMonitor(ctx workflow.Context) {
	t.machine = machineAfter(t.cause)
	if !t.watching || t.machine == machineGone {
		return
	}
	course := protocol.Course{Steps: t.spans(), Outlook: protocol.Abandoned, Death: t.death}
	switch code, _ := verdict.Of(t.cause); {
	case t.cause == nil:
		course.Outlook = protocol.MayPass
	case t.alarmed || blamesTheProduct(code):
		course.Outlook = protocol.HasFailed
	}
	t.setProgress("examining the cluster")
	opts := t.onMachine()
	opts.attempt = 10 * time.Minute
	seen, err := call(ctx, protocol.StopMonitor, protocol.MonitorInput{Env: t.env, Course: course}, opts)
	if t.watching = false; err != nil {
		t.fail(err)
		return
	}
	t.record.Cluster, t.failedGates = &seen.Cluster, seen.Gates
	t.record.PerfMetrics = append(t.record.PerfMetrics, seen.PerfMetrics...)
	if t.alarmed && len(seen.Gates) > 0 {
		t.cause = verdict.OfGates(seen.Gates)
	}
}

func blamesTheProduct(code int) bool {
	return code == result.ExitStepFailed || code == result.ExitGateFailed || code == result.ExitTimeout || code == result.ExitPrepareFailed
}

// nameFirstCause adds to a failure what the monitor has found behind it: the first serious finding, or else a replica's exception.
func (t *testRun) nameFirstCause() {
	code, reason := verdict.Of(t.cause)
	if t.record.Cluster == nil || t.phase == verdictFixed || !blamesTheProduct(code) {
		return
	}
	for _, f := range t.record.Cluster.Findings {
		if f.Minor && (f.Kind != result.Exception || f.Role != result.Replica) {
			continue
		}
		if !strings.Contains(reason, f.Reason) {
			t.cause = verdict.Reword(t.cause, reason+"; in the cluster, "+f.Reason)
		}
		return
	}
}
