package report

import (
	"math"
	"time"

	"github.com/longhaul-tests/longhaul/internal/metrics/series"
)

// shortestGap leaves out the slack between two samples, which is no lost generator.
const shortestGap = 50 * time.Millisecond

// shortestDrain is the time after the window that gets a place of its own in a plot.
// The replies of a shorter one join the second before.
const shortestDrain = 500 * time.Millisecond

// span is a stretch of a plot, in seconds from its origin.
type span struct{ from, to float64 }

func (s span) length() float64          { return s.to - s.from }
func (s span) overlaps(other span) bool { return s.from < other.to && other.from < s.to }

// second is what a load saw in one second, over all its nodes.
type second struct {
	good, failed, retries, tokens float32
	// countedMS is how much of it the count of good replies covers.
	countedMS uint16
	outageMS  uint32
}

// trace is the series of a load. Counts are kept for each second, so that no outage is
// averaged away, and latencies for each column of the plot.
type trace struct {
	start   time.Time
	seconds []second
	// latency has the histograms of each `width` seconds from the second `first` on.
	latency      []histograms
	first, width int
	// hurried says that the later latencies were left out for lack of time.
	hurried bool
	// longest is how far the samples can reach. One beyond it is damaged, and ignored.
	longest time.Duration

	gaps      []span
	probed    bool
	lastError string
	// senders holds each node of a load from several; any other has only the sender "".
	senders map[string]*sender
	fleet   bool
}

// sender says how far a generator's samples reach, and how far its tool has confirmed a probe's.
type sender struct {
	reachedMS, confirmedMS, drainedMS int64
	probed                            bool
}

func newTrace(longest time.Duration, first, width int) *trace {
	return &trace{longest: longest, first: first, width: width, senders: map[string]*sender{}}
}

func (t *trace) add(s sample) {
	if s.From < 0 || s.To > t.longest.Milliseconds() || s.From > t.longest.Milliseconds() {
		return
	}
	if t.fleet = t.fleet || s.Kind == series.Nodes; !t.fleet {
		s.Source = ""
	}
	if t.senders[s.Source] == nil {
		t.senders[s.Source] = &sender{}
	}
	from := t.senders[s.Source]
	if s.LastError != "" {
		t.lastError = s.LastError
	}
	switch s.Kind {
	case series.Begin:
		t.start = s.Start
		if from.probed {
			from.reachedMS = from.confirmedMS // The tool died with its report.
		}
	case series.Second:
		switch {
		case !s.Drain:
			t.reach(from, s.From, s.To)
		case s.To-s.From < shortestDrain.Milliseconds():
			s.From = max(from.reachedMS, from.drainedMS, 1) - 1
			s.To = s.From
		default:
			from.drainedMS = s.To
		}
		from.probed, t.probed = s.Probe, t.probed || s.Probe
		t.addSecond(s)
	case series.Slice:
		from.confirmedMS = s.To
		t.addSlice(s)
	case series.End:
		t.reach(from, s.To, s.To)
	}
}

func (t *trace) reach(s *sender, fromMS, toMS int64) {
	if fromMS-s.reachedMS >= shortestGap.Milliseconds() {
		t.gaps = append(t.gaps, span{float64(s.reachedMS) / 1000, float64(fromMS) / 1000})
		t.at(fromMS - 1)
	}
	s.reachedMS = max(s.reachedMS, toMS)
}

// reachedMS is how far the generators sent.
func (t *trace) reachedMS() (ms int64) {
	for _, s := range t.senders {
		ms = max(ms, s.reachedMS)
	}
	return ms
}

func (t *trace) at(ms int64) *second {
	i := int(ms / 1000)
	if missing := i + 1 - len(t.seconds); missing > 0 {
		t.seconds = append(t.seconds, make([]second, missing)...)
	}
	return &t.seconds[i]
}

// count adds the replies of a part of a second. The parts of several nodes lie side by side.
func (t *trace) count(into *second, good float64, ms int64) {
	into.good += float32(good)
	if !t.fleet {
		ms += int64(into.countedMS)
	}
	into.countedMS = max(into.countedMS, uint16(min(max(ms, 0), 1000)))
}

func (t *trace) addSecond(s sample) {
	into := t.at(s.From)
	into.failed += float32(s.Failures)
	into.retries += float32(s.Retries)
	into.tokens += float32(s.Tokens)
	if s.Probe { // Its replies are part of the throughput, which is known only with the tool's.
		into.good += float32(s.Requests - s.Failures)
	} else if !s.Drain || s.To > s.From {
		t.count(into, float64(s.Requests-s.Failures), s.To-s.From)
	}
	// A probe's few replies from a slow service are far apart without any outage.
	if !s.Drain && s.OutageMS >= series.ShortestOutage.Milliseconds() && (!s.Probe || s.OutageTotalMS > 0) {
		into.outageMS = max(into.outageMS, uint32(min(s.OutageMS, math.MaxUint32)))
	}
	if offset := int(s.From/1000) - t.first; offset >= 0 {
		t.addLatency(offset/t.width, s.histograms)
	}
}

// addSlice spreads a report of hey or wrk evenly over its time.
func (t *trace) addSlice(s sample) {
	for from := s.From; from < s.To; {
		to := min(from/1000*1000+1000, s.To)
		into, share := t.at(from), float64(to-from)/float64(s.To-s.From)
		into.failed += float32(share * float64(s.Failures))
		t.count(into, share*float64(s.Requests-s.Failures), to-from)
		from = to
	}
}

// outage is a time with requests waiting and no good reply. Waits that touch are one outage.
type outage struct {
	span
	longestS float64
}

func (t *trace) outages() []outage {
	var all []outage
	for i, s := range t.seconds {
		if s.outageMS == 0 {
			continue
		}
		wait, end := float64(s.outageMS)/1000, float64(i+1)
		if len(all) == 0 || all[len(all)-1].to < end-wait {
			all = append(all, outage{span{max(end-wait, 0), end}, wait})
			continue
		}
		last := &all[len(all)-1]
		if end-wait <= last.from+1 { // The same wait, which may have ended within this second.
			end = min(end, last.from+wait)
		}
		last.to, last.longestS = max(last.to, end), max(last.longestS, wait)
	}
	return all
}

// column is one point of a plot. A figure that was not measured is NaN.
type column struct {
	span
	// mean, worst and best are good replies a second: over the column, and in single seconds.
	mean, worst, best      float64
	failed, retries        float64
	p50, p90, p99, slowest float64
	// tokens is a rate.
	tokens, ttftP50, ttftP99, tpotP99, longestGap float64
}

// columns gives those up to the second `end`.
func (t *trace) columns(end int) []column {
	var all []column
	end, none := min(end, len(t.seconds)), math.NaN()
	for from := t.first; from < end; from += t.width {
		to := min(from+t.width, end)
		c := column{span: span{float64(from), float64(to)}, mean: none, worst: none, best: none, tokens: none}
		var good, tokens, counted float64
		for _, s := range t.seconds[from:to] {
			c.failed, c.retries = c.failed+float64(s.failed), c.retries+float64(s.retries)
			if s.countedMS < 500 {
				continue // The rate of a stub of a second is noise.
			}
			rate := float64(s.good) * 1000 / float64(s.countedMS)
			if counted == 0 {
				c.worst, c.best = rate, rate
			}
			good, counted = good+float64(s.good), counted+float64(s.countedMS)/1000
			tokens += float64(s.tokens)
			c.tokens = tokens / counted
			c.mean, c.worst, c.best = good/counted, min(c.worst, rate), max(c.best, rate)
		}
		var h histograms
		if i := len(all); i < len(t.latency) {
			h = t.latency[i]
		}
		c.p50, c.p90, c.p99, c.slowest = h.ms(ofLatency, 50), h.ms(ofLatency, 90), h.ms(ofLatency, 99), h.ms(ofLatency, 100)
		c.ttftP50, c.ttftP99, c.tpotP99, c.longestGap = h.ms(ofTTFT, 50), h.ms(ofTTFT, 99), h.ms(ofTPOT, 99), h.ms(ofGaps, 100)
		all = append(all, c)
	}
	return all
}

// coarsen widens the columns of a series that was longer than its step's times said.
func (t *trace) coarsen(columns int) {
	factor := (len(t.seconds) + t.width*columns - 1) / (t.width * columns)
	if factor <= 1 {
		return
	}
	narrow := t.latency
	t.latency, t.width = nil, t.width*factor
	for i, histogram := range narrow {
		t.addLatency(i/factor, histogram)
	}
}

// addLatency takes the histograms over.
func (t *trace) addLatency(column int, more histograms) {
	for i, histogram := range more {
		if histogram == nil {
			continue
		}
		if missing := column + 1 - len(t.latency); missing > 0 {
			t.latency = append(t.latency, make([]histograms, missing)...)
		}
		if t.latency[column][i] == nil {
			t.latency[column][i] = histogram
		} else {
			t.latency[column][i].Merge(histogram)
		}
	}
}
