package generator

import (
	"cmp"
	"hash/crc64"
	"math"
	"math/rand/v2"
	"os"
	"time"

	"github.com/longhaul-tests/longhaul/step"
)

// refusedPause keeps a closed loop from spinning on a dead address.
const refusedPause = 10 * time.Millisecond

// shape is the level of a load over time: its rate, or the number of its senders.
type shape []leg

// leg goes from one level to another in a straight line. Times are in seconds.
type leg struct {
	from, to, level, slope float64
	// before is the area below all earlier legs, which for a rate is their requests.
	before float64
}

// shapeOf holds the level for ever if there are no stages.
func shapeOf(stages []step.Stage, level float64) (s shape) {
	if len(stages) == 0 {
		return shape{{to: math.Inf(1), level: level}}
	}
	var l leg
	level = 0
	for _, stage := range stages {
		length := stage.Duration.Std().Seconds()
		if l = (leg{from: l.to, to: l.to + length, level: stage.Level(), before: l.area(l.to)}); stage.Ramp {
			l.level, l.slope = level, (stage.Level()-level)/length
		}
		s, level = append(s, l), stage.Level()
	}
	return s
}

func (l leg) area(until float64) float64 {
	passed := until - l.from
	return l.before + passed*(l.level+l.slope*passed/2)
}

func inSeconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

// areaUntil is the number of requests that are expected before a time.
func (s shape) areaUntil(at time.Duration) (area float64) {
	for _, l := range s {
		if at.Seconds() >= l.from {
			area = l.area(min(at.Seconds(), l.to))
		}
	}
	return area
}

// timeOf is the inverse of areaUntil, or never.
func (s shape) timeOf(area float64) time.Duration {
	for i := range s {
		switch l, left := &s[i], area-s[i].before; {
		case !math.IsInf(l.to, 1) && area >= l.area(l.to):
		case l.slope == 0:
			return inSeconds(l.from + left/l.level)
		case left <= 0:
			return inSeconds(l.from)
		default:
			return inSeconds(l.from + 2*left/(l.level+math.Sqrt(max(l.level*l.level+2*l.slope*left, 0))))
		}
	}
	return never
}

// reaches gives the first time from `at` on at which the level is above a number, or never.
func (s shape) reaches(above float64, at time.Duration) time.Duration {
	for _, l := range s {
		from := max(at.Seconds(), l.from)
		switch {
		case from >= l.to:
		case l.level+l.slope*(from-l.from) > above:
			return max(at, inSeconds(l.from))
		case l.slope > 0 && l.from+(above-l.level)/l.slope < l.to:
			return max(at, inSeconds(l.from+(above-l.level)/l.slope))
		}
	}
	return never
}

// arrivals walks through the requests of an open loop. Copies walk the same way.
type arrivals struct {
	shape   shape
	poisson bool
	seed    uint64

	// The n-th request, from 0, is due when the shape's area reaches position.
	n        int64
	position float64
	due      time.Duration
}

func arrivalsOf(config step.Load, rate float64, from time.Duration) arrivals {
	a := arrivals{shape: shapeOf(config.Stages, rate), poisson: config.Arrivals == step.Poisson, seed: uint64(config.Seed)}
	if host, _ := os.Hostname(); config.On == "every_node" { // Else all nodes would send their bursts together.
		a.seed ^= crc64.Checksum([]byte(host), crc64.MakeTable(crc64.ISO))
	}
	a.n = -1
	a.skipTo(from)
	return a
}

// skipTo goes on to the first request that is due at or after a time, and at least to the next. It gives how many it passes.
func (a *arrivals) skipTo(at time.Duration) (passed int64) {
	const rounding = 1e-6
	area := a.shape.areaUntil(at)
	passed = max(int64(math.Ceil(area-rounding))-a.n, 1)
	a.n, a.position = a.n+passed-1, max(area, a.position)
	a.advance()
	return passed
}

func (a *arrivals) advance() {
	if a.n++; a.poisson {
		var random rand.PCG
		random.Seed(a.seed, uint64(a.n)*0x9e3779b97f4a7c15)
		a.position -= math.Log((float64(random.Uint64()>>11) + 1) / (1 << 53))
	} else {
		a.position = float64(a.n)
	}
	a.due = a.shape.timeOf(a.position)
}

// turns are the times at which the senders of a closed loop send.
type turns struct {
	senders int
	pace    time.Duration
	// shape is nil if all send throughout.
	shape shape
}

func turnsOf(config step.Load) turns {
	t := turns{senders: cmp.Or(config.Users, config.Connections)}
	if config.RatePerUser > 0 {
		t.pace = inSeconds(1 / config.RatePerUser)
	}
	if len(config.Stages) > 0 {
		t.shape = shapeOf(config.Stages, 0)
	}
	return t
}

// first spreads paced users over one interval, so they do not send in waves.
func (t turns) first(sender int, now time.Duration) time.Duration {
	if t.shape != nil {
		if now = t.shape.reaches(float64(sender), now); now == never {
			return never
		}
	}
	return now + t.pace/time.Duration(t.senders)*time.Duration(sender)
}

// after gives the turn that follows one whose request has ended.
func (t turns) after(sender int, turn, ended time.Duration, cause string) time.Duration {
	if cause == causeConnection {
		ended += refusedPause
	}
	if turn = max(turn+t.pace, ended); t.shape != nil && t.shape.reaches(float64(sender), turn) > turn {
		return t.first(sender, turn)
	}
	return turn
}

// connectionWait is how long a request of an open loop waits for a connection while the
// generator has no time to read replies, before it is given up as unsent.
func connectionWait(config step.Load) time.Duration {
	return min(FrozenAfter, config.RequestTimeout.Std()/2)
}
