package report

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/metrics/gate"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
)

func judged(t *testing.T, record result.Record, gates ...string) result.Record {
	var err error
	record.Gates, err = gate.Judge(protocol.JudgeInput{Gates: gates, Params: record.Params, Steps: record.Steps})
	require.NoError(t, err)
	return record
}

func TestMargins(t *testing.T) {
	record := ended("run", 41, 60)
	record.Params = map[string]any{"users": 3.0}
	record.Steps[0].Metrics = map[string]any{"availability": 0.999, "throughput": 18.0, "failures": 0.0, "p99": 100.00001, "mode": "fast"}
	for expr, want := range map[string][]string{
		"traffic.availability > 0.9999":         {"0.999 > 0.9999: 0.0009 short (10× the failures allowed)"},
		"traffic.availability >= 0.99":          {"0.999 ≥ 0.99: 0.009 to spare (used 10% of the failures allowed)"},
		"traffic.throughput > users * 10 * 0.8": {"18 > 24: 6 short (25%)"},
		"12 < traffic.throughput":               {"18 > 12: 6 to spare (50%)"},
		"10 < traffic.throughput < 15":          {"18 > 10: 8 to spare (80%)", "18 < 15: 3 over (20%)"},
		"traffic.failures <= 0":                 {"0 ≤ 0: at the limit"},
		"(traffic.absent ?? 2) > 0":             {"2 > 0: 2 to spare"},
		"traffic.p99 < 100":                     {"100.00001 < 100: 0.00001 over (under 0.01%)"},
		"traffic.absent < 1":                    nil,
		"traffic.mode == 'fast'":                nil,
		"1 / traffic.failures > 1":              nil,
		"traffic.p99 < 1 || traffic.p99 > 2":    nil,
	} {
		row := (&run{Record: judged(t, record, expr)}).GateRows()[0]
		var got []string
		holds := true
		for _, m := range row.Margins {
			got, holds = append(got, m.Value+" "+m.Limit+": "+m.Text), holds && m.Holds
		}
		assert.Equal(t, want, got, expr)
		assert.True(t, want == nil || holds == (row.Status == result.Passed), expr)
	}
}

func TestTheCostliestKillIsNamedAmongAllThatAreStored(t *testing.T) {
	f, record := newFixture(t), ended("run", 41, 300)
	record.Steps[0].Metrics["failures"] = 50.0
	record.Steps = append(record.Steps, result.Step{ID: "kill_pods", Kind: "kill_pods", Status: result.Passed, Attempt: 1})
	all := []result.Fault{fault(1, 10, 20, 40), fault(2, 100, 20, 0), fault(3, 200, 20, 7)}
	record.Faults, record.FaultsOmitted = all[1:], 1
	require.NoError(t, store.PutJSON(t.Context(), f, store.AttemptOf("run", 1).Faults(), protocol.Faults{Faults: all}))
	f.series("run", 1, "traffic", steady(t, began, 300, func(at int, l *line) {
		l.Failures, l.OutageMS = map[int]int64{12: 40, 205: 7, 230: 3}[at], map[int]int64{206: 4500}[at]
	}))

	r := f.plotted(record)
	assert.Equal(t, "Kill 1 cost the most: 40 failed requests", r.FaultImpact().Headline)
	assert.Equal(t, "That is 80% of the run's 50. Requests failed after 2 of 3 kills. The longest outage after a kill, 4.5s, followed kill 3.",
		r.FaultImpact().Detail)
	assert.Equal(t, []int64{0, 0, 3}, []int64{r.Kills[0].FailedLater, r.Kills[1].FailedLater, r.Kills[2].FailedLater})
	assert.Equal(t, "#1 worker: 40 failed", r.Loads[0].Whole.Charts[0].Labels[0].Text)
	assert.Contains(t, f.render(Markdown, record), "**Kill 1 cost the most: 40 failed requests.**")
}

func TestATollClaimsOnlyWhatWasMeasured(t *testing.T) {
	unknown, lasting, saved := fault(1, 10, 20, 0), fault(1, 10, 0, 9), fault(1, 10, 20, 0)
	unknown.FailedRequests, lasting.RecoveredAfterS, saved.FirstTryFailures = nil, nil, new(int64(4))
	for want, faults := range map[string][]result.Fault{
		"1 kill, at an unknown cost":                   {unknown},
		"2 kills, of which a load measured 1":          {unknown, fault(2, 50, 1, 0)},
		"Retries saved 4 requests":                     {saved},
		"It overlaps 1 other kill":                     {lasting, fault(2, 50, 1, 3)},
		"most: 1 failed request 1 other cost as much.": {fault(1, 10, 2, 1), fault(2, 50, 1, 1)},
	} {
		record := ended("run", 40, 60)
		record.Faults = faults
		impact := gather(t.Context(), nil, record).FaultImpact()
		assert.Contains(t, impact.Headline+" "+impact.Detail, want)
	}
}

func TestSegmentsAndKeptStepsComeFromTheirOwnAttempts(t *testing.T) {
	f, first := newFixture(t), ended("run", result.ExitLost, 100)
	first.Reason = "the node was lost"
	record := ended("run", 0, 1040)
	record.Attempt, record.StartedAt = 2, after(1000)
	record.Attempts = []result.Attempt{{Attempt: 1, Status: result.InfraError, ExitCode: 16, Reason: first.Reason, StartedAt: began, EndedAt: after(100)}}
	record.Steps = []result.Step{
		{ID: "early", Kind: "load", Status: result.Passed, Attempt: 1, StartedAt: began, EndedAt: after(20)},
		{ID: "traffic", Kind: "load", Status: result.Passed, Attempt: 2, StartedAt: after(1000), EndedAt: after(1040), Segments: []result.Segment{
			{Attempt: 1, StartedAt: after(20), EndedAt: after(80)}, {Attempt: 2, StartedAt: after(1000), EndedAt: after(1040)},
		}},
	}
	record.Faults = []result.Fault{fault(1, 70, 0, 5)}
	record.Faults[0].RecoveredAfterS = nil
	f.save(first, record)
	f.series("run", 1, "early", steady(t, began, 20, nil))
	f.series("run", 1, "traffic", steady(t, after(20), 70, nil))
	f.series("run", 2, "traffic", steady(t, after(1000), 40, nil))

	r := f.plotted(record)
	var plots []string
	for _, load := range r.Loads {
		plots = append(plots, fmt.Sprint(load.Whole.Title, ": ", len(load.Whole.Readings), load.Whole.Backdrop.Legend))
	}
	assert.Equal(t, []string{
		"early, kept from attempt 1: 20 []",
		"traffic, segment 1 of 2, from attempt 1: 70 [{skip left out of the figures} {shade worst the costliest fault} {moment fault}]",
		"traffic, segment 2 of 2, from attempt 2: 40 []",
	}, plots)
	assert.Empty(t, r.Earlier[0].Loads, "its series is plotted as a segment")
	for _, format := range Formats {
		assert.Contains(t, f.render(format, record), "in 2 segments, not continuous", format.Name)
	}
	assert.Contains(t, f.render(HTML, record), first.Reason)
	assert.Contains(t, f.render(Markdown, record), first.Reason)
}

func TestALateSaveLeavesTheLaterAttemptsReports(t *testing.T) {
	f, first, second := newFixture(t), ended("run", 41, 60), ended("run", 0, 60)
	second.Attempt = 2
	f.save(first, second)
	require.NoError(t, Save(t.Context(), f, second))
	require.NoError(t, Save(t.Context(), f, first))
	for _, format := range Formats {
		read := func(key string) string {
			content, err := f.Get(t.Context(), key)
			require.NoError(t, err)
			return string(content)
		}
		assert.Equal(t, f.render(format, second), read(store.ReportKey("run", format.Extension)))
		assert.Equal(t, f.render(format, first), read(store.AttemptOf("run", 1).Report(format.Extension)))
	}
}

func TestWhatCannotBeReadIsSaid(t *testing.T) {
	f, record := newFixture(t), ended("run", 0, 180)
	keys := store.AttemptOf("run", 1)
	f.series("run", 1, "traffic", steady(t, began, 180, nil))
	second := filepath.Join(f.dir, keys.Series("traffic").Key(2))
	require.NoError(t, os.Remove(second))
	require.NoError(t, os.Mkdir(second, 0o755))
	f.put(keys.Plan(), []byte("{"))
	page := f.render(HTML, record)
	assert.Contains(t, page, "The series of traffic could not be read")
	assert.Contains(t, page, "The plan could not be read")

	late, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	r := gather(t.Context(), f, record)
	addPlots(late, f, r)
	assert.Contains(t, strings.Join(r.Missing, "\n"), "could be read in time")
}

func TestShortOfTimeTheCountsComeBeforeTheLatencies(t *testing.T) {
	f, record := newFixture(t), ended("run", 0, 60)
	f.series("run", 1, "traffic", steady(t, began, 60, nil))
	r := gather(t.Context(), f, record)
	addPlots(endsSoon{t.Context()}, f, r)
	assert.Equal(t, "59s\n100 good/s", r.Loads[0].Whole.Readings[59].Text)
	assert.Contains(t, r.Missing[0], "Not all latencies of traffic")
}

// endsSoon has a near deadline that never comes.
type endsSoon struct{ context.Context }

func (endsSoon) Deadline() (time.Time, bool) { return time.Now().Add(time.Second), true }

func TestEachMetricIsPlottedOverReleasesWithItsBand(t *testing.T) {
	f := newFixture(t)
	var record result.Record
	for i, value := range []float64{100, 102, 99, 101, 98, 100, 70} {
		record = ended(fmt.Sprint("nightly-", i), 0, 60)
		record.StartedAt, record.UnderTest = after(float64(i)), []string{"image"}
		record.Params = map[string]any{"image": fmt.Sprintf("rayproject/ray:2.%d.0", 48+i)}
		record.PerfMetrics = []result.PerfMetric{{Name: "traffic_throughput", Value: value, Type: result.Throughput}}
		f.save(record)
	}
	trends := f.plotted(record).Trends
	require.Len(t, trends, 1)
	assert.Equal(t, result.Regressed, trends[0].Verdict)
	assert.Equal(t, []key{{"band", "unchanged, by the noise of 6 runs"}}, trends[0].Legend)
	assert.Len(t, trends[0].Dots, 7)
	assert.Equal(t, "2.54.0", trends[0].Releases[0].Text)
	assert.Contains(t, f.render(HTML, record), `<circle class="last bad"`)
}

func TestMarkdownFitsACommentAndKeepsWhatFailed(t *testing.T) {
	record := ended("run", 41, 60)
	record.Reason = strings.Repeat("é", 100_000)
	for i := range 400 {
		name := fmt.Sprint(strings.Repeat("n", 400), i)
		record.Steps = append(record.Steps, result.Step{ID: name, Status: result.Passed, Attempt: 1, Metrics: map[string]any{name: name}})
		record.Gates = append(record.Gates, result.Gate{Expr: name, Passed: true})
		record.Runs = append(record.Runs, result.Member{ID: name, Status: result.Skipped, Reason: name})
		record.Attempts = append(record.Attempts, result.Attempt{Attempt: i, Status: result.Failed, Reason: name})
	}
	record.Gates = append(record.Gates, result.Gate{Expr: "the.last > 1", Reason: "it is not"})
	text := newFixture(t).render(Markdown, record)
	assert.Less(t, len(text), 65_536)
	assert.Contains(t, text, "| ❌ | `the.last > 1` |")
	assert.Contains(t, text, "The HTML report has what does not fit here.")
}

func TestAnInconclusiveGateIsNotShownAsTheProductsFailure(t *testing.T) {
	r := &run{Record: result.Record{Status: result.Failed, Gates: []result.Gate{
		{Expr: "a", Reason: "too slow"}, {Expr: "b", Reason: "the load was too short", Inconclusive: true},
	}}}
	rows := r.GateRows()
	assert.Equal(t, []result.Status{result.Failed, result.InfraError}, []result.Status{rows[0].Status, rows[1].Status})
}

func TestAPageHasFaultsByKindTrialsAndArtifacts(t *testing.T) {
	record := ended("run", 0, 100)
	for i, recovery := range []float64{9, 2, 4} {
		record.Faults = append(record.Faults, result.Fault{
			Step: "chaos", Index: i + 1, Kind: "freeze", Role: "gcs", Target: "gcs_server", At: after(float64(20 * i)), RecoveredAfterS: &recovery, FailedRequests: new(int64(5)),
		})
	}
	record.Steps[0].Artifacts = []result.Artifact{{Name: "a b.txt"}}
	record.Steps[0].Trials = []result.Trial{{Rate: 10, Holds: true, Metrics: map[string]float64{"latency_p50_ms": 5, "latency_p99_ms": 9}}}
	page := newFixture(t).render(HTML, record)
	assert.Contains(t, page, `<td>freeze<td>gcs<td class="n">3<td class="n">4s<td class="n">9s<td class="n">15`)
	assert.Contains(t, page, "Latency against rate")
	assert.Contains(t, page, `href="../run/attempt-1/steps/traffic/artifacts/a%20b.txt"`)
}
