package series

import (
	"maps"
)

// Stats are the sums over a stretch of a load: the window, or a round.
type Stats struct {
	Counts
	Saturation
	Streams
	// MeasuredMS is the time that samples cover. Of that, UnconfirmedMS is covered
	// by a probe while the tool's report is still to come.
	MeasuredMS    int64 `json:"measured_ms"`
	UnconfirmedMS int64 `json:"unconfirmed_ms,omitempty"`
	OutageMS      int64 `json:"outage_ms"`
	OutageTotalMS int64 `json:"outage_total_ms,omitempty"`
	ProbeRequests int64 `json:"probe_requests,omitempty"`
	ProbeFailures int64 `json:"probe_failures,omitempty"`
	// BeganMS is when the stretch began, and Drained counts the good replies that came after the window.
	BeganMS int64 `json:"began_ms,omitempty"`
	Drained int64 `json:"drained,omitempty"`
	// These came after the window too.
	DrainedTokens    int64 `json:"drained_tokens,omitempty"`
	DrainedWithinSLO int64 `json:"drained_within_slo,omitempty"`

	Latency      *Histogram `json:"latency,omitempty"`
	ProbeLatency *Histogram `json:"probe_latency,omitempty"`
	Slices       int        `json:"slices,omitempty"`
	// SliceLatencyMS is the tool's own figures for one slice. Percentiles cannot
	// be merged, so after a second slice only the maximum is left.
	SliceLatencyMS map[string]float64 `json:"slice_latency_ms,omitempty"`
}

// add takes a sample of a stretch that began at `since`.
func (f *Stats) add(s Sample, since int64) {
	f.AddCounts(s.Counts)
	if s.Kind == Slice {
		f.addSlice(s)
		return
	}
	f.Saturation.add(s.Saturation)
	if f.Streams.add(s.Streams); s.Drain {
		f.Drained, f.DrainedTokens, f.DrainedWithinSLO = f.Drained+s.good(), f.DrainedTokens+s.Tokens, f.DrainedWithinSLO+s.WithinSLO
	} else {
		if f.MeasuredMS == 0 {
			f.BeganMS = s.From
		}
		f.MeasuredMS += s.To - s.From
		f.OutageMS = max(f.OutageMS, min(s.OutageMS, s.To-since))
		f.OutageTotalMS = min(f.OutageTotalMS+s.OutageTotalMS, s.To-since)
	}
	if !s.Probe {
		f.Latency = f.Latency.merged(s.Latency)
		return
	}
	f.ProbeRequests, f.ProbeFailures = f.ProbeRequests+s.Requests, f.ProbeFailures+s.Failures
	f.ProbeLatency = f.ProbeLatency.merged(s.Latency)
	if !s.Drain {
		f.UnconfirmedMS += s.To - s.From
	}
}

// joined changes neither.
func (f Stats) joined(other Stats) Stats {
	if f.MeasuredMS == 0 {
		f.BeganMS = other.BeganMS
	}
	f.Errors = maps.Clone(f.Errors)
	f.AddCounts(other.Counts)
	f.addStreams(other)
	f.MeasuredMS, f.Drained = f.MeasuredMS+other.MeasuredMS, f.Drained+other.Drained
	f.OutageMS, f.OutageTotalMS = max(f.OutageMS, other.OutageMS), f.OutageTotalMS+other.OutageTotalMS
	f.Latency = (*Histogram)(nil).merged(f.Latency).merged(other.Latency)
	f.ProbeLatency = (*Histogram)(nil).merged(f.ProbeLatency).merged(other.ProbeLatency)
	return f
}

func (f *Stats) addSlice(s Sample) {
	f.UnconfirmedMS = 0
	f.Slices++
	if f.Slices == 1 {
		f.SliceLatencyMS = s.LatencyMS
		return
	}
	slowest := max(f.SliceLatencyMS["max"], s.LatencyMS["max"])
	f.SliceLatencyMS = nil
	if slowest > 0 {
		f.SliceLatencyMS = map[string]float64{"max": slowest}
	}
}

// loseSlice forgets the time of a tool that died before it reported.
func (f *Stats) loseSlice() {
	f.MeasuredMS -= f.UnconfirmedMS
	f.UnconfirmedMS = 0
}

// throughput counts the good replies that came within a stretch, since those that drained
// after it may be an overloaded service's queue. But for as long as its quickest reply
// takes, no service can answer a load that has just begun; that time is not held against it.
func (f *Stats) throughput(durationMS int64) float64 {
	all, within, duration := float64(f.good()), float64(f.good()-f.Drained), seconds(durationMS)
	if f.Drained == 0 || f.Latency == nil {
		return within / duration
	}
	silent := max(float64(f.Latency.hdr.Min())/1e6-seconds(f.BeganMS), 0)
	if within == 0 || silent >= duration {
		return all / max(duration, f.Latency.PercentileMS(100)/1000)
	}
	return min(all/duration, within/(duration-silent))
}

// metrics leaves out what has no data, so that no gate on it can pass.
func (f *Stats) metrics(durationMS int64) map[string]float64 {
	m := map[string]float64{"requests": float64(f.Requests), "failures": float64(f.Failures), "duration_s": seconds(durationMS)}
	if durationMS <= 0 {
		return m
	}
	m["outage_s"], m["outage_total_s"] = seconds(f.OutageMS), seconds(f.OutageTotalMS)
	if f.addStreamMetrics(m, durationMS); f.Requests == 0 {
		return m
	}
	m["availability"] = float64(f.good()) / float64(f.Requests)
	m["rate"] = float64(f.Requests) / seconds(durationMS)
	m["throughput"] = f.throughput(durationMS)
	for name, value := range f.SliceLatencyMS {
		m["latency_"+name+"_ms"] = value
	}
	if f.Latency != nil {
		for name, percent := range map[string]float64{"p50": 50, "p90": 90, "p99": 99, "max": 100} {
			m["latency_"+name+"_ms"] = f.Latency.PercentileMS(percent)
		}
	}
	if f.ProbeLatency != nil {
		m["probe_latency_p50_ms"], m["probe_latency_p99_ms"] = f.ProbeLatency.PercentileMS(50), f.ProbeLatency.PercentileMS(99)
	}
	return m
}

func seconds(ms int64) float64 { return float64(ms) / 1000 }
