package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// lateAfter is how long after a deadline its timer may be handled before the
// absence of Temporal or of every worker is the likelier cause of the delay.
const lateAfter = 5 * time.Second

// deadline is a timeout as a timer, since Temporal's own would run no cleanup. It
// stands still while the run's machine has no worker.
type deadline struct {
	timeout   step.Duration
	start, at time.Time
	// queued is how long after start a worker took the workflow up.
	queued time.Duration
	passed bool
	// unseen says that Temporal or the worker was away when it passed, so that the
	// product may not be to blame.
	unseen bool
	// lost is set if the machine could not say for how long it had no worker.
	lost error
}

// withDeadline cancels the context that it returns at start + timeout. Zero means never.
func withDeadline(ctx workflow.Context, env step.Env, start time.Time, timeout step.Duration) (workflow.Context, *deadline, workflow.CancelFunc) {
	ctx, cancel := workflow.WithCancel(ctx)
	d := &deadline{timeout: timeout, start: start, at: start.Add(timeout.Std())}
	if timeout == 0 {
		return ctx, d, cancel
	}
	timer := d.timer(ctx)
	workflow.Go(ctx, func(ctx workflow.Context) {
		for ; timer.Get(ctx, nil) == nil; timer = d.timer(ctx) {
			firedAt := workflow.Now(ctx)
			if workflow.GetVersion(ctx, "absence", workflow.DefaultVersion, 1) != 1 {
				d.passed, d.unseen = true, firedAt.Sub(d.at) > time.Minute
			} else if extended := d.extend(ctx, env); ctx.Err() == nil && (!extended || !d.at.After(firedAt)) {
				d.passed, d.unseen = true, firedAt.Sub(d.at) > lateAfter
			}
			if d.passed || ctx.Err() != nil {
				cancel()
				return
			}
		}
	})
	return ctx, d, cancel
}

func (d *deadline) timer(ctx workflow.Context) workflow.Future {
	return workflow.NewTimerWithOptions(ctx, max(d.at.Sub(workflow.Now(ctx)), time.Millisecond),
		workflow.TimerOptions{Summary: "Timeout of " + d.timeout.String()})
}

// extend adds the time without a worker, and says whether there was more. A suite has no machine to ask.
func (d *deadline) extend(ctx workflow.Context, env step.Env) bool {
	var absent time.Duration
	if env.Workspace != "" {
		in := protocol.AbsenceInput{Env: env, Since: d.start.Add(d.queued)}
		absent, d.lost = call(ctx, protocol.Absence, in, activityOpts{queue: env.MachineQueue, attempt: time.Minute})
	}
	before := d.at
	d.at = d.start.Add(d.queued + d.timeout.Std() + absent)
	return d.lost == nil && d.at.After(before)
}

// failure is the error for work that the deadline cut short. Detail, if any,
// says where the work stood.
func (d *deadline) failure(code int, what, detail string) error {
	if d.lost != nil {
		return verdict.Bare(d.lost)
	}
	if d.unseen {
		return verdict.Newf(result.ExitInfraTimeout, "the timeout of %s ran while Temporal or the worker was away", d.timeout)
	}
	if detail != "" {
		detail = ": " + detail
	}
	return verdict.Newf(code, "%s ran past its timeout of %s%s", what, d.timeout, detail)
}
