package compare

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
)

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
	origin := func(r result.Record) string { return cmp.Or(r.Labels["suite"], r.ID) }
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
