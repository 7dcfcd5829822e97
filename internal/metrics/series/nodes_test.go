package series

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul-tests/longhaul/step"
)

func TestAFleetAddsUpItsNodesAndMissesNone(t *testing.T) {
	config := step.Load{Tool: "builtin", Duration: step.Duration(time.Second)}
	report := func(node string, beganMS, requests int64, latency time.Duration) []Sample {
		second := Sample{Kind: Second, Source: node, Line: 2, From: beganMS, To: 1000, Counts: Counts{Requests: requests}, Latency: NewHistogram()}
		second.Latency.RecordMany(latency, requests)
		// A relay's successor may write a sample again.
		return []Sample{{Kind: Begin, Source: node, Line: 1, From: beganMS}, second, second, {Kind: End, Source: node, Line: 3, From: 1000, To: 1000}}
	}
	fold := func(reports ...[]Sample) (f NodeAggregates) {
		f.Add(config, Sample{Kind: Nodes, Nodes: []Node{{ID: "a", Name: "a"}, {ID: "b", Name: "b"}}})
		for _, samples := range append(reports, []Sample{{Kind: Over, Final: true}}) {
			for _, s := range samples {
				f.Add(config, s)
			}
		}
		return f
	}

	whole := fold(report("a", 2, 95, time.Millisecond), report("b", 9, 5, time.Second))
	total := whole.Total()
	metrics := total.Metrics(config)
	assert.Equal(t, []float64{100, 100, 1}, []float64{metrics["requests"], metrics["throughput"], metrics["latency_p90_ms"]})
	assert.InDelta(t, 1000, metrics["latency_p99_ms"], 1)
	nodes, skew := whole.Results(config)
	assert.Equal(t, []float64{95, 5, 0.007}, []float64{nodes[0].Metrics["requests"], nodes[1].Metrics["requests"], skew})
	code, _ := whole.Verdict(config)
	assert.Zero(t, code)

	short := fold(report("a", 0, 95, time.Millisecond), report("b", 0, 5, time.Second)[:2])
	code, reason := short.Verdict(config)
	assert.Equal(t, 40, code)
	assert.Equal(t, "on b, it did not report to the end", reason)
}

func TestAProbeDoesNotPassForItsTool(t *testing.T) {
	config := step.Load{Tool: "wrk", Duration: step.Duration(time.Second)}
	var tally Aggregator
	for _, s := range []Sample{{Kind: Second, To: 1000, Probe: true, Counts: Counts{Requests: 5}}, {Kind: Slice, To: 1000}, {Kind: End, From: 1000, To: 1000}} {
		tally.Add(config, s)
	}
	_, reason := tally.Verdict(config)
	assert.Equal(t, "only the probe was answered: wrk completed no request", reason)
}
