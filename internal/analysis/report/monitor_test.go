package report

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/monitor/timeseries"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
)

// sampled stores a healthy cluster's samples as change leaves them. One that it clears is left out.
func (f fixture) sampled(runID string, seconds, every int, change func(at int, values map[string]float64)) {
	var chunk bytes.Buffer
	for at, n := 0, 1; at <= seconds; at += every {
		values := map[string]float64{"nodes": 2, "replicas": 4, "disk_mb": 900, "cpu.gcs": 3, "open_files.replica": 40}
		for i, role := range result.Roles[:7] {
			values[timeseries.OfRole("memory_mb", role)] = float64(60+25*i) + math.Round(3*math.Sin(float64(at*(i+1))/170))
		}
		if change != nil {
			change(at, values)
		}
		if len(values) > 0 {
			require.NoError(f.t, json.NewEncoder(&chunk).Encode(timeseries.Sample{At: after(float64(at)), Values: values}))
		}
		if chunk.Len() > 50_000 || at+every > seconds {
			f.put(store.AttemptOf(runID, 1).ClusterSeries().Key(n), chunk.Bytes())
			chunk.Reset()
			n++
		}
	}
}

func healthyCluster() *result.Cluster {
	level := func(v float64) map[string]any {
		return map[string]any{"first": v, "last": v, "min": v, "max": v, "mean": v, "slope_per_h": 0.0}
	}
	return &result.Cluster{Attempt: 1, Metrics: map[string]any{
		"leaks": 0.0, "unmeasured_s": 0.0, "healthy_at_end": true, "nodes": level(2), "replicas": level(4),
		"memory_mb": map[string]any{"proxy": level(188), "replica": level(213)},
	}}
}

const leakSentence = "replica of Model on node 1 leaks memory: it grew from 210 MB to 930 MB in 1h, and did not level off"

// leaking gives an hour's load in which a replica leaks, another crashes, and the dashboard is away for four minutes.
func (f fixture) leaking() result.Record {
	r := ended("run", 41, 3600)
	r.Cluster, r.Reason = healthyCluster(), leakSentence
	r.Cluster.Note = "The workers lived too briefly to tell whether they leak."
	growth := &result.Growth{Of: "memory_mb", Process: "p", From: 210, To: 930, PerHour: 720, PerThousandRequests: 2, FullInS: 36_130}
	r.Cluster.Findings = []result.Finding{
		{Kind: result.Crash, Role: result.Proxy, At: after(200), Count: 2, Reason: "proxy on node 2 died, and Serve started it again"},
		{Kind: result.Leak, Role: result.Replica, Name: "Model", At: after(900), Count: 1, Reason: leakSentence, Growth: growth},
		{
			Kind: result.Exception, Name: "KeyError", At: after(2700), Count: 37, Minor: true,
			Reason:    "replica of Model raised KeyError: 'user'",
			Traceback: "Traceback (most recent call last):\n  File \"model.py\", line 9, in __call__\nKeyError: 'user'",
		},
	}
	r.Gates = []result.Gate{
		{Expr: "cluster.memory_mb.proxy.max < 500", Passed: true, Values: map[string]any{"cluster.memory_mb.proxy.max": 188.0}},
		{Expr: "cluster.leaks == 0", Reason: leakSentence},
	}
	var trace []timeseries.Point
	f.sampled("run", 3600, 5, func(at int, values map[string]float64) {
		values["memory_mb.replica"] += float64(at) / 5
		values["drift"] = math.Round(40 * math.Sin(float64(at)/300))
		trace = append(trace, timeseries.Point{At: after(float64(at)), Value: values["memory_mb.replica"]})
		if at == 200 {
			values["replicas"] = 3
		} else if at > 1800 && at < 2040 {
			clear(values)
		}
	})
	traces, err := json.Marshal(timeseries.Traces{"p": {"memory_mb": trace}})
	require.NoError(f.t, err)
	f.put(store.AttemptOf("run", 1).LeakTraces(), traces)
	f.put(store.AttemptOf("run", 1).Stacks(), []byte(strings.Repeat("Thread 1 (idle)\n    select (selectors.py:468)\n", 5000)))
	f.series("run", 1, "traffic", steady(f.t, began, 3600, nil))
	return r
}

func titles(f figure) (all []string) {
	for _, c := range f.Charts {
		all = append(all, strings.Split(c.Title, ",")[0])
	}
	return all
}

func pathOf(t *testing.T, f figure, title, class string) string {
	require.Contains(t, titles(f), title)
	for _, s := range f.Charts[slices.Index(titles(f), title)].Shapes {
		if s.Class == class {
			return s.Path
		}
	}
	return ""
}

func TestALeakIsTheFirstThingOnThePage(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	page := f.render(HTML, f.leaking())
	assert.Equal(t, 1, strings.Count(page, leakSentence))
	rest := page
	for _, next := range []string{
		"the monitor found a leak and a crash.", leakSentence, "<b>720 MB</b> growth per hour", "<b>2 MB</b> per thousand requests",
		"<b>10h2m</b> until memory is full", "Memory of this process", "proxy on node 2 died", "<summary>Traceback",
		"37 times, first at 2026-03-01 22:45:00 UTC", "lived too briefly", "312 to spare", "see the findings",
		"The rest is in run/attempt-1/cluster/stacks.log", "memory_mb.proxy",
	} {
		var found bool
		_, rest, found = strings.Cut(rest, next)
		require.True(t, found, next)
	}

	// The leak's line ends in the upper right of the first screen, where nothing else is red.
	ends := 0
	for _, top := range redBars(screenshot(t, page, 1280, 800), 2) {
		if top.X > 1100 && top.X < 1200 && top.Y > 200 && top.Y < 400 {
			ends++
		}
	}
	assert.Greater(t, ends, 40)
}

func TestThirtyLeaksDoNotFillThePage(t *testing.T) {
	f := newFixture(t)
	record := f.leaking()
	for i := range 29 {
		leak := record.Cluster.Findings[1]
		leak.Reason = fmt.Sprint("leak ", i)
		record.Cluster.Findings = append(record.Cluster.Findings, leak)
	}
	page := f.render(HTML, record)
	assert.Equal(t, 1, strings.Count(page, leakSentence))
	assert.Equal(t, mostLeakPlots, strings.Count(page, `class="line leak"`))
	assert.Contains(t, page, "26 more serious findings</summary>")
	assert.Contains(t, f.render(Markdown, record), "and 22 more in the HTML report")
}

func TestTheClusterSharesTheAxisOfTheLoad(t *testing.T) {
	f := newFixture(t)
	record := f.leaking()
	f.series("run", 1, "traffic", steady(t, after(100), 3600, nil))
	r := f.plotted(record)
	whole := r.Loads[0].Whole
	assert.Nil(t, r.ClusterFigure)
	assert.Equal(t, []string{"Findings", "Memory in MB", "Replicas", "Nodes", "Query drift", "Good replies a second"}, titles(whole)[:6])
	assert.Equal(t, "M22.22 0V100M2.78 0V100", pathOf(t, whole, "Findings", "found"))
	assert.Equal(t, "M72.22 0V100", pathOf(t, whole, "Findings", "found minor"))
	assert.Equal(t, "M0 0h0L47.22 0M53.89 0h0L97.22 0", pathOf(t, whole, "Nodes", "line rate"))
	assert.Equal(t, box(47.22, 53.89, 0, 100), pathOf(t, whole, "Memory in MB", "gap"))
	assert.Contains(t, pathOf(t, whole, "Replicas", "line rate"), "L2.78 25", "a dip of one sample")
	assert.Equal(t, "-50", whole.Charts[4].Ticks[0].Text)

	record.Cluster.Findings[0].At, record.Cluster.Findings[1].Growth.Of = after(50), "open_files"
	r = f.plotted(record)
	require.NotNil(t, r.ClusterFigure, "the crash came before the load")
	assert.Contains(t, pathOf(t, *r.ClusterFigure, "Findings", "found"), "M1.39 0V100")
	assert.NotEmpty(t, pathOf(t, *r.ClusterFigure, "Open files", "line role replica"))
	assert.Nil(t, r.Findings(1).Serious[0].Plot, "it has no trace")
}

func TestAHealthyJobKeptFromAnEarlierAttempt(t *testing.T) {
	f, record := newFixture(t), ended("run", 0, 600)
	record.Attempt, record.Steps[0].Kind, record.Cluster = 2, "job", healthyCluster()
	f.sampled("run", 300, 5, nil)
	assert.Equal(t, "M0 0h0L50 0", pathOf(t, *f.plotted(record).ClusterFigure, "Nodes", "line rate"), "the samples stop halfway")
	assert.Equal(t, []string{"Memory in MB", "Replicas", "Nodes"}, titles(*f.plotted(record).ClusterFigure))
	const summary = "The monitor found nothing wrong: 2 nodes, 4 replicas, no process above 213 MB (replica), healthy at the end."
	for _, format := range Formats {
		assert.Contains(t, f.render(format, record), summary)
	}
	keep(t, f.render(HTML, record))
	assert.Contains(t, f.render(HTML, record), "What the monitor saw is kept from attempt 1.")

	record.Cluster = &result.Cluster{Attempt: 2}
	assert.Contains(t, f.render(HTML, record), "The monitor has no samples.")
}

func TestMarkdownAndJUnitHaveTheFindings(t *testing.T) {
	f := newFixture(t)
	record := f.leaking()
	comment := f.render(Markdown, record)
	assert.Equal(t, 1, strings.Count(comment, leakSentence))
	assert.Contains(t, comment, "- `exception (minor): replica of Model raised KeyError: 'user' (37 times)`\n")
	cases := f.render(JUnit, record)
	assert.Contains(t, cases, `<failure message="`+leakSentence)
	assert.Contains(t, cases, "<system-out>leak: "+leakSentence+"&#xA;crash: proxy")
}

func TestSamplesThatCannotBeReadAreNamed(t *testing.T) {
	f := newFixture(t)
	r := gather(t.Context(), f, f.leaking())
	f.put(store.AttemptOf("run", 1).LeakTraces(), []byte("{"))
	addPlots(t.Context(), f, r)
	assert.Contains(t, strings.Join(r.Missing, ""), "The course of the leaks could not be read")

	late, cancel := context.WithDeadline(t.Context(), began.AddDate(-30, 0, 0))
	defer cancel()
	addPlots(late, f, r)
	assert.Contains(t, strings.Join(r.Missing, ""), "Not all of the monitor's samples could be read in time")
}

func TestAWeeksCourseIsSmallAndKeepsASpikeAndAGap(t *testing.T) {
	var c course
	for at := 0; at <= 7*day; at += 5 {
		if at <= 2*day || at >= 2*day+30 {
			c.add(after(float64(at)), map[bool]float64{true: 9, false: 1}[at == 5*day+5])
		}
	}
	assert.Less(t, cap(c.cells), 2*mostCells)
	e := c.within(window{began, span{0, 7 * day}, columnsOfCluster})
	assert.LessOrEqual(t, len(e.points), 2*columnsOfCluster+2)
	assert.Contains(t, e.points, point{5*day + 5, 9})
	assert.Equal(t, []span{{2 * day, 2*day + 30}}, e.gaps)
}

// crowded gives a cluster with every series jumping about, more queries than are drawn, and the most findings.
func (f fixture) crowded(seconds, every int) *result.Cluster {
	c, random := healthyCluster(), rand.New(rand.NewPCG(1, 2))
	for i := range 50 {
		c.Findings = append(c.Findings, result.Finding{
			Kind: result.Exception, At: after(float64(i * seconds / 50)), Minor: true, Reason: strings.Repeat("long ", 200),
			Traceback: strings.Repeat("  File \"/srv/app/model.py\", line 9, in __call__\n", 200),
		})
	}
	c.Findings[0].Growth = &result.Growth{Of: "open_files"}
	f.put(store.AttemptOf("run", 1).Stacks(), bytes.Repeat([]byte("select (selectors.py:468)\n"), 100_000))
	f.sampled("run", seconds, every, func(_ int, values map[string]float64) {
		for _, role := range result.Roles {
			values["memory_mb."+string(role)], values["open_files."+string(role)] = float64(random.IntN(999)), float64(random.IntN(999))
		}
		for i := range mostQueries + 1 {
			values[fmt.Sprint("q", i)] = float64(random.IntN(999) - 500)
		}
		if random.IntN(3) == 0 {
			clear(values)
		}
	})
	return c
}

func TestAWeeksPageStaysUnderTwoMegabytes(t *testing.T) {
	t.Parallel()
	f, record := newFixture(t), ended("run", 0, 7*day)
	record.Cluster = f.crowded(7*day, 30)
	page := f.render(HTML, record)
	assert.Less(t, len(page), 2_000_000)
	assert.Contains(t, page, "Only 20 of the queries are plotted.")
	t.Log(len(page), "bytes")
}
