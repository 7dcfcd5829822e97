package generator

import (
	"cmp"
	"time"

	"github.com/longhaul-tests/longhaul/step"
)

// refusedPause keeps a closed loop from spinning on a dead address.
const refusedPause = 10 * time.Millisecond

// dueAt is when the n-th request, from 0, is due at a steady rate.
func dueAt(n int64, rate float64) time.Duration {
	return time.Duration(float64(n) / rate * float64(time.Second))
}

// firstDue is the number of the first request that is due at or after a time.
func firstDue(at time.Duration, rate float64) int64 {
	n := int64(at.Seconds() * rate)
	if dueAt(n, rate) < at {
		n++
	}
	return n
}

// turns are the times at which the senders of a closed loop send.
type turns struct {
	senders int
	pace    time.Duration
}

func turnsOf(config step.Load) turns {
	t := turns{senders: cmp.Or(config.Users, config.Connections)}
	if config.RatePerUser > 0 {
		t.pace = dueAt(1, config.RatePerUser)
	}
	return t
}

// first spreads paced users over one interval, so they do not send in waves.
func (t turns) first(sender int) time.Duration {
	return t.pace / time.Duration(t.senders) * time.Duration(sender)
}

// after gives the turn that follows one whose request has ended.
func (t turns) after(turn, ended time.Duration, o outcome) time.Duration {
	if o.cause == causeConnection {
		ended += refusedPause
	}
	return max(turn+t.pace, ended)
}

// connectionWait is how long a request of an open loop waits for a connection while the
// generator has no time to read replies, before it is given up as unsent.
func connectionWait(config step.Load) time.Duration {
	return min(FrozenAfter, config.RequestTimeout.Std()/2)
}
