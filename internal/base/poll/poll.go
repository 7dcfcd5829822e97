// Package poll waits on conditions that give no event. It reads no clock but
// that of package time, so testing/synctest can run its longest waits at once.
package poll

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"
)

// Forever is a Policy's Tolerate when only its Within, or the context, ends the wait.
const Forever = time.Duration(math.MaxInt64)

// ErrTimeout ends a wait whose Within has passed with no call failing.
var ErrTimeout = errors.New("it took too long")

// Policy says how often to look, and which failures to sit out.
type Policy struct {
	// Every is the pause between two calls. If UpTo is set, the pause grows towards it by a
	// twentieth of the time waited: a short wait ends at once, and a long one costs little.
	Every, UpTo time.Duration
	// Tolerate is how long calls may fail in a row. With zero, the first error ends the wait.
	Tolerate time.Duration
	// Permanent, if set, picks the errors that are never tolerated. They are returned as they are.
	Permanent func(error) bool
	// Within, if set, bounds the whole wait, and the context of each call.
	Within time.Duration
	// GiveUp, if set, words the error once Tolerate or Within has run out. It gets the
	// error of the last call, or ErrTimeout if that did not fail.
	GiveUp func(last error) error
}

// Until calls done at once and then after each pause, until it says yes with no error.
// If ctx ends first, the error is that of ctx.
func (p Policy) Until(ctx context.Context, done func(context.Context) (bool, error)) error {
	bounded := ctx
	if p.Within > 0 {
		var cancel context.CancelFunc
		bounded, cancel = context.WithTimeout(ctx, p.Within)
		defer cancel()
	}
	var outage Outage
	var last error
	for began := time.Now(); ; {
		ok, err := done(bounded)
		if ok && err == nil || err != nil && p.Permanent != nil && p.Permanent(err) {
			return err
		}
		if bounded.Err() == nil || last == nil {
			last = err // A call that was cut short says less than the one before it.
		}
		failingFor := outage.Note(err)
		pause := min(p.Every+time.Since(began)/20, max(p.Every, p.UpTo))
		if err != nil && failingFor >= p.Tolerate || !Sleep(bounded, pause) {
			break
		}
	}
	last = cmp.Or(last, ErrTimeout)
	if ctx.Err() != nil || p.GiveUp == nil {
		return cmp.Or(ctx.Err(), last)
	}
	return p.GiveUp(last)
}

// Retry repeats a call until it succeeds.
func (p Policy) Retry(ctx context.Context, call func(context.Context) error) error {
	return p.Until(ctx, func(ctx context.Context) (bool, error) { return true, call(ctx) })
}

// Outage times failures in a row, for a loop that cannot be a Policy's.
type Outage struct{ since time.Time }

// Note takes the error of each call, and gives the time since the first of those that
// have failed in a row. After a success that is zero.
func (o *Outage) Note(err error) time.Duration {
	if err == nil {
		o.since = time.Time{}
		return 0
	}
	if o.since.IsZero() {
		o.since = time.Now()
	}
	return time.Since(o.since)
}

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
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return ctx.Err() == nil
	}
}
