package workflows

import (
	"cmp"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/base/shell"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// A history ends at 50 MiB or 51,200 events, and each publication adds the record
// to it. So a large one is published less often, and at last only with the verdict.
const (
	slowDownAtBytes   = 12 << 20
	publishUpToBytes  = 35 << 20
	publishUpToEvents = 35_000
	retryUpToBytes    = 25 << 20
	retryUpToEvents   = 25_000
)

// Quick steps would each pay for a save. So after publishBurst in a row, there is one per publishGap.
const (
	publishBurst = 8
	publishGap   = time.Second
)

// runState keeps a run's record, and publishes it in the memo and the store.
type runState struct {
	record   result.Record
	progress string
	// request is the workflow's input, and resolved has the links.
	request  protocol.Request
	resolved protocol.Resolved
	env      step.Env
	// previous is the attempt before, in a retry of a suite or a bisect.
	previous *result.Record
	machine  machineState
	// wasReset says that Temporal has put the workflow back, so that the attempt is no longer its own.
	wasReset bool
	// unsaved says why the verdict is not in the store.
	unsaved string
	indexed map[string]string

	// changed says that the record has news to publish.
	changed        bool
	stopPublishing workflow.CancelFunc
}

// machineState is what is known of the run's machine.
type machineState int

const (
	machineUp machineState = iota
	// machineSuspect has lost something of the run's. Each remaining activity waits for it only briefly.
	machineSuspect
	// machineGone has had no worker for as long as the run waits.
	machineGone
)

func machineAfter(cause error) machineState {
	switch code, _ := verdict.Of(cause); {
	case verdict.MachineGone.Is(cause):
		return machineGone
	case code == result.ExitLost:
		return machineSuspect
	default:
		return machineUp
	}
}

func (l *runState) step(id string) *result.Step {
	if i := slices.IndexFunc(l.record.Steps, func(s result.Step) bool { return s.ID == id }); i >= 0 {
		return &l.record.Steps[i]
	}
	return nil
}

func (l *runState) setProgress(progress string) { l.progress, l.changed = progress, true }

// newRunState begins the record of an attempt, with what that keeps of the one before.
func newRunState(ctx workflow.Context, req protocol.Request, resolved protocol.Resolved) *runState {
	record := resolved.Plan.NewRecord(resolved.Env.RunID, resolved.Env.Attempt, req.Labels, workflow.GetInfo(ctx).WorkflowStartTime)
	if resolved.Start != nil {
		record = *resolved.Start
		record.StartedAt = workflow.Now(ctx).UTC() // The workflow may be much older, as after a reset.
	}
	return &runState{record: record, request: req, resolved: resolved, env: resolved.Env, previous: resolved.Previous}
}

func (l *runState) takeOutput(entry *result.Step, out step.Output) {
	if out.Metrics != nil {
		entry.Metrics, entry.Errors, entry.ErrorExamples, entry.Rounds = out.Metrics, out.Errors, out.ErrorExamples, out.Rounds
		entry.Nodes, entry.Note, entry.Segments, entry.Trials = out.Nodes, out.Note, out.Segments, out.Trials
	}
	entry.Note, entry.Background, entry.Artifacts = cmp.Or(out.Note, entry.Note), out.Background, out.Artifacts
	if len(out.Faults)+len(out.MissedFaults) > 0 {
		l.record.Faults = append(slices.DeleteFunc(slices.Clone(l.record.Faults), func(f result.Fault) bool { return f.Step == entry.ID }), out.Faults...)
		l.record.MissedFaults = append(slices.DeleteFunc(slices.Clone(l.record.MissedFaults), func(f result.MissedFault) bool { return f.Step == entry.ID }), out.MissedFaults...)
	}
	l.addEnvironment(out.Environment)
}

func (l *runState) addEnvironment(environment map[string]string) {
	for _, name := range workflow.DeterministicKeys(environment) {
		l.record.Environment[name] = environment[name]
	}
	l.changed = true
}

func (l *runState) onMachine() activityOpts {
	return activityOpts{queue: l.env.MachineQueue, attempt: 5 * time.Minute, impatient: l.machine != machineUp}
}

// startPublishing publishes changes beside the work, several at once if they
// come faster than they can be saved.
func (l *runState) startPublishing(ctx workflow.Context) {
	ctx, l.stopPublishing = workflow.WithCancel(ctx)
	workflow.Go(ctx, func(ctx workflow.Context) {
		var pace publishPace
		for workflow.Await(ctx, func() bool { return l.changed }) == nil && ctx.Err() == nil {
			if wait := pace.take(workflow.Now(ctx)); wait > 0 {
				if pause(ctx, wait, "Pause between saves of quick steps") != nil || ctx.Err() != nil {
					return
				}
			}
			info := workflow.GetInfo(ctx)
			if info.GetCurrentHistorySize() > publishUpToBytes || info.GetCurrentHistoryLength() > publishUpToEvents {
				return
			}
			l.changed = false
			l.record.Revision++
			l.writeMemo(ctx)
			if err := l.save(ctx, protocol.SaveInput{Record: l.record}); err != nil && ctx.Err() == nil {
				workflow.GetLogger(ctx).Warn("The result so far was not saved.", "error", err)
			}
			if info.GetCurrentHistorySize() > slowDownAtBytes {
				_ = pause(ctx, workflow.Now(ctx).Sub(l.record.StartedAt)/4, "Pause between saves of a large result") // The verdict cancels it.
			}
		}
	})
}

// publishPace has the time up to which publications have used their gaps.
type publishPace struct{ usedUntil time.Time }

// take counts a publication, and gives how long it must wait.
func (p *publishPace) take(now time.Time) time.Duration {
	if oldest := now.Add(-publishBurst * publishGap); p.usedUntil.Before(oldest) {
		p.usedUntil = oldest
	}
	p.usedUntil = p.usedUntil.Add(publishGap)
	return p.usedUntil.Sub(now)
}

func (l *runState) save(ctx workflow.Context, in protocol.SaveInput) error {
	bounds := l.onMachine()
	in.Env = l.env
	if in.Record.ExitCode != nil {
		bounds = l.waitingForTheStore()
	}
	_, err := call(ctx, protocol.SaveRecord, in, bounds)
	l.noteReset(err)
	return err
}

// waitingForTheStore leaves it to the activity when to give up on that.
func (l *runState) waitingForTheStore() activityOpts {
	bounds := l.onMachine()
	bounds.attempt += protocol.LongestStoreWait
	return bounds
}

func (l *runState) noteReset(err error) {
	if verdict.Reset.Is(err) {
		l.wasReset = true
	}
}

func (l *runState) writeMemo(ctx workflow.Context) {
	r := l.record
	memo := protocol.Memo{Record: r, Progress: l.progress, Unsaved: l.unsaved, BesideSave: r.ExitCode == nil}.Fields()
	memo[protocol.MemoResults], memo[protocol.MemoMachine] = l.env.Results, l.env.MachineQueue
	memo[protocol.MemoLink], memo[protocol.MemoLogs] = l.resolved.Link, l.resolved.LogsLink
	memo[protocol.MemoNamespace] = workflow.GetInfo(ctx).Namespace
	if r.ExitCode != nil {
		memo[protocol.MemoReport] = l.resolved.ReportLink
	}
	if r.ExitCode != nil && r.Status != result.Passed {
		memo[protocol.MemoRetry] = "longhaul retry " + shell.Word(r.ID)
	}
	upsertMemo(ctx, memo)
	l.index(ctx)
	workflow.SetCurrentDetails(ctx, detailsOf(r, l.progress, workflow.Now(ctx)))
}

func upsertMemo(ctx workflow.Context, memo map[string]any) {
	if err := workflow.UpsertMemo(ctx, memo); err != nil {
		workflow.GetLogger(ctx).Error("The memo was not written.", "error", err)
	}
}
