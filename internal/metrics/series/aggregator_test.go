package series

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	_ "github.com/longhaul-tests/longhaul/internal/base/seeded"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

func secs(n int) step.Duration { return step.Duration(time.Duration(n) * time.Second) }

// steady gives the seconds from..to, each with so many good requests.
func steady(from, to, requests int64, latency time.Duration) (samples []Sample) {
	for at := from; at < to; at++ {
		s := Sample{Kind: Second, From: at * 1000, To: (at + 1) * 1000, Counts: Counts{Requests: requests}, Latency: NewHistogram()}
		for range requests {
			s.Latency.Record(latency)
		}
		samples = append(samples, s)
	}
	return samples
}

func probe(from, to int64) []Sample {
	samples := steady(from, to, 1, time.Millisecond)
	for i := range samples {
		samples[i].Probe = true
	}
	return samples
}

func slice(from, to, requests int64, final bool) []Sample {
	return []Sample{{Kind: Slice, From: from * 1000, To: to * 1000, Final: final, Counts: Counts{Requests: requests}, LatencyMS: map[string]float64{"p99": 5, "max": float64(to)}}}
}

var begin = []Sample{{Kind: Begin}}

func fold(config step.Load, endAt int64, parts ...[]Sample) (tally *Aggregator, rounds []result.Round) {
	tally = &Aggregator{}
	for _, part := range append(parts, []Sample{{Kind: End, From: endAt * 1000, To: endAt * 1000}}) {
		for _, s := range part {
			rounds = append(rounds, tally.Add(config, s)...)
		}
	}
	return tally, rounds
}

func TestPercentilesComeFromTheMergedWindow(t *testing.T) {
	config := step.Load{Tool: "builtin", Duration: secs(12), Skip: secs(2)}
	tally, _ := fold(config, 12, steady(0, 2, 50, time.Minute), steady(2, 11, 100, 10*time.Millisecond), steady(11, 12, 20, time.Second))
	m := tally.Metrics(config)
	assert.EqualValues(t, 920, m["requests"])
	assert.EqualValues(t, 10, m["duration_s"])
	assert.EqualValues(t, 92, m["throughput"])
	assert.InEpsilon(t, 10, m["latency_p90_ms"], 0.001)
	assert.InEpsilon(t, 1000, m["latency_p99_ms"], 0.001)
	assert.InEpsilon(t, 1000, m["latency_max_ms"], 0.001)
}

func TestRoundsShowDecay(t *testing.T) {
	config := step.Load{Tool: "builtin", Duration: step.Forever, Round: secs(10)}
	tally, rounds := fold(config, 32, steady(0, 10, 100, 1), steady(10, 20, 90, 1), steady(20, 30, 60, 1), steady(30, 32, 0, 1))
	require.Len(t, rounds, 4)
	m := tally.Metrics(config)
	assert.EqualValues(t, 100, m["first_round_throughput"])
	assert.EqualValues(t, 50, m["last_round_throughput"], "a stub extends the round before it")

	tally, _ = fold(config, 20, steady(0, 14, 100, 1), begin, steady(17, 20, 100, 1))
	assert.EqualValues(t, 100, tally.Metrics(config)["last_round_throughput"], "a gap is no decay")
}

func TestOnlyTheFirstAndLatestRoundsAreKept(t *testing.T) {
	config := step.Load{Tool: "builtin", Duration: secs(100), Round: secs(1)}
	tally, rounds := fold(config, 100, steady(0, 100, 1, 1))
	assert.Len(t, rounds, 100)
	assert.Equal(t, append(rounds[:1:1], rounds[76:]...), tally.Rounds)
	assert.EqualValues(t, 100, tally.Metrics(config)["rounds"])
}

func TestSlicesOfATool(t *testing.T) {
	config := step.Load{Tool: "hey", Duration: secs(20), Round: secs(10)}
	tally, rounds := fold(config, 20, probe(0, 11), slice(0, 10, 1089, false), probe(11, 20), slice(11, 20, 891, true))
	require.Len(t, rounds, 2)
	assert.EqualValues(t, 100, rounds[0].Metrics["throughput"])
	assert.EqualValues(t, 100, rounds[1].Metrics["throughput"])
	assert.EqualValues(t, 5, rounds[1].Metrics["latency_p99_ms"])
	m := tally.Metrics(config)
	assert.NotContains(t, m, "latency_p99_ms")
	assert.EqualValues(t, 20, m["latency_max_ms"])
	assert.EqualValues(t, 20, m["probe_requests"])

	tally, _ = fold(config, 20, probe(0, 10), slice(0, 10, 990, false), probe(10, 16), begin, probe(17, 20), slice(17, 20, 297, true))
	assert.EqualValues(t, 7, tally.Metrics(config)["unmeasured_s"], "the probe does not stand in for a slice that was lost")
}

func TestVerdicts(t *testing.T) {
	failing := []Sample{{Kind: Second, To: 1000, Counts: Counts{Requests: 3, Failures: 3}, OutageMS: 1000}}
	for name, c := range map[string]struct {
		config  step.Load
		endAt   int64
		samples []Sample
		code    int
	}{
		"5 s missing of a minute":          {step.Load{Duration: secs(60)}, 60, steady(0, 55, 1, 1), 0},
		"6 s missing of a minute":          {step.Load{Duration: secs(60)}, 60, steady(0, 54, 1, 1), result.ExitUnmeasured},
		"1% missing":                       {step.Load{Duration: step.Forever}, 1000, steady(10, 1000, 1, 1), 0},
		"more than 1% missing":             {step.Load{Duration: step.Forever}, 1000, steady(11, 1000, 1, 1), result.ExitUnmeasured},
		"a third missing of a short run":   {step.Load{Duration: secs(9)}, 9, steady(0, 6, 1, 1), result.ExitUnmeasured},
		"a third missing, and allowed":     {step.Load{Duration: secs(9), MaxUnmeasured: secs(3)}, 9, steady(0, 6, 1, 1), 0},
		"a gap within the skip":            {step.Load{Duration: secs(60), Skip: secs(30)}, 60, steady(30, 60, 1, 1), 0},
		"finished within the skip":         {step.Load{Duration: step.Forever, Skip: secs(30)}, 5, steady(0, 5, 1, 1), result.ExitUnmeasured},
		"nothing answered":                 {step.Load{Duration: secs(5)}, 5, []Sample{{Kind: Second, To: 5000, OutageMS: 5000}}, result.ExitStepFailed},
		"all failed, and much was missing": {step.Load{Duration: secs(60)}, 60, failing, result.ExitStepFailed},
		"a stall within the skip":          {step.Load{Duration: secs(9), Skip: secs(2), StallTimeout: secs(1)}, 9, append(failing, steady(1, 9, 1, 1)...), result.ExitStepFailed},
	} {
		tally, _ := fold(c.config, c.endAt, c.samples)
		code, reason := tally.Verdict(c.config)
		assert.Equal(t, c.code, code, "%s: %s", name, reason)
	}
}

func TestFoldingCanStopAnywhereAndLosesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		config := step.Load{Tool: "builtin", Duration: step.Forever, Skip: secs(rapid.IntRange(0, 3).Draw(t, "skip")), Round: secs(rapid.IntRange(1, 4).Draw(t, "round"))}
		var samples []Sample
		var at, requests, measured int64
		for range rapid.IntRange(4, 12).Draw(t, "seconds") {
			at += rapid.Int64Range(0, 2).Draw(t, "gap")
			n := rapid.Int64Range(0, 5).Draw(t, "requests")
			samples = append(samples, steady(at, at+1, n, time.Duration(rapid.Int64Range(0, 1e10).Draw(t, "latency")))...)
			if at++; secs(int(at)) > config.Skip {
				requests, measured = requests+n, measured+1
			}
		}
		whole, rounds := fold(config, at, samples)

		cut := rapid.IntRange(0, len(samples)).Draw(t, "cut")
		var before, after Aggregator
		for _, s := range samples[:cut] {
			before.Add(config, s)
		}
		encoded, err := json.Marshal(before)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(encoded, &after))
		for _, s := range append(samples[cut:], Sample{Kind: End, To: at * 1000}) {
			after.Add(config, s)
		}

		m := after.Metrics(config)
		assert.Equal(t, whole.Metrics(config), m)
		assert.EqualValues(t, requests, m["requests"])
		assert.EqualValues(t, measured, m["duration_s"]-m["unmeasured_s"])
		for _, round := range rounds {
			requests -= int64(round.Metrics["requests"])
		}
		assert.Zero(t, requests, "the rounds add up")
	})
}
