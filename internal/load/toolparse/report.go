// Package toolparse reads the reports of load tools into longhaul's load metrics.
// It reads Locust's history and the summaries of wrk, wrk2 and hey. Input that
// it cannot account for is an error, never a guess.
package toolparse

import "time"

// Report is one run of a load tool.
type Report struct {
	// Tool is "locust", "wrk", "wrk2" or "hey".
	Tool string
	// Requests ended, well or badly. Failures are those with a status of 400
	// and up, or with no response.
	Requests, Failures int64
	Duration           time.Duration
	// LatencyMS has the keys "p50", "p90", "p99" and "max". One that the tool
	// did not give is absent.
	LatencyMS map[string]float64
	// Errors counts the failures by cause: "status 503", "timeout", "connection".
	// wrk tells no statuses apart, so it has "status 400+". A Locust history has no causes.
	Errors map[string]int64
	// Statuses counts hey's replies by their status.
	Statuses map[int]int64
	// MeanLatency is wrk's, over its replies that were not late.
	MeanLatency time.Duration
	// Outage and Unmeasured are nil unless the input has a timeline that shows them.
	Outage, Unmeasured *time.Duration
}

func (r *Report) addFailures(cause string, count int64) {
	r.Failures += count
	r.Errors[cause] += count
}

// Metrics returns the report under the names that gates use. A metric that is
// undefined, such as a rate over no time, is absent.
func (r Report) Metrics() map[string]float64 {
	// Each figure is one division of whole numbers, so it carries no float noise.
	const second = float64(time.Second)
	requests, successes := float64(r.Requests), float64(r.Requests-r.Failures)
	metrics := map[string]float64{
		"requests":   requests,
		"failures":   float64(r.Failures),
		"duration_s": float64(r.Duration) / second,
	}
	if r.Requests > 0 {
		metrics["availability"] = successes / requests
	}
	if r.Duration > 0 {
		metrics["rate"] = requests * second / float64(r.Duration)
		metrics["throughput"] = successes * second / float64(r.Duration)
	}
	if r.Outage != nil {
		metrics["outage_s"] = float64(*r.Outage) / second
	}
	if r.Unmeasured != nil {
		metrics["unmeasured_s"] = float64(*r.Unmeasured) / second
	}
	for key, ms := range r.LatencyMS {
		metrics["latency_"+key+"_ms"] = ms
	}
	return metrics
}
