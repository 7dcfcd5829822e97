package compare

import (
	"encoding/json"
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/analysis/noise"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
)

func reporting(name string, kind result.PerfType, values ...float64) (metrics []result.PerfMetric) {
	for _, value := range values {
		metrics = append(metrics, result.PerfMetric{Name: name, Type: kind, Value: value})
	}
	return metrics
}

func runsOf(kind result.PerfType, values ...float64) (runs []Run) {
	for i, value := range values {
		runs = append(runs, Run{Name: fmt.Sprint("old-", i), Record: result.Record{PerfMetrics: reporting("m", kind, value)}})
	}
	return runs
}

func TestVerdicts(t *testing.T) {
	const up, down = result.Throughput, result.Latency
	type values = []float64
	quiet, nan := values{100, 100.5, 99.5, 100.2, 99.8}, math.NaN()
	for name, c := range map[string]struct {
		kind     result.PerfType
		old, now values
		want     result.Change
		note     string
	}{
		"at the threshold":            {up, values{100}, values{85}, result.Unchanged, ""},
		"past the threshold":          {up, values{100}, values{84.9}, result.Regressed, ""},
		"a lower latency":             {down, values{100}, values{80}, result.Improved, ""},
		"a higher latency":            {down, values{100}, values{116}, result.Regressed, ""},
		"four runs measure no noise":  {up, quiet[:4], values{90}, result.Unchanged, ""},
		"five do":                     {up, quiet, values{90}, result.Regressed, ""},
		"under the minimum effect":    {up, quiet, values{96}, result.Unchanged, ""},
		"within the noise":            {up, values{100, 112, 88, 106, 94}, values{80}, result.Unchanged, ""},
		"noise that hides all":        {down, values{30, 250, 46, 35, 200}, values{900}, result.Unchanged, "too noisy to show a factor of two"},
		"a wild baseline run":         {up, values{100, 101, 20, 99, 100}, values{85}, result.Regressed, "old-2 is an outlier"},
		"a baseline run at zero":      {up, values{100, 101, 0, 99, 100}, values{85}, result.Regressed, "old-2 is an outlier"},
		"a baseline that is constant": {up, values{7, 7, 7, 7, 7}, values{6}, result.Regressed, ""},
		"zero stays zero":             {down, values{0}, values{0}, result.Unchanged, ""},
		"up from zero":                {down, values{0, 0, 0, 0, 0}, values{1}, result.Regressed, ""},
		"often zero":                  {down, values{0, 1, 0, 2, 0}, values{2}, result.Unchanged, ""},
		"down to zero":                {up, quiet, values{0}, result.Regressed, ""},
		"negative":                    {down, values{5}, values{-1}, result.MetricMissing, "its value, -1, is negative"},
		"not a number":                {up, values{5}, values{nan}, result.MetricMissing, "its value is not a finite number"},
		"infinite, with no baseline":  {up, nil, values{math.Inf(1)}, result.MetricMissing, "its value is not a finite number"},
		"absent":                      {up, values{5}, nil, result.MetricMissing, ""},
		"no baseline":                 {up, nil, values{5}, result.MetricNew, ""},
		"no usable baseline":          {up, values{nan, -1}, values{5}, result.MetricNew, "no usable value in old-0, old-1"},
		"twice the same":              {up, values{100}, values{100, 100}, result.Unchanged, ""},
		"twice, throughput":           {up, values{100}, values{50, 100}, result.Regressed, "the worst of 2 values"},
		"twice, latency":              {down, values{100}, values{200, 100}, result.Regressed, "the worst of 2 values"},
		"beyond any ratio":            {down, values{1e-300}, values{1e300}, result.Regressed, ""},
	} {
		got := Compare(protocol.NoRegression{}, Pair{New: RunOf(result.Record{PerfMetrics: reporting("m", c.kind, c.now...)}), Baseline: runsOf(c.kind, c.old...)})
		require.Len(t, got.Metrics, 1, name)
		assert.Equal(t, c.want, got.Metrics[0].Verdict, name)
		assert.Equal(t, c.note, got.Metrics[0].Note, name)
		assert.Equal(t, c.want == result.Regressed || c.want == result.MetricMissing, Failure(got) != "", name)
		_, err := json.Marshal(got)
		assert.NoError(t, err, name)
	}
}

func TestAMetricThatChangedItsTypeIsNotCompared(t *testing.T) {
	got := Compare(protocol.NoRegression{}, Pair{New: runsOf(result.Latency, 50)[0], Baseline: runsOf(result.Throughput, 100)})
	assert.Equal(t, result.MetricMissing, got.Metrics[0].Verdict)
}

func TestAMetricThatWasDroppedLongAgoIsNotMissing(t *testing.T) {
	baseline := runsOf(result.Throughput, 1, 1, 1)
	baseline[0].PerfMetrics = append(baseline[0].PerfMetrics, reporting("dropped", result.Latency, 1)...)
	baseline[2].PerfMetrics = append(baseline[2].PerfMetrics, reporting("added", result.Latency, 1)...)
	assert.Equal(t, "added is missing", Failure(Compare(protocol.NoRegression{}, Pair{New: baseline[1], Baseline: baseline})))
}

func TestTheClosestSettingOfAMetricCounts(t *testing.T) {
	share := func(s protocol.Share) *protocol.Share { return &s }
	settings := protocol.NoRegression{Limits: protocol.Limits{MinEffect: share(0.01)}, Ignore: []string{"typo"}, Metrics: map[string]protocol.Limits{
		"*": {Threshold: share(0.2)}, "dashboard_*": {Threshold: share(0.3)}, "dashboard_x": {Threshold: share(0.4)}, "a[1]/*": {MinEffect: share(0.5)},
	}}
	for name, want := range map[string][2]float64{"x": {0.01, 0.2}, "dashboard_y": {0.01, 0.3}, "dashboard_x": {0.01, 0.4}, "a[1]/b/c": {0.5, 0.2}} {
		limits := limitsFor(withLimits(noise.DefaultLimits, settings.Limits), settings, name)
		assert.Equal(t, want, [2]float64{limits.MinEffect, limits.Threshold}, name)
	}
	assert.Contains(t, Compare(settings, Pair{New: runsOf(result.Latency, 1)[0]}).Notes, "no metric is called typo, so its setting has no effect")
}
