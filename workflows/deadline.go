package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// lateAfter is how long after a deadline its timer may be handled before the
// absence of Temporal or of every worker is the likelier cause of the delay.
const lateAfter = time.Minute

// deadline is a timeout as a timer, since Temporal's own would run no cleanup.
type deadline struct {
	timeout step.Duration
	at      time.Time
	passed  bool
	// unseen says that Temporal or the worker was away when it passed, so that the
	// product may not be to blame.
	unseen bool
}

// withDeadline cancels the context that it returns at start + timeout. Zero means never.
func withDeadline(ctx workflow.Context, start time.Time, timeout step.Duration) (workflow.Context, *deadline, workflow.CancelFunc) {
	ctx, cancel := workflow.WithCancel(ctx)
	d := &deadline{timeout: timeout}
	if timeout == 0 {
		return ctx, d, cancel
	}
	d.at = start.Add(timeout.Std())
	timer := workflow.NewTimerWithOptions(ctx, max(d.at.Sub(workflow.Now(ctx)), time.Millisecond),
		workflow.TimerOptions{Summary: "Timeout of " + timeout.String()})
	workflow.Go(ctx, func(ctx workflow.Context) {
		if timer.Get(ctx, nil) == nil {
			d.passed, d.unseen = true, workflow.Now(ctx).Sub(d.at) > lateAfter
			cancel()
		}
	})
	return ctx, d, cancel
}

// failure is the error for work that the deadline cut short. Detail, if any,
// says where the work stood.
func (d *deadline) failure(code int, what, detail string) error {
	if d.unseen {
		return verdict.Newf(result.ExitInfraTimeout, "the timeout of %s passed while Temporal or the worker was away", d.timeout)
	}
	if detail != "" {
		detail = ": " + detail
	}
	return verdict.Newf(code, "%s ran past its timeout of %s%s", what, d.timeout, detail)
}
