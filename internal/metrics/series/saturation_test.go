package series

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

var tenSeconds = step.Load{Tool: "builtin", Duration: step.Duration(10 * time.Second)}

// strained folds ten seconds of 1,000 requests that take 80 ms, through JSON as the collector does.
func strained(t *testing.T, strain Saturation) *Aggregator {
	tally := &Aggregator{}
	for from := int64(0); from < 10_000; from += 1000 {
		s := Sample{Kind: Second, From: from, To: from + 1000, Counts: Counts{Requests: 1000}, Latency: NewHistogram().With(80 * time.Millisecond), Saturation: strain}
		tally.Add(tenSeconds, s)
		encoded, err := json.Marshal(tally)
		require.NoError(t, err)
		tally = &Aggregator{}
		require.NoError(t, json.Unmarshal(encoded, tally))
	}
	tally.Add(tenSeconds, Sample{Kind: End, From: 10_000, To: 10_000})
	return tally
}

func lagging(requests int64) Saturation {
	lag := NewHistogram()
	lag.RecordMany(50*time.Millisecond, requests)
	return Saturation{Lag: lag}
}

func stepWith(metrics map[string]float64) []result.Step {
	untyped := map[string]any{}
	for name, value := range metrics {
		untyped[name] = value
	}
	return []result.Step{{ID: "traffic", Metrics: untyped}}
}

func TestALittleStrainIsNoBottleneck(t *testing.T) {
	for _, strain := range []Saturation{{}, {SaturatedMS: 400}, {Unsent: 10}, lagging(9)} {
		tally := strained(t, strain)
		code, _ := tally.Verdict(tenSeconds)
		assert.Zero(t, code)
		assert.Empty(t, Bottleneck(tally.Metrics(tenSeconds)))
		steps := stepWith(tally.Metrics(tenSeconds))
		assert.Equal(t, steps, UpperBound(steps))
	}
}

func TestLagExcusesOnlyItsOwnLength(t *testing.T) {
	metrics := strained(t, lagging(20)).Metrics(tenSeconds)
	assert.Contains(t, Bottleneck(metrics), "behind its plan by 50 ms")
	assert.InDelta(t, 30, UpperBound(stepWith(metrics))[0].Metrics["latency_p99_ms"], 0.1)
	assert.Equal(t, metrics["throughput"], UpperBound(stepWith(metrics))[0].Metrics["throughput"])
	best, _ := PerfUpperBound(stepWith(metrics), "traffic_latency_p99_ms")
	assert.InDelta(t, 30, best, 0.1)
	_, known := PerfUpperBound(stepWith(metrics), "latency_p99_ms")
	assert.False(t, known)
}

func TestSaturationExcusesSpeedButNoOutage(t *testing.T) {
	metrics := strained(t, Saturation{SaturatedMS: 600}).Metrics(tenSeconds)
	assert.Contains(t, Bottleneck(metrics), "out of CPU for 6.0s of 10.0s")
	metrics["outage_s"], metrics["availability"] = 3, 0.5
	best := UpperBound(stepWith(metrics))[0].Metrics
	assert.Greater(t, best["throughput"], 1e9)
	assert.Zero(t, best["latency_p99_ms"])
	assert.Equal(t, []any{3.0, 0.5}, []any{best["outage_s"], best["availability"]})
}
