package poll

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestWhenAPolicyEndsAWait(t *testing.T) {
	away, refused := errors.New("away"), errors.New("refused")
	tolerant := Policy{
		Every: time.Second, Tolerate: 30 * time.Minute,
		Permanent: func(err error) bool { return errors.Is(err, refused) },
		GiveUp:    func(last error) error { return fmt.Errorf("gave up: %w", last) },
	}
	bounded := tolerant
	bounded.Within = 90500 * time.Millisecond
	type look func(ctx context.Context, at time.Duration) (bool, error)
	failing := func(err error) look { return func(context.Context, time.Duration) (bool, error) { return true, err } }
	for name, c := range map[string]struct {
		policy Policy
		look   look
		after  time.Duration
		err    string
	}{
		"no tolerance":      {Policy{}, failing(away), 0, "away"},
		"a permanent error": {tolerant, failing(refused), 0, "refused"},
		"a long outage":     {tolerant, failing(away), 30 * time.Minute, "gave up: away"},
		"outages with an answer between them": {tolerant, func(_ context.Context, at time.Duration) (bool, error) {
			if at%(29*time.Minute) != 0 {
				return false, away
			}
			return at > time.Hour, nil
		}, 87 * time.Minute, "<nil>"},
		"never done": {bounded, func(context.Context, time.Duration) (bool, error) { return false, nil }, bounded.Within, "gave up: it took too long"},
		"a call that the limit cuts short": {bounded, func(ctx context.Context, at time.Duration) (bool, error) {
			if at < time.Minute {
				return false, away
			}
			<-ctx.Done()
			return false, ctx.Err()
		}, bounded.Within, "gave up: away"},
		"the caller's deadline": {
			Policy{Every: time.Minute, Tolerate: Forever, GiveUp: tolerant.GiveUp}, failing(away), 24 * time.Hour, "context deadline exceeded",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), 24*time.Hour)
				defer cancel()
				began := time.Now()
				err := c.policy.Until(ctx, func(ctx context.Context) (bool, error) { return c.look(ctx, time.Since(began)) })
				assert.Equal(t, c.err, fmt.Sprint(err))
				assert.Equal(t, c.after, time.Since(began))
			})
		})
	}
}

func TestThePauseGrowsToItsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls []time.Time
		assert.NoError(t, Policy{Every: 10 * time.Millisecond, UpTo: time.Second}.Until(t.Context(), func(context.Context) (bool, error) {
			calls = append(calls, time.Now())
			return len(calls) == 200, nil
		}))
		assert.Equal(t, 10*time.Millisecond, calls[1].Sub(calls[0]))
		assert.Equal(t, time.Second, calls[199].Sub(calls[198]))
	})
}
