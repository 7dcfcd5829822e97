package compare

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul-tests/longhaul/result"
)

func TestAGeneratorsLagExcusesOnlyItsOwnLength(t *testing.T) {
	for p99, want := range map[float64]bool{70: true, 5000: false} {
		steps := []result.Step{{ID: "load", Metrics: map[string]any{"latency_p99_ms": p99, "generator_lag_p99_ms": 20.0}}}
		assert.Equal(t, want, excused(steps, result.ComparedMetric{Name: "load_latency_p99_ms", Type: result.Latency, High: new(55.0)}))
	}
}
