package machine

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/base/secret"
	"github.com/longhaul-tests/longhaul/internal/protocol"
)

const (
	// HeartbeatEvery is how often an activity with news sends it.
	HeartbeatEvery = time.Second
	// beatsPerTimeout is how many it sends without news. Each is a write to Temporal's
	// database, and only their replies bring a cancel.
	beatsPerTimeout = 5
)

type liveKey struct{}

// beat sends an activity's heartbeats until stop is called. The context is for Show.
func beat(ctx context.Context) (_ context.Context, stop func()) {
	live := new(atomic.Pointer[protocol.Live])
	live.Store(&protocol.Live{})
	beating, stop := context.WithCancel(ctx)
	go func() {
		pace := pacer{quiet: activity.GetInfo(ctx).HeartbeatTimeout / beatsPerTimeout}
		// The first comes early, so that a restarted worker shows its figures soon.
		for pause := HeartbeatEvery / 4; poll.Sleep(beating, pause); pause = HeartbeatEvery {
			if now := live.Load(); pace.due(time.Now(), *now) {
				activity.RecordHeartbeat(ctx, now)
			}
		}
	}()
	return context.WithValue(ctx, liveKey{}, live), stop
}

// pacer leaves out the heartbeats that say nothing new, for as long as `quiet`.
type pacer struct {
	quiet  time.Duration
	sent   protocol.Live
	sentAt time.Time
}

func (p *pacer) due(now time.Time, live protocol.Live) bool {
	if live == p.sent && now.Sub(p.sentAt) < p.quiet {
		return false
	}
	p.sent, p.sentAt = live, now
	return true
}

// ConfirmCurrent fails if Temporal has given up on this try of the activity, as on that of a
// worker which was paused. The context tells the same, but only some heartbeats later.
func ConfirmCurrent(ctx context.Context) error {
	return poll.Until(ctx, HeartbeatEvery, func() (bool, error) {
		err := activity.GetClient(ctx).RecordActivityHeartbeat(ctx, activity.GetInfo(ctx).TaskToken, protocol.Live{})
		if _, givenUp := errors.AsType[*serviceerror.NotFound](err); givenUp {
			return false, err
		}
		return err == nil || temporal.IsCanceledError(err), nil
	})
}

// Show sets what the activity's heartbeats carry from now on.
func Show(ctx context.Context, live protocol.Live) {
	if current, ok := ctx.Value(liveKey{}).(*atomic.Pointer[protocol.Live]); ok {
		live.Message = secret.Mask(live.Message)
		current.Store(&live)
	}
}
