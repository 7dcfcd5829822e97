package workflows

import (
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/verdict"
	"github.com/longhaul-tests/longhaul/internal/wire"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// A history ends at 50 MiB or 51,200 events, and each publication adds the record
// to it twice. So a large one is published less often, and at last only with the verdict.
const (
	slowDownAtBytes   = 12 << 20
	publishUpToBytes  = 35 << 20
	publishUpToEvents = 35_000
)

// ledger keeps a run's record, and publishes it in the memo and the store.
type ledger struct {
	record   result.Record
	progress string
	// request is the workflow's input, and resolved has the links.
	request  wire.Request
	resolved wire.Resolved
	env      step.Env
	// previous is the attempt before, in a retry of a suite or a bisect.
	previous *result.Record
	// machineLost spares each remaining activity the whole wait for the machine.
	machineLost bool

	changed, closed bool
	stopPublishing  workflow.CancelFunc
}

func (l *ledger) step(id string) *result.Step {
	if i := slices.IndexFunc(l.record.Steps, func(s result.Step) bool { return s.ID == id }); i >= 0 {
		return &l.record.Steps[i]
	}
	return nil
}

func (l *ledger) setProgress(progress string) { l.progress, l.changed = progress, true }

func (l *ledger) takeOutput(entry *result.Step, out step.Output) {
	if out.Metrics != nil {
		entry.Metrics, entry.Errors, entry.Rounds = out.Metrics, out.Errors, out.Rounds
		entry.Nodes, entry.Note = out.Nodes, out.Note
	}
	if len(out.Faults)+len(out.MissedFaults) > 0 {
		l.record.Faults = append(slices.DeleteFunc(l.record.Faults, func(f result.Fault) bool { return f.Step == entry.ID }), out.Faults...)
		l.record.MissedFaults = append(slices.DeleteFunc(l.record.MissedFaults, func(f result.MissedFault) bool { return f.Step == entry.ID }), out.MissedFaults...)
	}
	l.addEnvironment(out.Environment)
}

func (l *ledger) addEnvironment(environment map[string]string) {
	for _, name := range workflow.DeterministicKeys(environment) {
		l.record.Environment[name] = environment[name]
	}
	l.changed = true
}

func (l *ledger) onMachine() limits {
	return limits{queue: l.env.MachineQueue, attempt: 5 * time.Minute, impatient: l.machineLost}
}

// startPublishing publishes changes beside the work, several at once if they
// come faster than they can be saved.
func (l *ledger) startPublishing(ctx workflow.Context) {
	ctx, l.stopPublishing = workflow.WithCancel(ctx)
	workflow.Go(ctx, func(ctx workflow.Context) {
		for workflow.Await(ctx, func() bool { return l.changed }) == nil && !l.closed {
			info := workflow.GetInfo(ctx)
			if info.GetCurrentHistorySize() > publishUpToBytes || info.GetCurrentHistoryLength() > publishUpToEvents {
				return
			}
			l.changed = false
			l.record.Revision++
			l.writeMemo(ctx)
			if err := l.save(ctx); err != nil && !l.closed {
				workflow.GetLogger(ctx).Warn("The result so far was not saved.", "error", err)
			}
			if info.GetCurrentHistorySize() > slowDownAtBytes {
				_ = workflow.Sleep(ctx, workflow.Now(ctx).Sub(l.record.StartedAt)/4) // The verdict cancels it.
			}
		}
	})
}

func (l *ledger) save(ctx workflow.Context) error {
	_, err := call(ctx, wire.SaveRecord, wire.SaveInput{Env: l.env, Record: l.record}, l.onMachine())
	return err
}

func (l *ledger) writeMemo(ctx workflow.Context) {
	upsertMemo(ctx, map[string]any{
		wire.MemoTest: l.record.Test, wire.MemoStatus: l.record.Status, wire.MemoProgress: l.progress,
		wire.MemoReason: l.record.Reason, wire.MemoResults: l.env.Results, wire.MemoLink: l.resolved.Link, wire.MemoRecord: l.record,
	})
}

func upsertMemo(ctx workflow.Context, memo map[string]any) {
	if err := workflow.UpsertMemo(ctx, memo); err != nil {
		workflow.GetLogger(ctx).Error("The memo was not written.", "error", err)
	}
}

// close gives the run its verdict. The memo shows that only once it is saved,
// because a pass that could not be saved is no pass.
func (l *ledger) close(ctx workflow.Context, cause error) (code int, reason string) {
	l.closed, l.progress = true, "ended"
	for i := range l.record.Steps {
		if l.record.Steps[i].Status == result.Pending {
			l.record.Steps[i].Status = result.Skipped
		}
	}
	conclude := func() {
		l.record.Status, l.record.ExitCode, l.record.Reason = result.StatusOf(code), &code, reason
		l.record.EndedAt = workflow.Now(ctx).UTC()
		l.record.Revision++
	}
	code, reason = verdict.Of(cause)
	conclude()
	l.stopPublishing() // A save that is under way has a lower revision, and cannot replace this one.
	err := l.save(ctx)
	if err != nil {
		_, why := verdict.Of(err)
		if code == result.ExitPassed {
			code, reason = result.ExitStore, "the test passed"
		}
		reason += ", and the result was not saved: " + why
		conclude()
	}
	l.writeMemo(ctx)
	if workflow.GetVersion(ctx, "announce", workflow.DefaultVersion, 1) == 1 {
		if err == nil {
			l.saveReports(ctx)
		}
		l.notify(ctx)
	}
	return code, reason
}

// end closes the record, and gives what its workflow returns. Ctx is the workflow's own.
// A run that does not pass is a failed workflow, with the reason as its message.
func (l *ledger) end(ctx workflow.Context, cause error) (result.Record, error) {
	switch code, reason := l.close(detached(ctx), cause); {
	case code == result.ExitPassed:
		return l.record, nil
	case code == result.ExitCancelled && ctx.Err() != nil:
		return l.record, temporal.NewCanceledError(reason, memberOf(l.record))
	default:
		return l.record, verdict.New(code, reason, memberOf(l.record))
	}
}

// refuse ends a workflow that has made nothing, and has no store to write to. The
// starter's record stays in the memo.
func refuse(ctx workflow.Context, err error) (result.Record, error) {
	code, reason := verdict.Of(err)
	upsertMemo(ctx, map[string]any{wire.MemoStatus: result.StatusOf(code), wire.MemoProgress: "ended", wire.MemoReason: reason, wire.MemoExitCode: code})
	return result.Record{}, verdict.New(code, reason)
}
