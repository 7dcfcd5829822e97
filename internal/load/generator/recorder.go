package generator

import (
	"sync"
	"time"

	"github.com/longhaul-tests/longhaul/internal/load/reply"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/step"
)

// FrozenAfter is how long the process may go without running before that time
// counts as unmeasured. The ticker alone wakes it ten times as often.
const FrozenAfter = time.Second

// recorder counts requests into samples that end on whole seconds. It reads no
// clock: every call says what time it is.
type recorder struct {
	mu    sync.Mutex
	probe bool
	// end is the end of the window; now is the latest time seen, and began the first.
	end, now, began time.Duration
	// thawedAt is when the process last ran again after a freeze.
	thawedAt time.Duration
	// blind makes time pass unmeasured.
	blind bool

	// open is the sample being filled, from openedAt.
	open     series.Sample
	openedAt time.Duration
	closed   []series.Sample

	inFlight int
	// waitingSince is when the wait for a good reply began, if waiting is set. A
	// failure does not end the wait, and idle time between good replies is none.
	waiting      bool
	waitingSince time.Duration
	// stalled is how much of this wait is in the samples' totals already.
	stalled time.Duration
	// usual is, for a probe, the moving average of its good replies' latency. Its few
	// replies from a slow service leave gaps that long without any outage.
	usual time.Duration
	// saturatedAt is since when the generator has had no time to spare, or never.
	saturatedAt time.Duration
	trailing    trailing

	// streams, slo and drain are the load's, and longestGood is its slowest good stream.
	streams            bool
	slo                step.SLO
	drain, longestGood time.Duration
	// stages is nil for a load that has none.
	stages shape
}

func newRecorder(from, end time.Duration, probe bool) *recorder {
	return &recorder{probe: probe, end: end, now: from, began: from, openedAt: from, saturatedAt: never}
}

// outcome is how a request ended, after any retries.
type outcome struct {
	// cause is empty for a good reply; detail then says more.
	cause, detail string
	retries       int
	// lag is how long after it was due an open loop got to the request.
	lag    time.Duration
	stream reply.Figures
}

// event is something that happened to a request. For a delivery, due is the time of the one before, and stream.Tokens has its events.
type event struct {
	at, due time.Duration
	kind    eventKind
	outcome
}

type eventKind uint8

const (
	requestStarts eventKind = iota
	streamDelivers
	requestEnds
)

// apply counts events that have happened, and gives windowEnd and saturatedSince.
// The fast path thus takes the lock once for many requests.
func (r *recorder) apply(events []event) (end, saturatedSince time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range events {
		e := &events[i]
		switch r.advance(e.at); e.kind {
		case requestStarts:
			r.countStart()
		case streamDelivers:
			r.countDelivery(e.at, e.due, e.stream.Tokens)
		case requestEnds:
			r.countEnd(e.at, e.due, &e.outcome)
		}
	}
	return r.end, r.saturatedAt
}

// sending counts a request as in flight. It refuses one after the window.
func (r *recorder) sending(now time.Duration) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.advance(now); now >= r.end {
		return false
	}
	r.countStart()
	return true
}

func (r *recorder) countStart() {
	r.inFlight++
	if !r.waiting {
		r.waiting, r.waitingSince = true, r.now
	}
}

// delivered is countDelivery for the portable path. It gives windowEnd.
func (r *recorder) delivered(now, previous time.Duration, events int32) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.advance(now)
	r.countDelivery(now, previous, events)
	return r.end
}

func (r *recorder) endWait() {
	r.noteOutage(r.now)
	r.waiting, r.waitingSince, r.stalled = r.inFlight > 0, r.now, 0
}

// ended counts a request that was due at `due`.
func (r *recorder) ended(now, due time.Duration, o outcome) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.advance(now)
	r.countEnd(now, due, &o)
}

func (r *recorder) countEnd(now, due time.Duration, o *outcome) {
	r.inFlight--
	if o.cause == causeUnsent {
		r.open.Unsent++
		return
	}
	// How long a request took across a freeze of the generator says nothing of the service.
	timed := due >= r.thawedAt
	if !timed && o.cause == causeTimeout {
		return
	}
	if o.lag < series.ShortestLag {
		due += o.lag // No timer wakes on the dot, and that is not the service's doing.
	} else if timed && !r.probe {
		r.open.Lag = r.open.Lag.With(o.lag)
	}
	if (o.stream.Tokens > 0 || r.streams || r.slo.Latency > 0) && r.countStream(now, due, timed, o) {
		return
	}
	r.open.Requests++
	r.open.Retries += int64(o.retries)
	if o.retries > 0 || o.cause != "" {
		r.open.FirstTryFailures++
	}
	// A refused connection is quick, and would flatter the percentiles.
	if timed && o.cause != causeConnection {
		r.open.Latency = r.open.Latency.With(now - due)
	}
	if o.cause != "" {
		r.open.Failures++
		r.open.CountErrors(o.cause, 1)
		if r.open.Examples == nil {
			r.open.Examples = map[string]string{}
		}
		r.open.LastError, r.open.Examples[o.cause] = o.detail, o.detail
		r.trailing.failed(due)
		return
	}
	r.trailing.succeeded(due)
	r.endWait()
	if r.probe && timed {
		r.usual += (now - due - r.usual) / 10
	}
}

// add puts a tool's report in line with the samples.
func (r *recorder) add(now time.Duration, s series.Sample) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.advance(now)
	r.closed = append(r.closed, s)
}

func (r *recorder) setBlind(now time.Duration, blind bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.advance(now)
	r.blind = blind
}

// closeWindow ends the window now or, if the request came before this generator
// began, back then.
func (r *recorder) closeWindow(now, askedAt time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.advance(now); r.now >= r.end {
		return
	}
	if askedAt <= r.began {
		r.end = max(askedAt, 0)
		return
	}
	r.end = r.now
	r.cut(r.now)
}

func (r *recorder) windowEnd() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.end
}

// take hands over the samples that are complete and, with last, the open one.
func (r *recorder) take(now time.Duration, last bool) []series.Sample {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.advance(now); last {
		r.cut(r.now)
	}
	closed := r.closed
	r.closed = nil
	return closed
}

// advance closes the samples that end by now. If the process was not running
// since the last call, it leaves a gap instead, and spares the service the blame.
func (r *recorder) advance(now time.Duration) {
	if now <= r.now {
		return // Another goroutine read the clock later and got the lock first.
	}
	if gap := now - r.now; gap > FrozenAfter || r.blind {
		r.cut(r.now)
		r.openedAt, r.now = now, now
		if r.waitingSince += gap; gap > FrozenAfter {
			r.thawedAt = now
		}
		return
	}
	for {
		next := r.openedAt.Truncate(time.Second) + time.Second
		if r.openedAt < r.end {
			next = min(next, r.end)
		}
		if next > now {
			break
		}
		r.cut(next)
	}
	r.now = now
}

func (r *recorder) cut(at time.Duration) {
	r.noteOutage(at)
	s := r.open
	s.Kind, s.Probe = series.Second, r.probe
	s.From, s.To = r.openedAt.Milliseconds(), at.Milliseconds()
	s.TrailingFailures, s.FailingSinceMS = r.trailing.count, r.trailing.first.Milliseconds()
	if r.waiting {
		s.WaitingMS = (at - r.waitingSince).Milliseconds()
	}
	s.Drain = r.openedAt >= r.end
	s.Final = at == r.end && !s.Drain
	if s.To > s.From || s.Requests > 0 || s.Unsent > 0 || s.Tokens != 0 || s.Disconnects > 0 {
		r.closed = append(r.closed, s)
	}
	r.open, r.openedAt = series.Sample{}, at
	if r.stages != nil && r.inFlight == 0 && r.stages.reaches(0, at) > at {
		r.waiting, r.stalled = false, 0 // A pause after a failure is no outage.
	}
}

func (r *recorder) noteOutage(at time.Duration) {
	if !r.waiting {
		return
	}
	wait := at - r.waitingSince
	r.open.OutageMS = max(r.open.OutageMS, wait.Milliseconds())
	if wait > max(series.ShortestOutage, r.usual) {
		r.open.OutageTotalMS += wait.Milliseconds() - r.stalled.Milliseconds()
		r.stalled = wait
	}
}
