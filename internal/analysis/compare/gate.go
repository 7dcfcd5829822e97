package compare

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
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
	case len(c.BaselineRuns) == 0 && OnlyMonitored(pair):
		out.Gate.Passed, out.Gate.Reason = true, NotCompared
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
	if worse(m.Type) > 0 {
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

const (
	// loneRuns is how many earlier runs, each with a value of its own, show that a param
	// differs in every run. After one, a new value may just begin another history.
	loneRuns = 2
	// lookBack bounds the runs that are read for that.
	lookBack = 200
)

// CheckComparable refuses a run that is about to start if its no_regression gate would never
// compare anything, because a param such as a build's number gives each run a history of its own.
func CheckComparable(ctx context.Context, s store.Store, run result.Record, settings protocol.NoRegression) error {
	if len(settings.Baseline) > 0 || run.Labels[protocol.BisectLabel] != "" {
		return nil
	}
	// The earlier runs, the latest first, by the names of the params in which they differ from this one.
	groups, read := map[string][]result.Record{}, 0
	_, err := Search(ctx, s, run.Test, func(r result.Record) bool {
		read++
		if isRegular(r) && r.Status == result.Passed && r.Size == run.Size {
			names := DifferingParams(r.Params, run.Params, slices.Concat(r.UnderTest, run.UnderTest)...)
			if !slices.ContainsFunc(names, func(name string) bool { return slices.Contains(settings.Per, name) }) {
				key := strings.Join(names, ", ")
				groups[key] = append(groups[key], r)
			}
		}
		return groups[""] == nil && read < lookBack
	})
	if err != nil || groups[""] != nil {
		return err
	}
	for _, names := range slices.Sorted(maps.Keys(groups)) {
		if earlier := groups[names]; differInEveryRun(append([]result.Record{run}, earlier...)) {
			return verdict.Newf(result.ExitInvalidInput, "no_regression would never compare: %s, %s and this run all differ in %s, and only runs with the same params are compared. "+
				"If that names what is being tested, list it in under_test; if it only names the run, make it a --label; "+
				"if each value needs a history of its own, list it in no_regression.per", earlier[1].ID, earlier[0].ID, names)
		}
	}
	return nil
}

// differInEveryRun says whether the latest runs are each like no other. Runs of one suite
// that differ are a matrix, whose values come again with the next suite.
func differInEveryRun(runs []result.Record) bool {
	if len(runs) <= loneRuns {
		return false
	}
	origin := func(r result.Record) string { return cmp.Or(r.Labels[suiteLabel], r.ID) }
	for i, run := range runs[:1+loneRuns] {
		if slices.ContainsFunc(runs[i+1:], func(other result.Record) bool { return difference(other, run) == "" || origin(other) == origin(run) }) {
			return false
		}
	}
	return true
}

// HasHistory says whether the store has a run of a test that could be a baseline.
func HasHistory(ctx context.Context, s store.Store, test string) (bool, error) {
	_, found, err := Latest(ctx, s, test, func(r result.Record) bool { return r.Status == result.Passed })
	return found, err
}
