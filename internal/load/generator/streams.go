package generator

import (
	"math"
	"time"

	"github.com/longhaul-tests/longhaul/internal/load/reply"
	"github.com/longhaul-tests/longhaul/step"
)

// Neither of these is a failure: the generator has left a stream that was delivering.
const (
	causeAbandoned = "abandoned"
	// causeCut is for one that outlasts the load. It does fail if it is far older than any that has ended.
	causeCut = "cut"
)

// order is what sets one request apart from the others.
type order struct {
	wire    []byte
	abandon bool
}

// nextOrder takes the bodies in turn, and spreads the disconnects evenly without falling into step with those.
func (t *target) nextOrder() order {
	if len(t.wires) == 1 && t.disconnect == 0 {
		return order{wire: t.wires[0]}
	}
	n := t.orders.Add(1) - 1
	_, fraction := math.Modf(float64(n+1) * math.Phi)
	return order{t.wires[n%uint64(len(t.wires))], fraction < t.disconnect}
}

// goOn takes a stream that has just delivered. It gives when that times out, or else why it is left now.
func (l *load) goOn(o order, now, windowEnd time.Duration) (deadline time.Duration, leave string) {
	deadline = now + l.config.RequestTimeout.Std()
	switch {
	case o.abandon:
		return 0, causeAbandoned
	case now <= windowEnd:
		return deadline, ""
	case now-windowEnd >= l.drain:
		return 0, causeCut
	default:
		return min(deadline, windowEnd+l.drain), ""
	}
}

// timedOut gives the outcome of a try whose deadline has passed.
func (l *load) timedOut(r *reply.Reader, now time.Duration) outcome {
	switch stream := r.Figures(); {
	case stream.Tokens == 0:
		return noReplyInTime
	case now-stream.Last < l.config.RequestTimeout.Std():
		return outcome{cause: causeCut, stream: stream}
	default:
		return outcome{cause: causeTimeout, detail: "the stream stalled for the request_timeout", stream: stream}
	}
}

// progress ends an outage as a good reply does, unless the latest requests have all failed: those may have delivered too.
func (r *recorder) progress() {
	if r.trailing.count < 2 {
		r.endWait()
	}
}

// countDelivery takes events that came together, after one at `previous`.
func (r *recorder) countDelivery(now, previous time.Duration, events int32) {
	r.progress()
	if r.probe {
		return
	}
	r.open.Tokens += int64(events)
	if previous >= r.thawedAt {
		r.open.Gaps = r.open.Gaps.With(now - previous)
	}
	for range events - 1 {
		r.open.Gaps = r.open.Gaps.With(0)
	}
}

// countStream takes a request that has ended, and says whether it was a stream that the generator left.
func (r *recorder) countStream(now, due time.Duration, timed bool, o *outcome) (left bool) {
	const overdue = 3
	s, took := o.stream, now-due
	if r.probe { // The tool beside it has most of the streams.
		return o.cause == causeCut
	}
	r.open.Tokens += int64(s.Undelivered)
	var ttft, tpot time.Duration
	if s.Tokens > 0 && timed {
		ttft = s.First - due
		r.open.TTFT = r.open.TTFT.With(ttft)
	} else if o.cause == causeTimeout && r.streams && timed {
		r.open.TTFT = r.open.TTFT.With(took) // Else the slowest would be missing from the percentiles.
	}
	// What is known of a stream that stalled or was cut is a lower bound. Without it, the slowest would be missing.
	if s.Tokens > 0 && timed && (o.cause == causeTimeout || o.cause == causeCut) && now > s.Last {
		r.open.Gaps = r.open.Gaps.With(now - s.Last)
	}
	if s.Tokens > 1 && timed && (o.cause == "" || o.cause == causeCut) {
		tpot = (s.Last - s.First) / time.Duration(s.Tokens-1)
		r.open.TPOT = r.open.TPOT.With(tpot)
	}
	switch {
	case o.cause == causeCut && r.longestGood > 0 && took > overdue*r.longestGood+r.drain && timed:
		o.cause, o.detail = reply.CauseStream, "the stream went on for more than three times as long as any that ended"
	case o.cause == causeCut || o.cause == causeAbandoned:
		if r.open.Disconnects++; o.cause == causeCut && timed {
			r.open.Latency = r.open.Latency.With(took)
		}
		r.progress()
		return true
	case o.cause == "":
		r.longestGood = max(r.longestGood, took)
		beyond := func(value time.Duration, limit step.Duration) bool { return limit > 0 && value > limit.Std() }
		if beyond(ttft, r.slo.TTFT) || beyond(tpot, r.slo.TPOT) || timed && beyond(took, r.slo.Latency) {
			r.open.BeyondSLO++
		} else {
			r.open.WithinSLO++
		}
	}
	return false
}
