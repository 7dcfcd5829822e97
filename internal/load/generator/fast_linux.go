package generator

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// batch bounds the replies, and the timers, that a reactor takes before it turns to the others.
	batch = 128
	// An open loop that is not told its threads takes one for each ratePerThread, as
	// long as that leaves it connectionsPerThread. Threads do not share connections.
	ratePerThread, connectionsPerThread = 1000, 16
)

// cores is what the machine or container allows, before a load changes GOMAXPROCS.
var cores = runtime.GOMAXPROCS(0)

// fastSender gives the fast path, or nil where that does not apply. It has a reactor
// for each thread, and a request on an open connection costs it one write and one
// read, with no allocation and no goroutine switch.
func (l *load) fastSender(t *target) func(context.Context) error {
	if l.portable || t.tls != nil {
		return nil
	}
	reactors := make([]*reactor, l.fastThreads())
	for i := range reactors {
		reactors[i] = &reactor{load: l, target: t, turns: turnsOf(l.config), index: i, count: len(reactors)}
	}
	// A busy reactor keeps its processor, so the rest of the program needs one more.
	runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), len(reactors)+1))
	l.gauge = newGauge(len(reactors), func() (sum time.Duration) {
		for _, r := range reactors {
			sum += time.Duration(r.worked.Load())
		}
		return sum
	})
	return func(ctx context.Context) error {
		ended := make(chan error, len(reactors))
		for _, r := range reactors {
			go func() { ended <- r.run(ctx) }()
		}
		for range reactors {
			if err := <-ended; err != nil {
				return err
			}
		}
		return nil
	}
}

func (l *load) fastThreads() int {
	threads, connections := l.config.Threads, l.mostConnections()
	switch {
	case threads > 0:
	case l.config.Rate > 0:
		threads = min(cores, 1+int(l.config.Rate/ratePerThread), 1+connections/connectionsPerThread)
	default:
		threads = cores
	}
	return min(threads, connections)
}

// reactor sends its share of a load from one goroutine.
type reactor struct {
	*load
	*target
	turns turns
	// It is the index-th of count reactors.
	index, count int

	poller *poller
	routes routes
	links  []*link
	alarms alarms
	buffer []byte
	open   openPlan

	// now is the latest reading of the clock. End and saturatedSince are the recorder's, as of the last report.
	now, end, saturatedSince time.Duration
	events                   []event
	inFlight                 int
	// err ends the reactor.
	err error
	// worked is the time, so far, not spent waiting for something to do.
	worked atomic.Int64
}

// share is this reactor's part of so many connections.
func (r *reactor) share(connections int) int { return (connections - r.index + r.count - 1) / r.count }

func (r *reactor) run(ctx context.Context) (err error) {
	if r.poller, err = newPoller(); err != nil {
		return err
	}
	defer r.poller.close()
	defer context.AfterFunc(ctx, r.poller.wake)()
	defer func() {
		for _, k := range r.links {
			k.close()
		}
	}()
	r.buffer, r.routes, r.now = make([]byte, 64<<10), routesTo(r.address), r.clock.now()
	if r.config.Rate > 0 {
		r.beginOpenLoop()
	} else {
		for i := range r.share(r.turns.senders) {
			k := r.newLink()
			k.turn = r.turns.first(r.index+i*r.count, r.now)
			r.setAlarm(k, k.turn)
		}
	}

	for woke, stopped := r.now, false; r.err == nil; {
		// This comes before the report, which then has the end of a window that was closed early.
		stopped = stopped || ctx.Err() != nil
		end, saturatedSince := r.rec.apply(r.events)
		r.events, r.end, r.saturatedSince = r.events[:0], end, saturatedSince
		if r.now = r.clock.now(); stopped {
			r.end = min(r.end, r.now)
		}
		if stopped && r.inFlight == 0 && r.nextDue() == never {
			break
		}
		r.worked.Add(int64(r.now - woke))
		woke = r.now
		until := min(r.alarms.next(), r.nextOpenTurn())
		ready, err := r.poller.wait(r.now, until)
		if err != nil {
			return err
		}
		// A wait that could not have slept is work.
		if r.now = r.clock.now(); until > woke && len(ready) < batch {
			woke = r.now
		}
		for _, e := range ready {
			if e.Fd >= 0 {
				r.onReady(r.links[e.Fd], e.Events)
			}
		}
		r.takeLookUp()
		r.ringAlarms()
		if r.config.Rate > 0 {
			r.followPlan()
		}
	}
	return r.err
}

func (r *reactor) newLink() *link {
	k := &link{fd: -1, id: int32(len(r.links)), alarm: never, place: -1, reader: r.rules.NewReader()}
	r.links = append(r.links, k)
	return k
}

// takeTurn sends the next request of a closed loop.
func (r *reactor) takeTurn(k *link) {
	if r.now < r.end {
		r.started(r.now)
		r.begin(k, r.now, r.now)
	}
}

func (r *reactor) started(at time.Duration) {
	r.inFlight++
	r.events = append(r.events, event{at: at, kind: requestStarts})
}

func (r *reactor) ended(due time.Duration, o outcome) {
	r.inFlight--
	r.events = append(r.events, event{at: r.now, due: due, kind: requestEnds, outcome: o})
}

// begin sends a request that the reactor got to at `began`.
func (r *reactor) begin(k *link, due, began time.Duration) {
	k.due, k.lag, k.retries, k.order = due, began-due, 0, r.nextOrder()
	r.try(k, began)
}

// tried takes the outcome of a try, and gives the link its next task. Only a good
// reply is followed by a request at once, so failures cannot recurse.
func (r *reactor) tried(k *link, o outcome) {
	k.state, k.alarm = resting, never
	switch {
	case o.cause == causeGenerator:
		r.err = ranOut(o)
		return
	case k.retries < r.config.Retries && retryable(o.cause, r.config.RetryOn):
		k.state = backingOff
		r.setAlarm(k, r.now+r.config.RetryBackoff.Std())
		return
	}
	o.retries, o.lag = k.retries, k.lag
	if r.ended(k.due, o); r.config.Rate > 0 {
		r.open.idle = append(r.open.idle, k)
	} else if k.turn = r.turns.after(r.index+int(k.id)*r.count, k.turn, r.now, o.cause); k.turn <= r.now && o.cause == "" {
		r.takeTurn(k)
	} else {
		r.setAlarm(k, k.turn)
	}
}
