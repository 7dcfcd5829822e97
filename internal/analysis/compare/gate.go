package compare

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
)

// NotCompared is said in place of a verdict if there is no baseline.
const NotCompared = "there is no baseline yet, so nothing was compared"

// Gate judges no_regression. A test's first run passes it, or none could ever become
// a baseline, but its reason says that nothing was compared.
func Gate(ctx context.Context, s store.Store, record result.Record, settings protocol.NoRegression) (out protocol.RegressionOutcome, err error) {
	out.Gate.Expr = "no_regression"
	finder, pair, reason := Finder{Store: s}, Pair{New: RunOf(record)}, ""
	if len(settings.Baseline) > 0 {
		reason, err = finder.pinned(ctx, &pair, settings.Baseline)
	} else {
		err = finder.Last(ctx, &pair, cmp.Or(settings.Last, DefaultLast))
	}
	if err == nil {
		err = finder.Accepted(ctx, &pair, settings.Accept)
	}
	if err != nil || reason != "" {
		out.Gate.Reason = "no_regression: " + reason
		return out, err
	}
	c := Compare(settings, pair)
	c.Notes = append(finder.Notes, c.Notes...)
	out.Comparison, out.Gate.Values = &c, map[string]any{"baseline_runs": len(c.BaselineRuns)}
	out.Gate.Reason = Failure(c)
	switch {
	case out.Gate.Reason != "":
		if !slices.ContainsFunc(c.Metrics, func(m result.ComparedMetric) bool {
			return m.Verdict == result.MetricMissing || m.Verdict == result.Regressed && !excused(record.Steps, m)
		}) {
			out.Gate.Inconclusive = true
			out.Gate.Reason += series.Inconclusive
		}
	case len(c.Metrics) == 0:
		out.Gate.Reason = "no_regression: the run has no perf metrics to compare"
	case len(c.BaselineRuns) == 0 && len(settings.Baseline) > 0:
		out.Gate.Reason = "no_regression: the pinned runs have none of the run's perf metrics"
	case len(c.BaselineRuns) == 0:
		out.Gate.Passed, out.Gate.Reason = true, NotCompared
	default:
		out.Gate.Passed = true
	}
	return out, nil
}

// excused says whether a metric might not have regressed under a generator that kept up.
func excused(steps []result.Step, m result.ComparedMetric) bool {
	best, known := series.PerfUpperBound(steps, m.Name)
	if m.Type == result.Latency {
		return known && m.High != nil && best <= *m.High
	}
	return known && m.Low != nil && best >= *m.Low
}

// Failure names the metrics that regressed or are missing. It is empty if none did.
func Failure(c result.Comparison) string {
	const most = 5
	var reasons []string
	for _, m := range c.Metrics {
		switch {
		case m.Verdict == result.MetricMissing:
			reasons = append(reasons, m.Name+" is missing")
		case m.Drift != nil:
			reasons = append(reasons, fmt.Sprintf("%s regressed by %.1f%% over %d runs", m.Name, 100*max(*m.Drift, -*m.Drift), m.Runs+1))
		case m.Verdict == result.Regressed && m.Change != nil:
			reasons = append(reasons, fmt.Sprintf("%s regressed by %.1f%%", m.Name, 100*max(*m.Change, -*m.Change)))
		case m.Verdict == result.Regressed:
			reasons = append(reasons, m.Name+" regressed from 0")
		}
	}
	if len(reasons) > most {
		reasons = append(reasons[:most], fmt.Sprintf("and %d more", len(reasons)-most))
	}
	return strings.Join(reasons, "; ")
}
