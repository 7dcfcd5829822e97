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
func (r Run) Await(ctx context.Context, p proc.Process, log logship.Shipper, look func()) (state proc.State, err error) {
	began := time.Now()
	shipAt := began.Add(2 * time.Second)
	policy := poll.Policy{Every: 10 * time.Millisecond, UpTo: 500 * time.Millisecond}
	err = policy.Until(ctx, func(ctx context.Context) (bool, error) {
		state, err = p.State()
		switch {
		case err != nil:
			return false, err
		case state.Phase == proc.NotStarted:
			return false, proc.ErrClosed
		case state.Phase != proc.Running:
			return true, log.Ship(ctx)
		}
		if look != nil {
			look()
		}
		if time.Now().After(shipAt) {
			if err := log.Ship(ctx); err != nil {
				activity.GetLogger(ctx).Warn("The log will be saved later.", "error", err)
			}
			// The pause grows, so that a long process makes few chunks.
			shipAt = time.Now().Add(min(2*time.Second+time.Since(began)/20, 30*time.Second))
		}
		return false, nil
	})
	return state, err
}
