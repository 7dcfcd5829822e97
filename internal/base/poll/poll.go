// Package poll waits on conditions that give no event.
package poll

import (
	"context"
	"time"
)

// Until calls done at once and then after each pause, until it says yes or
// fails, or ctx ends.
func Until(ctx context.Context, pause time.Duration, done func() (bool, error)) error {
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if !Sleep(ctx, pause) {
			return ctx.Err()
		}
	}
}

// Sleep says whether the whole time passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
		return false
	case <-timer.C:
		return ctx.Err() == nil
	}
}
