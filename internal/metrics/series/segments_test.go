package series

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul-tests/longhaul/step"
)

func TestSegmentsJoinWithoutTheSecondsOfTheLoss(t *testing.T) {
	config := step.Load{Tool: "builtin", Skip: step.Duration(time.Second)}
	seconds := func(latency time.Duration, failures ...int64) (samples []Sample) {
		for i, failed := range failures {
			s := Sample{Kind: Second, From: int64(i) * 1000, To: int64(i+1) * 1000, Counts: Counts{Requests: 10, Failures: failed}, Latency: NewHistogram()}
			s.Latency.RecordMany(latency, 10)
			samples = append(samples, s)
		}
		return samples
	}
	fold := func(samples []Sample) (tally Aggregator) {
		for _, s := range samples {
			tally.Add(config, s)
		}
		return tally
	}
	var carried Carried
	carried.Add(1, config, fold(BeforeTheLoss(seconds(time.Millisecond, 0, 0, 10, 0, 4, 10, 10))))
	all, segments := carried.Join(2, config, fold(seconds(time.Second, 0, 0, 1)))
	metrics := all.Metrics(config)
	assert.Equal(t, []float64{5, 50, 11, 0}, []float64{metrics["duration_s"], metrics["requests"], metrics["failures"], metrics["unmeasured_s"]})
	assert.InEpsilon(t, 1, metrics["latency_p50_ms"], 0.01)
	assert.InEpsilon(t, 1000, metrics["latency_p90_ms"], 0.01)
	assert.Equal(t, []float64{3, 2}, []float64{segments[0].Metrics["duration_s"], segments[1].Metrics["duration_s"]})
}
