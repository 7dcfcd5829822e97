package series

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul-tests/longhaul/step"
)

func drained(samples []Sample) []Sample {
	for i := range samples {
		samples[i].Drain = true
	}
	return samples
}

// failing gives seconds in which every request fails.
func failing(from, to, requests int64) []Sample {
	samples := steady(from, to, requests, time.Millisecond)
	for i := range samples {
		s, n := &samples[i], int64(i+1)
		s.Failures, s.TrailingFailures, s.FailingSinceMS, s.OutageMS, s.WaitingMS = requests, n*requests, from*1000, n*1000, n*1000
	}
	return samples
}

func TestThroughputLeavesOutAQueueThatDrains(t *testing.T) {
	config := step.Load{Tool: "builtin", Duration: secs(5), Round: secs(2)}
	overloaded, _ := fold(config, 5, steady(0, 5, 40, 25*time.Millisecond), drained(steady(5, 12, 40, 6*time.Second)))
	m := overloaded.Metrics(config)
	assert.InDelta(t, 40, m["throughput"], 0.5)
	assert.InDelta(t, 40, m["last_round_throughput"], 0.5)
	assert.EqualValues(t, 480, m["requests"])

	slow, _ := fold(config, 5, steady(0, 2, 0, 0), steady(2, 5, 100, 2*time.Second), drained(steady(5, 7, 100, 2*time.Second)))
	assert.InDelta(t, 100, slow.Metrics(config)["throughput"], 0.5, "a slow service that keeps up")

	config.Skip = secs(2)
	slow, _ = fold(config, 5, steady(0, 2, 0, 0), steady(2, 5, 100, 2*time.Second), drained(steady(5, 7, 100, 2*time.Second)))
	assert.InDelta(t, 100, slow.Metrics(config)["throughput"], 0.5, "replies to the skipped start are not counted on top")
}

func TestHowAServiceStoodAtTheEnd(t *testing.T) {
	config := step.Load{Tool: "builtin", Duration: secs(1000)}
	last := func(s Sample) []Sample {
		s.Kind, s.From, s.To = Second, 999_000, 1000_000
		return []Sample{s}
	}
	flaky := steady(0, 999, 10, 1)
	for i := range flaky {
		flaky[i].Failures = 2
	}
	pausing := steady(0, 999, 10, 1)
	pausing[500].OutageMS = 1500
	for name, c := range map[string]struct {
		before, end []Sample
		want        float64
	}{
		"healthy":             {steady(0, 1000, 10, 1), nil, 0},
		"down":                {steady(0, 997, 10, 1), failing(997, 1000, 10), 3},
		"down for a moment":   {steady(0, 999, 10, 1), last(Sample{Counts: Counts{Requests: 10, Failures: 2}, TrailingFailures: 2, FailingSinceMS: 999_800}), 0.2},
		"up again":            {append(steady(0, 990, 10, 1), failing(990, 999, 10)...), steady(999, 1000, 10, 1), 0},
		"fails now and then":  {flaky, last(Sample{Counts: Counts{Requests: 10, Failures: 3}, TrailingFailures: 3, FailingSinceMS: 999_700}), 0},
		"flaky, and now down": {flaky, failing(999, 1000, 10), 1},
		"frozen, and thawing": {steady(0, 999, 10, 1), append(last(Sample{OutageMS: 1900, WaitingMS: 1900}), drained(steady(1000, 1001, 10, 1))...), 1.9},
		"in a usual pause":    {pausing, last(Sample{OutageMS: 1900, WaitingMS: 1900}), 0},
		"frozen for a moment": {steady(0, 1000, 10, 1), []Sample{{Kind: Second, Drain: true, From: 1009_000, To: 1010_000, Counts: Counts{Requests: 1, Failures: 1}, TrailingFailures: 1, FailingSinceMS: 999_900}}, 0.1},
	} {
		tally, _ := fold(config, 1000, c.before, c.end)
		assert.Equal(t, c.want, tally.Metrics(config)["outage_at_end_s"], name)
	}
}

func TestASingleRoundIsNotComparedWithItself(t *testing.T) {
	config := step.Load{Tool: "builtin", Duration: step.Forever, Round: secs(100)}
	for _, end := range []int64{6, 12, 60, 100, 130} {
		tally, _ := fold(config, end, steady(0, end/2, 100, 10*time.Millisecond), steady(end/2, end, 25, 40*time.Millisecond))
		m := tally.Metrics(config)
		assert.EqualValues(t, 100, m["first_round_throughput"], end)
		assert.EqualValues(t, 25, m["last_round_throughput"], end)
		assert.InEpsilon(t, 4, m["last_round_latency_p99_ms"]/m["first_round_latency_p99_ms"], 0.01, end)
	}
	for name, samples := range map[string][]Sample{"one second": steady(0, 1, 100, 1), "few requests": steady(0, 6, 1, 1)} {
		tally, _ := fold(config, int64(len(samples)), samples)
		assert.NotContains(t, tally.Metrics(config), "last_round_throughput", name)
	}

	config.Tool = "hey"
	tally, _ := fold(config, 20, probe(0, 20), slice(0, 20, 1000, true))
	assert.NotContains(t, tally.Metrics(config), "last_round_throughput", "one slice")
	tally, _ = fold(config, 20, probe(0, 10), slice(0, 10, 990, false), probe(10, 20), slice(10, 20, 490, true))
	m := tally.Metrics(config)
	assert.EqualValues(t, []float64{100, 50, 1}, []float64{m["first_round_throughput"], m["last_round_throughput"], m["last_round_latency_p99_ms"]})
}

func TestACutWindowIsNotDiluted(t *testing.T) {
	config := step.Load{Tool: "builtin", Until: "chaos"}
	cut := func(config step.Load, parts ...[]Sample) *Aggregator {
		whole, _ := fold(config, 28, parts...)
		assert.Zero(t, whole.CutAt(config, whole.Start.Add(27500*time.Millisecond)), "the usual delay")
		tally := &Aggregator{CutMS: whole.CutAt(config, whole.Start.Add(3800*time.Millisecond))}
		for _, part := range append(parts, []Sample{{Kind: End, From: 28_000, To: 28_000}}) {
			for _, s := range part {
				tally.Add(config, s)
			}
		}
		return tally
	}
	m := cut(config, steady(0, 2, 50, 1), failing(2, 3, 50), steady(3, 20, 50, 1), failing(20, 28, 50)).Metrics(config)
	assert.Equal(t, []float64{4, 0.75, 0}, []float64{m["duration_s"], m["availability"], m["outage_at_end_s"]})

	frozen := []Sample{{Kind: Second, From: 13_000, To: 14_000, TrailingFailures: 10, FailingSinceMS: 3500}}
	assert.Equal(t, 0.5, cut(config, steady(0, 4, 50, 1), frozen).Metrics(config)["outage_at_end_s"])

	config.RequestTimeout = secs(10)
	hanging := steady(0, 28, 25, 1)
	for i := 10; i < len(hanging); i++ {
		hanging[i].Counts = Counts{Requests: 50, Failures: 25, Errors: map[string]int64{"timeout": 25}}
	}
	assert.Equal(t, 0.5, cut(config, hanging).Metrics(config)["availability"], "requests from before the cut time out after it")

	config.Tool = "hey"
	late, _ := fold(config, 28, probe(0, 28), slice(0, 28, 1000, true))
	assert.Zero(t, late.CutAt(config, late.Start.Add(26*time.Second)), "a worker that is only slow costs no slice")
	code, _ := cut(config, probe(0, 28), slice(0, 28, 1000, true)).Verdict(config)
	assert.Equal(t, 17, code, "a slice cannot be cut")
}

func TestAReasonNamesTheCommonestError(t *testing.T) {
	config := step.Load{Tool: "builtin", Duration: secs(2)}
	samples := failing(0, 2, 10)
	samples[0].Errors, samples[0].Examples = map[string]int64{"status 503": 10}, map[string]string{"status 503": `status 503, "busy"`}
	samples[1].Errors, samples[1].Examples = map[string]int64{"status 503": 9, "connection": 1}, map[string]string{"connection": "refused"}
	tally, _ := fold(config, 2, samples)
	_, reason := tally.Verdict(config)
	assert.Equal(t, `all 20 requests failed (19 requests failed with status 503, "busy")`, reason)
}
