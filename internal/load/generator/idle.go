package generator

import (
	"sync/atomic"
	"time"
)

// alwaysSafe is shorter than any server's idle limit.
const alwaysSafe = 80 * time.Millisecond

// idleLimit learns for how long the server lets a connection lie idle. A request that
// is sent just as the server closes is lost, and cannot be told from one that it dropped.
// So a connection is reused only after an idle time that another has outlasted by a margin.
type idleLimit struct {
	// safe is the longest idle time known to be well within the limit.
	safe atomic.Int64
	// testing allows one extra connection at a time.
	testing atomic.Bool
}

func (l *idleLimit) allows(idle time.Duration) bool {
	return idle < alwaysSafe || idle <= time.Duration(l.safe.Load())
}

// retire takes over a connection that has been idle for longer than is allowed. It is
// left open a little more, to see whether the server would have kept it.
func (l *idleLimit) retire(idle time.Duration, isOpen func() bool, closeIt func()) {
	if !l.testing.CompareAndSwap(false, true) {
		closeIt()
		return
	}
	// The margin covers a round trip and the server's timer. A second one covers the jitter of a steady pace.
	margin := max(idle/20, 100*time.Millisecond)
	time.AfterFunc(2*margin, func() {
		if isOpen() {
			l.safe.Store(int64(idle + margin))
		}
		closeIt()
		l.testing.Store(false)
	})
}

// ignore is for a load that never lets a connection rest, and so is idle only by the generator's own delays.
func (l *idleLimit) ignore() { l.safe.Store(int64(never)) }
