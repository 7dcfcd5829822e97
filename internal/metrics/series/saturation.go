package series

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/result"
)

// The metrics that show how far the built-in generator itself shaped the figures.
const (
	saturatedMetric = "generator_saturated_s"
	lagMetric       = "generator_lag_p99_ms"
	unsentMetric    = "generator_unsent"
)

// notableLagMS is the lag from which a generator counts as behind its plan.
const notableLagMS = 10

// Saturation is what the built-in generator says about itself.
type Saturation struct {
	// SaturatedMS is the time in which its threads had none to spare.
	SaturatedMS int64 `json:"saturated_ms,omitempty"`
	// Unsent counts the requests of an open loop that it gave up. They are not among the Counts.
	Unsent int64 `json:"unsent,omitempty"`
	// Lag holds how long after they were due it got to requests, if that was ShortestLag or more.
	Lag *Histogram `json:"lag,omitempty"`
}

func (s *Saturation) add(later Saturation) {
	sum := s.SaturatedMS + later.SaturatedMS
	s.addBeside(later)
	s.SaturatedMS = sum
}

// addBeside takes another generator's saturation over the same time.
func (s *Saturation) addBeside(other Saturation) {
	s.SaturatedMS = max(s.SaturatedMS, other.SaturatedMS)
	s.Unsent += other.Unsent
	s.Lag = s.Lag.merged(other.Lag)
}

func (f *Stats) addSaturationMetrics(m map[string]float64) {
	m[saturatedMetric], m[unsentMetric], m[lagMetric] = seconds(min(f.SaturatedMS, f.MeasuredMS)), float64(f.Unsent), 0
	if f.Lag == nil {
		return
	}
	// The requests that are not in Lag were on time.
	if late, worst := float64(f.Lag.hdr.TotalCount()), float64(f.Requests)/100; late > worst {
		m[lagMetric] = f.Lag.PercentileMS(100 * (1 - worst/late))
	}
}

// bottleneck reads a load's metrics: whether the generator was out of CPU for half
// the window or more, and its lag if that is notable.
func bottleneck(metric func(name string) float64) (saturated bool, lagMS float64) {
	if metric(lagMetric) >= notableLagMS {
		lagMS = metric(lagMetric)
	}
	return metric(saturatedMetric) > 0 && metric(saturatedMetric) >= metric("duration_s")/2, lagMS
}

// Bottleneck says how the generator limited a load with these metrics, or is empty if it did not.
func Bottleneck(metrics map[string]float64) string {
	switch saturated, lagMS := bottleneck(func(name string) float64 { return metrics[name] }); {
	case saturated:
		return fmt.Sprintf("the load generator was out of CPU for %.1fs of %.1fs, so rate and latency show its limit and not the service's",
			metrics[saturatedMetric], metrics["duration_s"])
	case lagMS > 0:
		return fmt.Sprintf("the load generator was behind its plan by %.0f ms at p99, which is part of the latency", lagMS)
	default:
		return ""
	}
}

// Inconclusive ends the reason of a gate that the generator may have failed.
const Inconclusive = ", but the load generator was the bottleneck, so this says nothing of the service"

// UpperBound gives steps with the best metrics that the service might have had under
// generators that kept up. A gate that fails on those too is the service's failure.
func UpperBound(steps []result.Step) []result.Step {
	best := slices.Clone(steps)
	for i := range best {
		best[i].Metrics = upperBound(best[i].Metrics)
	}
	return best
}

// PerfUpperBound gives the best value that a load's perf metric might have had, if it is one.
func PerfUpperBound(steps []result.Step, perfMetric string) (best float64, known bool) {
	for _, s := range steps {
		if name, ofStep := strings.CutPrefix(perfMetric, s.ID+"_"); ofStep && !known {
			best, known = upperBound(s.Metrics)[name].(float64)
		}
	}
	return best, known
}

// Unsent says why a load with these figures cannot pass, if its generator gave up over 1% of its plan.
func Unsent(metric func(name string) float64) string {
	unsent, planned := metric(unsentMetric), metric(unsentMetric)+metric("requests")
	if unsent*100 <= planned {
		return ""
	}
	return fmt.Sprintf("the load generator fell behind its plan and left %.0f of %.0f requests unsent: give it more threads or cores, or lower the rate", unsent, planned)
}

func upperBound(metrics map[string]any) map[string]any {
	metric := func(name string) float64 {
		value, _ := metrics[name].(float64)
		return value
	}
	saturated, lagMS := bottleneck(metric)
	// All counts and rates grow alike, so that their ratios stay as they were.
	const unbounded = 1 << 20
	best := maps.Clone(metrics)
	for name := range metrics {
		isLatency := strings.Contains(name, "latency_") || strings.Contains(name, "ttft_") ||
			saturated && (strings.Contains(name, "tpot_") || strings.Contains(name, "chunk_gap_"))
		stages, _ := metrics[name].(map[string]any)
		switch {
		case name == "stages" && stages != nil:
			stages = maps.Clone(stages)
			for stage := range stages {
				if own, ok := stages[stage].(map[string]any); ok {
					stages[stage] = upperBound(own)
				}
			}
			best[name] = stages
		case isLatency && strings.HasPrefix(name, "first_round_"): // A gate on decay wants it high.
		case isLatency && saturated:
			best[name] = 0.0
		case isLatency && lagMS > 0 && !strings.HasSuffix(name, "_p50_ms") && !strings.HasSuffix(name, "_p90_ms"):
			best[name] = max(metric(name)-lagMS, 0)
		case saturated && (name == "requests" || name == "failures" || name == "retries" || name == "rate" || strings.HasSuffix(name, "throughput") ||
			name == "goodput" || strings.Contains(name, "tokens")):
			best[name] = metric(name) * unbounded
		}
	}
	return best
}
