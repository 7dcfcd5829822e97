package report

import (
	"math"

	hdr "github.com/HdrHistogram/hdrhistogram-go"
)

// column is one point of a plot. A figure that was not measured is NaN.
type column struct {
	span
	// mean, worst and best are good replies a second: over the column, and in single seconds.
	mean, worst, best      float64
	failed, retries        float64
	p50, p90, p99, slowest float64
}

// columns gives those up to the second `end`.
func (t *trace) columns(end int) []column {
	var all []column
	end, none := min(end, len(t.seconds)), math.NaN()
	for from := t.first; from < end; from += t.width {
		to := min(from+t.width, end)
		c := column{span: span{float64(from), float64(to)}, mean: none, worst: none, best: none, p50: none, p90: none, p99: none, slowest: none}
		var good, counted float64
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
			c.mean, c.worst, c.best = good/counted, min(c.worst, rate), max(c.best, rate)
		}
		if i := len(all); i < len(t.latency) && t.latency[i] != nil && t.latency[i].TotalCount() > 0 {
			ms := func(percent float64) float64 { return float64(t.latency[i].ValueAtPercentile(percent)) / 1000 }
			c.p50, c.p90, c.p99, c.slowest = ms(50), ms(90), ms(99), ms(100)
		}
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

// addLatency takes the histogram over.
func (t *trace) addLatency(column int, histogram *hdr.PackedHistogram) {
	if histogram == nil {
		return
	}
	if missing := column + 1 - len(t.latency); missing > 0 {
		t.latency = append(t.latency, make([]*hdr.PackedHistogram, missing)...)
	}
	if t.latency[column] == nil {
		t.latency[column] = histogram
	} else {
		t.latency[column].Merge(histogram)
	}
}
