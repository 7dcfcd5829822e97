package generator

import (
	"sync/atomic"
	"time"
)

// clock gives the time since the load began. It is monotonic, plus the time for
// which the machine was suspended: Temporal's timers count that too, and so it
// shows as a gap.
type clock struct {
	origin time.Time
	slept  atomic.Int64
}

func (c *clock) now() time.Duration { return time.Since(c.origin) + time.Duration(c.slept.Load()) }

// at converts to a time that keeps the monotonic reading.
func (c *clock) at(offset time.Duration) time.Time {
	return c.origin.Add(offset - time.Duration(c.slept.Load()))
}

// catchUp follows a leap forward of the wall clock.
func (c *clock) catchUp(wall time.Time) {
	if leap := wall.Sub(c.origin.Round(0)) - c.now(); leap > FrozenAfter {
		c.slept.Add(int64(leap))
	}
}
