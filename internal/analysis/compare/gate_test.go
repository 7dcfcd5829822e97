package compare

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
)

// nightly is a store that gets a run of one test each day.
type nightly struct {
	store.Store
	t     *testing.T
	day   int
	reads atomic.Int64
}

func newNightly(t *testing.T) *nightly {
	s, err := store.Open(t.TempDir())
	require.NoError(t, err)
	return &nightly{Store: s, t: t}
}

func (n *nightly) Get(ctx context.Context, key string) ([]byte, error) {
	n.reads.Add(1)
	return n.Store.Get(ctx, key)
}

func (n *nightly) next(speed, latency float64) result.Record {
	n.day++
	return result.Record{
		Schema: 1, ID: fmt.Sprint("day-", n.day), Test: "soak", Attempt: 1, Status: result.Passed, ExitCode: new(0),
		StartedAt: time.Date(2026, 1, n.day, 0, 0, 0, 0, time.UTC), UnderTest: []string{"version"},
		Params:      map[string]any{"version": fmt.Sprint("2.", n.day), "users": 5},
		PerfMetrics: slices.Concat(reporting("speed", result.Throughput, speed), reporting("latency", result.Latency, latency)),
	}
}

func (n *nightly) save(record result.Record) {
	require.NoError(n.t, store.PutJSON(n.t.Context(), n, store.RecordKey(record.ID), record))
}

// run judges the next day's run, and stores it with its verdict.
func (n *nightly) run(settings protocol.NoRegression, speed, latency float64) protocol.RegressionOutcome {
	record := n.next(speed, latency)
	out, err := Gate(n.t.Context(), n, record, settings)
	require.NoError(n.t, err)
	if record.Comparison = out.Comparison; !out.Gate.Passed {
		record.Status, record.ExitCode = result.Failed, new(41)
	}
	n.save(record)
	return out
}

func TestTheFirstRunClaimsNoComparison(t *testing.T) {
	out := newNightly(t).run(protocol.NoRegression{}, 100, 10)
	assert.Equal(t, result.Gate{Expr: "no_regression", Passed: true, Reason: NotCompared, Values: map[string]any{"baseline_runs": 0}}, out.Gate)
	assert.Equal(t, result.MetricNew, out.Comparison.Metrics[0].Verdict)
}

func TestARunWithNothingToCompareFails(t *testing.T) {
	out := newNightly(t).run(protocol.NoRegression{Ignore: []string{"*"}}, 100, 10)
	assert.False(t, out.Gate.Passed)
}

func TestOnlyPassingRunsOfTheSameKindAreABaseline(t *testing.T) {
	n := newNightly(t)
	for _, change := range []func(*result.Record){
		func(*result.Record) {},
		func(r *result.Record) { r.TestDigest = "edited" },
		func(r *result.Record) { r.Params["users"] = 5.0 },
		func(r *result.Record) { r.Test = "other" },
		func(r *result.Record) { r.Size = "smoke" },
		func(r *result.Record) { r.Params["users"] = 6 },
		func(r *result.Record) { r.Status, r.ExitCode = result.Failed, new(41) },
		func(r *result.Record) { r.Status, r.ExitCode = result.Running, nil },
		func(r *result.Record) { r.Kind = result.KindSuite },
		func(r *result.Record) { r.Labels = map[string]string{protocol.BisectLabel: "b"} },
		func(r *result.Record) { r.StartedAt = r.StartedAt.AddDate(1, 0, 0) },
	} {
		record := n.next(100, 10)
		change(&record)
		n.save(record)
	}
	require.NoError(t, n.Create(t.Context(), "torn/result.json", []byte("{")))

	got := n.run(protocol.NoRegression{Last: 2}, 100, 10).Comparison
	assert.Equal(t, []string{"day-2", "day-3"}, got.BaselineRuns)
	assert.Contains(t, got.Notes[0], "torn")
}

func TestAPinnedBaselineCatchesADriftSoonerThanTheLatestRuns(t *testing.T) {
	failsOn := func(settings protocol.NoRegression) int {
		n := newNightly(t)
		for _, speed := range []float64{100, 101, 99, 100.5, 99.5} {
			n.save(n.next(speed, 10))
		}
		speed := 100.0
		for week := 1; week <= 20; week++ {
			if speed *= 0.97; !n.run(settings, speed, 10).Gate.Passed {
				return week
			}
		}
		return 0
	}
	assert.Equal(t, 4, failsOn(protocol.NoRegression{Last: 5}))
	assert.Equal(t, 2, failsOn(protocol.NoRegression{Baseline: []string{"day-1", "day-2", "day-3", "day-4", "day-5"}}))

	out := newNightly(t).run(protocol.NoRegression{Baseline: []string{"gone"}}, 100, 10)
	assert.Equal(t, result.Gate{Expr: "no_regression", Reason: "no_regression: the pinned run gone is not in the store"}, out.Gate)
}

func TestASteadyDeclineFailsUntilItIsMendedOrAccepted(t *testing.T) {
	n, settings := newNightly(t), protocol.NoRegression{}
	for speed := 97.0; speed >= 49; speed -= 3 {
		out := n.run(settings, speed, 10)
		assert.Equal(t, speed > 82, out.Gate.Passed, speed)
		if speed == 82 {
			assert.Equal(t, "speed regressed by 15.6% over 6 runs", out.Gate.Reason)
		}
	}
	assert.True(t, n.run(settings, 96, 10).Gate.Passed)
	assert.True(t, n.run(protocol.NoRegression{Accept: []protocol.Accept{{Run: "day-17"}}}, 70, 10).Gate.Passed)

	n = newNightly(t)
	for i := range 5 {
		n.run(settings, 100+3*float64(i), 100+3*float64(i))
	}
	assert.Equal(t, "latency regressed by 14.9% over 6 runs", n.run(settings, 115, 115).Gate.Reason, "a steady gain is no decline")
}

func TestAParamThatDiffersInEveryRunIsRefused(t *testing.T) {
	type run struct {
		build, users int
		suite        string
	}
	// firstRefused gives the number of that run, from 1, or 0.
	firstRefused := func(settings protocol.NoRegression, runs ...run) int {
		n := newNightly(t)
		for i, r := range runs {
			record := n.next(100, 10)
			record.Params["build"], record.Params["users"], record.Labels = r.build, r.users, map[string]string{"suite": r.suite}
			if err := CheckComparable(t.Context(), n, record, settings); err != nil {
				assert.ErrorContains(t, err, "all differ in build, and")
				return i + 1
			}
			n.save(record)
		}
		return 0
	}
	builds := []run{{build: 1}, {build: 2}, {build: 3}}
	assert.Equal(t, 3, firstRefused(protocol.NoRegression{}, builds...))
	assert.Zero(t, firstRefused(protocol.NoRegression{Per: []string{"build"}}, builds...))
	assert.Zero(t, firstRefused(protocol.NoRegression{Baseline: []string{"day-1"}}, builds...))
	assert.Zero(t, firstRefused(protocol.NoRegression{}, run{users: 1}, run{users: 1}, run{users: 2}, run{users: 3}), "two trials beside a history")
	assert.Zero(t, firstRefused(protocol.NoRegression{}, run{0, 1, "a"}, run{0, 2, "a"}, run{0, 3, "a"}, run{0, 4, "b"}, run{0, 1, "b"}), "a matrix that grows")
	assert.Equal(t, 5, firstRefused(protocol.NoRegression{}, run{1, 1, "a"}, run{1, 2, "a"}, run{2, 1, "b"}, run{2, 2, "b"}, run{3, 1, "c"}), "a matrix of each build")
}

func TestAnAcceptedChangeStopsFailingAndHidesNoOther(t *testing.T) {
	for _, settings := range []protocol.NoRegression{{Last: 5}, {Baseline: []string{"day-1", "day-2", "day-3", "day-4", "day-5"}}} {
		n := newNightly(t)
		for range 5 {
			n.save(n.next(100, 10))
		}
		assert.Equal(t, "latency regressed by 100.0%", n.run(settings, 100, 20).Gate.Reason)
		assert.False(t, n.run(settings, 100, 20).Gate.Passed, "a failed run is no baseline")

		settings.Accept = []protocol.Accept{{Run: "day-6", Metrics: []string{"lat*"}}}
		assert.Equal(t, "speed regressed by 10.0%", n.run(settings, 90, 20).Gate.Reason)
		assert.Equal(t, "latency regressed by 50.0%", n.run(settings, 100, 30).Gate.Reason)
		for range 6 {
			assert.True(t, n.run(settings, 100, 20).Gate.Passed)
		}
		assert.Equal(t, settings.Last == 0, slices.Contains(n.run(settings, 100, 20).Comparison.BaselineRuns, "day-6"), "only a pin keeps it for good")
	}
}

func TestHistoryHasFailedRunsButNotInItsBand(t *testing.T) {
	n := newNightly(t)
	for _, speed := range []float64{100, 101, 99, 100, 100, 50, 51, 100} {
		n.run(protocol.NoRegression{}, speed, 10)
	}
	record, err := store.LoadRecord(t.Context(), n, "day-7")
	require.NoError(t, err)
	record.Comparison = nil
	series, err := History(t.Context(), n, record, 3)
	require.NoError(t, err)

	require.Len(t, series, 2)
	assert.Equal(t, result.Regressed, series[0].Verdict)
	assert.Equal(t, &Band{Centre: 100, Low: 95, High: 105, Measured: true, Runs: 5}, series[0].Band)
	require.Len(t, series[0].Points, 3)
	assert.Equal(t, Point{RunID: "day-7", Release: "2.7", Time: record.StartedAt, Value: 51, Status: result.Failed}, series[0].Points[2])
}

func TestALargeStoreIsReadWholeOnlyOnce(t *testing.T) {
	n := newNightly(t)
	for day := range 150 {
		record := n.next(100, 10)
		record.Test = []string{"soak", "chaos", "scale"}[day%3]
		n.save(record)
	}
	first := n.run(protocol.NoRegression{}, 100, 10).Comparison.BaselineRuns
	n.reads.Store(0)
	second := n.run(protocol.NoRegression{}, 100, 10).Comparison.BaselineRuns
	assert.Equal(t, append(first[1:], "day-151"), second)
	assert.Less(t, n.reads.Load(), int64(20))

	records, err := store.Records(t.Context(), n)
	require.NoError(t, err, "the index is not taken for a run")
	assert.Len(t, records, 152)
}
