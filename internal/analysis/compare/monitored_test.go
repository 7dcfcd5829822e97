package compare

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
)

func costing(name string, values ...float64) (runs []Run) {
	for i, value := range values {
		metrics := []result.PerfMetric{{Name: name, Type: result.Cost, Value: value}}
		runs = append(runs, RunOf(result.Record{ID: fmt.Sprint("r", i), PerfMetrics: metrics}))
	}
	return runs
}

func TestMemoryCountsOnlyWhenItChangesByMuch(t *testing.T) {
	const peak, growth = peakPrefix + "proxy", growthPrefix + "proxy"
	for _, c := range []struct {
		name     string
		baseline []float64
		now      float64
		want     result.Change
	}{
		{growth, []float64{10, 10, 10, 10, 10, 10}, 14, result.Unchanged},
		{growth, []float64{10}, 30, result.Unchanged},
		{growth, []float64{10, 10, 10, 10, 10}, 60, result.Regressed},
		{peak, []float64{60, 60, 60, 60, 60}, 68, result.Unchanged},
		{peak, []float64{8, 8, 8, 8, 8}, 16, result.Regressed},
		{peak, []float64{200}, 400, result.Regressed},
		{peak, []float64{200, 160, 240, 180, 220}, 400, result.Regressed},
		{peak, []float64{200}, 100, result.Improved},
		{"dollars", []float64{10}, 14, result.Regressed},
	} {
		pair := Pair{New: costing(c.name, c.now)[0], Baseline: costing(c.name, c.baseline...), LeadsUp: true}
		assert.Equal(t, c.want, Compare(protocol.NoRegression{}, pair).Metrics[0].Verdict, c)
	}
	strict := protocol.NoRegression{Metrics: map[string]protocol.Limits{"cluster_*": {Threshold: new(protocol.Share(0.1))}}}
	assert.NotEmpty(t, Failure(Compare(strict, Pair{New: costing(growth, 14)[0], Baseline: costing(growth, 10)})))
}

func TestACostIsComparedWithTheLatencyOfRaysFile(t *testing.T) {
	old, err := parse("f.json", []byte(`{"perf_metrics": [{"perf_metric_name": "mb", "perf_metric_type": "LATENCY",
		"perf_metric_value": 1}]}`))
	require.NoError(t, err)
	now, err := parse("g.json", []byte(`{"perf_metrics": [{"perf_metric_name": "mb", "perf_metric_type": "COST",
		"perf_metric_value": 2}]}`))
	require.NoError(t, err)
	assert.Equal(t, "mb regressed by 100.0%", Failure(Compare(protocol.NoRegression{}, Pair{New: now, Baseline: []Run{old}})))
}

func TestTheMonitorsMetricsDoNotWidenOtherBands(t *testing.T) {
	pair := Pair{New: costing("mb", 100)[0], Baseline: costing("mb", 100, 103, 97, 102, 98)}
	alone := Compare(protocol.NoRegression{}, pair).Metrics[0]
	memory := Pair{New: costing(peakPrefix+"gcs", 9)[0], Baseline: costing(peakPrefix+"gcs", 9, 9, 9, 9, 9)}
	assert.Equal(t, alone, Compare(protocol.NoRegression{}, pair, memory).Metrics[0])
}

func TestAMetricOfTheMonitorsMayBeMissingOnEitherSide(t *testing.T) {
	speed := []result.PerfMetric{{Name: "speed", Type: result.Throughput, Value: 1}}
	for _, own := range [][]result.PerfMetric{nil, speed} {
		s, err := store.Open(t.TempDir())
		require.NoError(t, err)
		without := result.Record{Schema: 1, ID: "without", Test: "t", Attempt: 1, Status: result.Passed, ExitCode: new(0), PerfMetrics: own}
		with := without
		with.ID, with.Cluster = "with", &result.Cluster{PerfMetricNames: []string{"listed"}}
		with.PerfMetrics = slices.Concat(costing("listed", 5)[0].PerfMetrics, own)
		require.NoError(t, store.SaveRecord(t.Context(), s, without))
		require.NoError(t, store.SaveRecord(t.Context(), s, with))
		for baseline, now := range map[string]result.Record{"with": without, "without": with} {
			for _, settings := range []protocol.NoRegression{{}, {Baseline: []string{baseline}}} {
				out, err := Gate(t.Context(), s, now, settings)
				require.NoError(t, err)
				assert.True(t, out.Gate.Passed, out.Gate.Reason)
			}
		}
	}
}
