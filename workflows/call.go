package workflows

import (
	"errors"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/verdict"
	"github.com/longhaul-tests/longhaul/internal/wire"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

const (
	// heartbeatTimeout is how soon the work of a dead worker is tried again.
	heartbeatTimeout = 5 * time.Second
	// machinePatience is how long a machine's queue may go unpolled.
	machinePatience = 10 * time.Minute
	// lastChance follows machinePatience. The machine may have been away together
	// with every workflow worker, as in embedded mode, and be back now.
	lastChance = 30 * time.Second
)

// limits bound one activity.
type limits struct {
	// queue is a machine's, or empty for any worker.
	queue string
	// attempt bounds one try. Zero leaves the end to a cancel, at a step's or the
	// test's timeout.
	attempt time.Duration
	// impatient skips machinePatience, for a machine that has used it up.
	impatient bool
}

// call runs an activity until it has an outcome. It is tried again for as long
// as workers die under it; an error of its own comes with a verdict and is final.
func call[In, Out any](ctx workflow.Context, a wire.Activity[In, Out], in In, l limits) (Out, error) {
	options := workflow.ActivityOptions{
		TaskQueue:           l.queue,
		StartToCloseTimeout: 366 * 24 * time.Hour,
		HeartbeatTimeout:    heartbeatTimeout,
		WaitForCancellation: true,
		RetryPolicy:         &temporal.RetryPolicy{InitialInterval: 250 * time.Millisecond, MaximumInterval: 2 * time.Second},
	}
	if l.attempt > 0 {
		options.StartToCloseTimeout = l.attempt
		// The server never retries past this, so an activity that hangs every time ends too.
		options.ScheduleToCloseTimeout = 3*l.attempt + machinePatience
	}
	waits := []time.Duration{machinePatience, lastChance}
	if l.impatient {
		waits = waits[1:]
	}
	var out Out
	var timeout *temporal.TimeoutError
	for _, wait := range waits {
		if l.queue != "" {
			options.ScheduleToStartTimeout = wait
		}
		err := workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, options), a.Name, in).Get(ctx, &out)
		if !errors.As(err, &timeout) {
			return out, err
		}
		if ctx.Err() != nil {
			return out, ctx.Err()
		}
	}
	if timeout.TimeoutType() == enumspb.TIMEOUT_TYPE_SCHEDULE_TO_START {
		return out, verdict.Newf(result.ExitLost, "no worker has polled the machine's queue %s for %s", l.queue, step.Duration(machinePatience))
	}
	return out, verdict.Newf(result.ExitInfraTimeout, "the activity %s timed out", a.Name)
}

// callStep runs the activity that does a step's work, on the run's machine.
func callStep[C, Out any](ctx workflow.Context, h step.Handle, a wire.Activity[wire.Call[C], Out], config C) (Out, error) {
	return call(ctx, a, wire.Call[C]{Env: h.Env(), StepID: h.ID(), Config: config}, limits{queue: h.Env().MachineQueue})
}

// stopStep asks a step's process to end. A failure needs no answer here: the
// activity that watches the process meets the same one, and the cleanup follows.
func stopStep(ctx workflow.Context, h step.Handle, a wire.Activity[wire.StopInput, wire.None], grace time.Duration) {
	in := wire.StopInput{Env: h.Env(), StepID: h.ID(), Grace: grace}
	if _, err := call(ctx, a, in, limits{queue: h.Env().MachineQueue, attempt: 2 * time.Minute}); err != nil {
		workflow.GetLogger(ctx).Warn("The step's process could not be told to stop.", "error", err)
	}
}

// detached gives a context that no cancel reaches.
func detached(ctx workflow.Context) workflow.Context {
	disconnected, _ := workflow.NewDisconnectedContext(ctx)
	return disconnected
}
