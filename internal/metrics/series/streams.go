package series

// Streams is what the built-in generator saw of streams, and of a load's SLO.
type Streams struct {
	// TTFT and TPOT have a value for each stream that ended, and Gaps one for each event but a stream's first.
	TTFT *Histogram `json:"ttft,omitempty"`
	TPOT *Histogram `json:"tpot,omitempty"`
	Gaps *Histogram `json:"gaps,omitempty"`
	// Tokens count as their events come. A stream's end makes up the difference to its usage.
	Tokens int64 `json:"tokens,omitempty"`
	// Disconnects are the streams that the generator left. They are not among the Counts.
	Disconnects int64 `json:"disconnects,omitempty"`
	// WithinSLO and BeyondSLO divide the good replies, if they are streams or the load has an SLO.
	WithinSLO int64 `json:"within_slo,omitempty"`
	BeyondSLO int64 `json:"beyond_slo,omitempty"`
}

func (s *Streams) add(other Streams) {
	s.TTFT, s.TPOT, s.Gaps = s.TTFT.merged(other.TTFT), s.TPOT.merged(other.TPOT), s.Gaps.merged(other.Gaps)
	s.Tokens, s.Disconnects = s.Tokens+other.Tokens, s.Disconnects+other.Disconnects
	s.WithinSLO, s.BeyondSLO = s.WithinSLO+other.WithinSLO, s.BeyondSLO+other.BeyondSLO
}

// addStreams is for another stretch, or for another node's.
func (f *Stats) addStreams(other Stats) {
	var sum Streams
	sum.add(f.Streams)
	sum.add(other.Streams)
	f.Streams, f.DrainedTokens, f.DrainedWithinSLO = sum, f.DrainedTokens+other.DrainedTokens, f.DrainedWithinSLO+other.DrainedWithinSLO
}

func (f *Stats) addStreamMetrics(m map[string]float64, durationMS int64) {
	if f.WithinSLO+f.BeyondSLO > 0 {
		m["goodput"] = float64(f.WithinSLO-f.DrainedWithinSLO) / seconds(durationMS)
	}
	if f.TTFT == nil && f.Tokens == 0 {
		return
	}
	m["tokens"], m["disconnects"] = float64(f.Tokens), float64(f.Disconnects)
	m["tokens_per_s"] = float64(f.Tokens-f.DrainedTokens) / seconds(durationMS)
	for name, h := range map[string]*Histogram{"ttft_": f.TTFT, "tpot_": f.TPOT} {
		if h != nil {
			m[name+"p50_ms"], m[name+"p90_ms"], m[name+"p99_ms"] = h.PercentileMS(50), h.PercentileMS(90), h.PercentileMS(99)
		}
	}
	if h := f.Gaps; h != nil {
		m["chunk_gap_p50_ms"], m["chunk_gap_p99_ms"], m["chunk_gap_max_ms"] = h.PercentileMS(50), h.PercentileMS(99), h.PercentileMS(100)
	}
}
