package generator

import "time"

const (
	// shortestSleep lets a reactor at a high rate send a few requests each time that it wakes.
	shortestSleep = 50 * time.Microsecond
	// newLinksPerTurn makes a reactor that is behind look for replies before it opens more
	// connections. Each costs several requests' time, and so would put it further behind.
	newLinksPerTurn = 2
)

// openPlan is a reactor's part of an open loop.
type openPlan struct {
	// next is at its next request in the plan of the whole load.
	next arrivals
	// idle links are used last in, first out, so no more connections are opened than the load needs.
	idle []*link
	// queue[first:] are the requests that wait for a link.
	queue []queued
	first int
}

type queued struct{ due, began time.Duration }

func (r *reactor) beginOpenLoop() {
	r.open.next = arrivalsOf(r.config, r.config.Rate, r.rec.began)
	r.passOthers()
}

// passOthers goes on to a request of this reactor's. Requests are dealt out as the
// connections are, so that each reactor has as many as it can carry.
func (r *reactor) passOthers() {
	for r.count > 1 && int(r.open.next.n%int64(r.pool))%r.count != r.index {
		r.open.next.advance()
	}
}

// nextDue is never if the window has no more requests.
func (r *reactor) nextDue() time.Duration {
	if r.config.Rate > 0 && r.open.next.due < r.end {
		return r.open.next.due
	}
	return never
}

func (r *reactor) hasFreeLink() bool { return len(r.open.idle) > 0 || len(r.links) < r.share(r.pool) }

// nextOpenTurn is when followPlan next has something to do.
func (r *reactor) nextOpenTurn() time.Duration {
	at := r.nextDue()
	if at > r.now {
		at = max(at, r.now+shortestSleep)
	}
	if p := &r.open; p.first < len(p.queue) {
		if r.hasFreeLink() {
			return r.now
		}
		at = min(at, p.queue[p.first].began+r.config.RequestTimeout.Std())
	}
	return at
}

// followPlan starts a batch of the requests that wait or are due. While links are
// free, a request that is not started stays in the plan, and its wait is the generator's lag.
func (r *reactor) followPlan() {
	p, mostLinks := &r.open, len(r.links)+newLinksPerTurn
	// A step that sends nothing is cheap, but replies must not wait for a flood of them either.
	for starts, steps := 0, 0; starts < batch && steps < 64*batch && r.err == nil; steps++ {
		free := r.hasFreeLink()
		if p.first < len(p.queue) {
			q := p.queue[p.first]
			if o, over := r.overdue(q); over {
				p.first++
				r.ended(q.due, o)
				continue
			} else if free {
				p.first, starts = p.first+1, starts+1
				r.begin(r.freeLink(), q.due, q.began)
				r.now = r.clock.now()
				continue
			}
		}
		due := r.nextDue()
		if due > r.now {
			break
		}
		if r.now-due > FrozenAfter {
			r.rec.skipped(r.now, due, p.next.skipTo(min(r.now, r.end))*int64(r.share(r.pool))/int64(r.pool))
			r.passOthers()
			continue
		}
		if free && len(p.idle) == 0 && len(r.links) == mostLinks {
			break
		}
		p.next.advance()
		r.passOthers()
		r.started(due)
		p.queue = append(p.queue, queued{due: due, began: r.now})
	}
	if p.first > len(p.queue)/2 {
		p.queue, p.first = p.queue[:copy(p.queue, p.queue[p.first:])], 0
	}
}

// overdue ends a request that has waited too long for a link.
func (r *reactor) overdue(q queued) (o outcome, over bool) {
	switch waited := r.now - q.began; {
	case r.saturatedSince <= q.due && waited >= connectionWait(r.config):
		return outcome{cause: causeUnsent}, true
	case waited >= r.config.RequestTimeout.Std():
		o = noConnectionInTime
		o.lag = q.began - q.due
		return o, true
	default:
		return o, false
	}
}

func (r *reactor) freeLink() *link {
	last := len(r.open.idle) - 1
	if last < 0 {
		return r.newLink()
	}
	k := r.open.idle[last]
	r.open.idle = r.open.idle[:last]
	return k
}
