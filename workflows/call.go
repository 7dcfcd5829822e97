package workflows

import (
	"cmp"
	"errors"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

const (
	// heartbeatTimeout is how soon the work of a dead worker is tried again.
	heartbeatTimeout = 5 * time.Second
	// lastChance is the wait for a machine that has used up its patience.
	lastChance = 30 * time.Second
)

// activityOpts bound one activity.
type activityOpts struct {
	// queue is a machine's, or empty for any worker.
	queue string
	// attempt bounds one try. Zero leaves the end to a cancel, at a step's or the
	// test's timeout.
	attempt time.Duration
	// silence replaces heartbeatTimeout, if it is longer.
	silence time.Duration
	// impatient waits only for lastChance.
	impatient bool
	// patience is how long the queue may go unpolled otherwise. call takes it from the context.
	patience time.Duration
}

type patienceKey struct{}

// withPatience has the calls under a context wait for the machine as the run's worker was set to.
func withPatience(ctx workflow.Context, env step.Env) workflow.Context {
	return workflow.WithValue(ctx, patienceKey{}, protocol.PatienceOf(env))
}

// interrupted is the cancel of an activity. A worker had been at it from `since`,
// which is zero if none was.
type interrupted struct {
	error
	since time.Time
}

func (i interrupted) Unwrap() error { return i.error }

// call runs an activity until it has an outcome. It is tried again for as long
// as workers die under it; an error of its own comes with a verdict and is final.
func call[In, Out any](ctx workflow.Context, a protocol.Activity[In, Out], in In, l activityOpts) (out Out, err error) {
	l.patience, _ = ctx.Value(patienceKey{}).(time.Duration)
	options := l.options()
	options.Summary = summaryOf(a.Name, in)
	for overran := false; ; {
		err = workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, options), a.Name, in).Get(ctx, &out)
		timeout, timedOut := errors.AsType[*temporal.TimeoutError](err)
		cancelled, isCancel := errors.AsType[*temporal.CanceledError](err)
		failure, failed := errors.AsType[*temporal.ApplicationError](err)
		switch {
		case ctx.Err() != nil && (timedOut || isCancel || failed && failure.Type() == protocol.WorkerKilled):
			cut := interrupted{error: ctx.Err()}
			if isCancel && cancelled.HasDetails() {
				_ = cancelled.Details(&cut.since) // Without it, no worker counts as there.
			}
			return out, cut
		case !timedOut:
			return out, err
		case timeout.TimeoutType() != enumspb.TIMEOUT_TYPE_SCHEDULE_TO_START:
			// Once, the time may have passed while Temporal itself was away.
			if overran {
				return out, verdict.Newf(result.ExitInfraTimeout, "the activity %s timed out", a.Name)
			}
			overran = true
		case l.impatient:
			return out, verdict.MachineGone.New("no worker polls the machine's queue " + l.queue)
		default:
			// The machine may have been away together with every workflow worker, as in
			// embedded mode, and be back now.
			if _, err := call(ctx, protocol.Ping, protocol.None{}, activityOpts{queue: l.queue, attempt: time.Minute, impatient: true}); err != nil {
				return out, err
			}
		}
	}
}

func (l activityOpts) options() workflow.ActivityOptions {
	patience := cmp.Or(l.patience, protocol.DefaultPatience)
	options := workflow.ActivityOptions{
		TaskQueue:           l.queue,
		StartToCloseTimeout: 366 * 24 * time.Hour,
		HeartbeatTimeout:    max(l.silence, heartbeatTimeout),
		WaitForCancellation: true,
		RetryPolicy:         &temporal.RetryPolicy{InitialInterval: 250 * time.Millisecond, MaximumInterval: 2 * time.Second},
	}
	if l.attempt > 0 {
		options.StartToCloseTimeout = l.attempt
		// The server never retries past this, so an activity that hangs every time ends too.
		options.ScheduleToCloseTimeout = 3*l.attempt + patience
	}
	if l.impatient {
		options.ScheduleToStartTimeout = min(lastChance, patience)
	} else if l.queue != "" {
		options.ScheduleToStartTimeout = patience
	}
	return options
}

// callStep runs the activity that does a step's work, on the run's machine.
func callStep[C, Out any](ctx workflow.Context, h step.Handle, a protocol.Activity[protocol.Call[C], Out], config C) (Out, error) {
	return call(ctx, a, protocol.Call[C]{Env: h.Env(), StepID: h.ID(), Timeout: h.Timeout(), Config: config}, activityOpts{queue: h.Env().MachineQueue})
}

// stopStep asks a step's process to end. A failure needs no answer here: the
// activity that watches the process meets the same one, and the cleanup follows.
func stopStep(ctx workflow.Context, h step.Handle, a protocol.Activity[protocol.StopInput, protocol.None], grace time.Duration) {
	in := protocol.StopInput{Env: h.Env(), StepID: h.ID(), Grace: grace, At: h.FinishAt()}
	if _, err := call(ctx, a, in, activityOpts{queue: h.Env().MachineQueue, attempt: 2 * time.Minute}); err != nil {
		workflow.GetLogger(ctx).Warn("The step's process could not be told to stop.", "error", err)
	}
}

// stopWhenAsked passes a finish and a cancel on to a step's process, each with its
// grace, until the function that it returns is called.
func stopWhenAsked(ctx workflow.Context, h step.Handle, a protocol.Activity[protocol.StopInput, protocol.None], finish, cancel time.Duration) func() {
	ended := false
	workflow.Go(withoutCancel(ctx), func(noCancel workflow.Context) {
		if workflow.Await(noCancel, h.Finishing) == nil && !ended {
			stopStep(noCancel, h, a, finish)
		}
	})
	release := stopOnCancel(ctx, h, a, cancel)
	return func() {
		ended = true
		release()
	}
}

// stopOnCancel passes on only a cancel.
func stopOnCancel(ctx workflow.Context, h step.Handle, a protocol.Activity[protocol.StopInput, protocol.None], grace time.Duration) func() {
	ended := false
	workflow.Go(withoutCancel(ctx), func(noCancel workflow.Context) {
		ctx.Done().Receive(noCancel, nil)
		if !ended {
			stopStep(noCancel, h, a, grace)
		}
	})
	return func() { ended = true }
}

// withoutCancel gives a context that no cancel reaches.
func withoutCancel(ctx workflow.Context) workflow.Context {
	disconnected, _ := workflow.NewDisconnectedContext(ctx)
	return disconnected
}
