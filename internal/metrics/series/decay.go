package series

import (
	"slices"
	"time"
)

const (
	// mostParts bounds a checkpoint, since each part has a histogram.
	mostParts = 12
	// leastToCompare is the requests that the first part needs.
	leastToCompare = 10
)

// Parts divide a window whose length is not known yet into stretches of about equal
// length, so that its start and its end can be compared if it has only one round.
type Parts struct {
	Done []Stats `json:"done,omitempty"`
	Open Stats   `json:"open,omitzero"`
	// Doublings is how often the length has doubled, from a second.
	Doublings int `json:"doublings,omitempty"`
}

func (p *Parts) add(s Sample) {
	// Beside a tool only a slice can end a part, since it reports late.
	p.Open.add(s, 0)
	if s.Probe || s.Drain || s.Final || p.Open.MeasuredMS < p.lengthMS()*9/10 {
		return
	}
	p.Done, p.Open = append(p.Done, p.Open), Stats{}
	if len(p.Done) < mostParts {
		return
	}
	var pairs []Stats
	for pair := range slices.Chunk(p.Done, 2) {
		pairs = append(pairs, sum(pair))
	}
	p.Done, p.Doublings = pairs, p.Doublings+1
}

func (p *Parts) lengthMS() int64 { return time.Second.Milliseconds() << p.Doublings }

// ends gives about the first and the last third, unless there is too little to compare.
func (p *Parts) ends() (first, last Stats, ok bool) {
	parts := append(slices.Clone(p.Done), p.Open)
	if n := len(p.Done); n > 0 && p.Open.MeasuredMS < p.Done[n-1].MeasuredMS/2 {
		parts = append(parts[:n-1], sum(parts[n-1:]))
	}
	third := max(len(parts)/3, 1)
	first, last = sum(parts[:third]), sum(parts[len(parts)-third:])
	return first, last, len(parts) > 1 && first.Requests >= leastToCompare
}

func sum(parts []Stats) (total Stats) {
	for _, part := range parts {
		total = total.joined(part)
	}
	return total
}

// addDecayMetrics compares the first round with the last, and never a round with itself.
func (t *Aggregator) addDecayMetrics(m map[string]float64, probed bool) {
	var first, last map[string]float64
	if t.LastIndex > 1 {
		first, last = t.Rounds[0].Metrics, t.Last.metrics(t.Last.MeasuredMS)
	} else if start, end, ok := t.Parts.ends(); ok {
		first, last = start.metrics(start.MeasuredMS), end.metrics(end.MeasuredMS)
	}
	for prefix, metrics := range map[string]map[string]float64{"first_round_": first, "last_round_": last} {
		if metrics == nil {
			continue
		}
		m[prefix+"throughput"] = metrics["throughput"]
		for _, name := range []string{"latency_p50_ms", "latency_p99_ms", "ttft_p99_ms", "tpot_p99_ms", "tokens_per_s"} {
			source := name
			if probed { // A tool's percentiles cannot be merged over its slices.
				source = "probe_" + name
			}
			if value, measured := metrics[source]; measured {
				m[prefix+name] = value
			}
		}
	}
}
