package cli

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
)

// saveSuite stores a matrix of one test. A member with no cost was skipped, and the one called shaky is unstable.
func saveSuite(t *testing.T, s store.Store, id string, day int, costs map[string]float64) {
	suite := result.Record{ID: id, Test: "release", Kind: result.KindSuite, StartedAt: time.Date(2026, 1, day, 0, 0, 0, 0, time.Local)}
	for _, name := range slices.Sorted(maps.Keys(costs)) {
		suite.Runs = append(suite.Runs, result.Member{ID: id + "." + name, Name: name, Test: "soak", Unstable: name == "shaky"})
		if costs[name] > 0 {
			savePassed(t, s, result.Record{
				ID: id + "." + name, Test: "soak", StartedAt: suite.StartedAt, Params: map[string]any{"shape": name},
				Labels: map[string]string{"suite": id}, PerfMetrics: []result.PerfMetric{{Name: "mb", Type: result.Cost, Value: costs[name]}},
			})
		}
	}
	savePassed(t, s, suite)
}

func TestCompareAndHistoryOfSuites(t *testing.T) {
	s := homeStore(t)
	saveSuite(t, s, "mon", 1, map[string]float64{"big": 1000, "small": 10, "shaky": 5})
	saveSuite(t, s, "tue", 2, map[string]float64{"big": 1000, "small": 10, "shaky": 50})
	saveSuite(t, s, "wed", 3, map[string]float64{"big": 2000, "small": 0})

	for _, args := range [][]string{{"--baseline", "mon"}, {"--last", "3"}} {
		_, verdicts := compared(t, 0, append(args, "tue")...)
		assert.Equal(t, map[string]result.Change{"big/mb": "unchanged", "small/mb": "unchanged", "shaky/mb": "regressed"}, verdicts, args)
	}
	_, verdicts := compared(t, 41, "wed", "--baseline", "mon", "--baseline", "tue")
	assert.Equal(t, map[string]result.Change{"big/mb": "regressed", "small/mb": "missing", "shaky/mb": "missing"}, verdicts)
	_, verdicts = compared(t, 41, "wed", "--last", "3", "--accept", "wed")
	assert.Equal(t, map[string]result.Change{"big/mb": "unchanged", "small/mb": "missing"}, verdicts)
	out, _ := invoke(t, 41, "", "compare", "wed.big", "--baseline", "mon")
	assert.Regexp(t, `<= 1150 +regressed\n\nBaseline: mon.big\n`, out)

	out, _ = invoke(t, 0, "", "history", "release")
	assert.Contains(t, out, "===== big =====\nsoak: the runs like wed.big\n\nmb (lower is better): regressed")
	assert.Contains(t, out, "===== small =====\nsoak: the runs like wed.small\n\nmb (lower is better): missing")
	out, _ = invoke(t, 0, "", "history", "tue", "--metric", "small/mb", "--json")
	assert.Contains(t, out, `"run_id": "mon.small"`)
	assert.NotRegexp(t, "big|wed", out)
	invoke(t, 10, "", "history", "release", "--metric", "gb")
	invoke(t, 10, "", "history", "release", "--size", "smoke")
	invoke(t, 10, "", "history", "../no such")
}
