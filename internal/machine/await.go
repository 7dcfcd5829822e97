package machine

import (
	"context"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/machine/proc"
	"github.com/longhaul-tests/longhaul/internal/store/logship"
)

// Await watches a process until it has ended, and ships its log meanwhile and at
// the end. It calls look, if given, each time that it finds the process running.
func (r Run) Await(ctx context.Context, p proc.Process, log logship.Shipper, look func()) (proc.State, error) {
	began := time.Now()
	shipAt := began.Add(2 * time.Second)
	for {
		state, err := p.State()
		switch {
		case err != nil:
			return state, err
		case state.Phase == proc.NotStarted:
			return state, proc.ErrClosed
		case state.Phase != proc.Running:
			return state, log.Ship(ctx)
		}
		if look != nil {
			look()
		}
		// Both pauses grow with the wait: a short process is seen to end at once, and
		// a long one costs little and makes few chunks.
		waited := time.Since(began)
		if time.Now().After(shipAt) {
			if err := log.Ship(ctx); err != nil {
				activity.GetLogger(ctx).Warn("The log will be saved later.", "error", err)
			}
			shipAt = time.Now().Add(min(2*time.Second+waited/20, 30*time.Second))
		}
		if !poll.Sleep(ctx, min(10*time.Millisecond+waited/20, 500*time.Millisecond)) {
			return state, ctx.Err()
		}
	}
}
