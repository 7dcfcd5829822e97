package compare

import (
	"context"
	"slices"
	"time"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
)

// Series is a perf metric over the runs of a test.
type Series struct {
	Name string          `json:"name"`
	Type result.PerfType `json:"type"`
	// Points has the oldest first.
	Points []Point `json:"points"`
	// Band is what the last run is held against. It is nil if no run before that passed.
	Band *Band `json:"band"`
	// Verdict is that of the last run.
	Verdict result.Change `json:"verdict"`
}

// Point is one run's value.
type Point struct {
	RunID string `json:"run_id"`
	// Release is the values of the params under test, or else Ray's version. It may be empty.
	Release string        `json:"release"`
	Time    time.Time     `json:"time"`
	Value   float64       `json:"value"`
	Status  result.Status `json:"status"`
}

// Band is the values that count as unchanged.
type Band struct {
	Centre float64 `json:"centre"`
	Low    float64 `json:"low"`
	High   float64 `json:"high"`
	// Measured says that it is from the noise of Runs runs, and not from a fixed threshold.
	Measured bool `json:"measured"`
	Runs     int  `json:"runs"`
}

// History gives each perf metric over at most limit runs, of which record is the last.
// The others are the earlier ones of the same test, size and params, but for those
// under test. The bands are those of the record's own gate, or else of `last: 10`.
func History(ctx context.Context, s store.Store, record result.Record, limit int) ([]Series, error) {
	if record.Kind != "" {
		return nil, nil
	}
	runs, baseline := []Run{RunOf(record)}, []Run{}
	_, err := Search(ctx, s, record.Test, func(r result.Record) bool {
		if isRegular(r) && r.ID != record.ID && !r.StartedAt.After(record.StartedAt) && difference(r, record) == "" {
			if len(runs) < limit && len(r.PerfMetrics) > 0 {
				runs = append(runs, RunOf(r))
			}
			if len(baseline) < DefaultLast && r.Status == result.Passed {
				baseline = append(baseline, RunOf(r))
			}
		}
		return len(runs) < limit || len(baseline) < DefaultLast
	})
	if err != nil {
		return nil, err
	}
	slices.Reverse(runs)
	slices.Reverse(baseline)
	metrics := Compare(protocol.NoRegression{}, Pair{New: RunOf(record), Baseline: baseline, LeadsUp: true}).Metrics
	var all []Series
	for _, metric := range metrics {
		if record.Comparison != nil {
			if i := slices.IndexFunc(record.Comparison.Metrics, func(m result.ComparedMetric) bool { return m.Name == metric.Name }); i >= 0 {
				metric = record.Comparison.Metrics[i]
			}
		}
		if series := seriesOf(metric, runs); len(series.Points) > 0 {
			all = append(all, series)
		}
	}
	return all, nil
}

func seriesOf(metric result.ComparedMetric, runs []Run) Series {
	series := Series{Name: metric.Name, Type: metric.Type, Verdict: metric.Verdict}
	if metric.Baseline != nil && metric.Low != nil && metric.High != nil {
		series.Band = &Band{Centre: *metric.Baseline, Low: *metric.Low, High: *metric.High, Measured: metric.Noise != nil, Runs: metric.Runs}
	}
	for _, run := range runs {
		if figure, ok := run.Figure(metric.Name); ok && figure.Usable() && worse(figure.Type) == worse(metric.Type) {
			series.Points = append(series.Points, Point{RunID: run.ID, Release: Release(run.Record), Time: run.StartedAt, Value: figure.Value, Status: run.Status})
		}
	}
	return series
}

// Latest gives the last run of a test that has perf metrics and that `wanted` takes, if there is one.
func Latest(ctx context.Context, s store.Store, test string, wanted func(result.Record) bool) (result.Record, bool, error) {
	return latest(ctx, s, test, func(r result.Record) bool { return isRegular(r) && len(r.PerfMetrics) > 0 && wanted(r) })
}

func latest(ctx context.Context, s store.Store, test string, wanted func(result.Record) bool) (last result.Record, found bool, err error) {
	_, err = Search(ctx, s, test, func(r result.Record) bool {
		if found = wanted(r); found {
			last = r
		}
		return !found
	})
	return last, found, err
}
