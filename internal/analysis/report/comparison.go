package report

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/analysis/compare"
	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
)

// changeRow is a metric beside its baseline, in words.
type changeRow struct {
	Name, Baseline, Value, Change, Band, Note, Tone string
	Verdict                                         result.Change
}

// Changes has the metrics that fail a run first.
func (r *run) Changes() (rows []changeRow) {
	const most = 300
	if r.Comparison == nil {
		return nil
	}
	figure := func(value *float64) string {
		if value == nil {
			return ""
		}
		return text.Number(*value)
	}
	for _, m := range r.Comparison.Metrics {
		row := changeRow{Name: m.Name, Baseline: figure(m.Baseline), Value: figure(m.Value), Note: m.Note, Verdict: m.Verdict, Tone: changeTone(m.Verdict)}
		if m.Change != nil {
			row.Change = fmt.Sprintf("%+.1f%%", *m.Change*100)
		}
		if m.Low != nil && m.High != nil {
			row.Band = figure(m.Low) + " to " + figure(m.High)
		}
		rows = append(rows, row)
	}
	slices.SortStableFunc(rows, func(a, b changeRow) int { return concern(a.Verdict) - concern(b.Verdict) })
	return rows[:min(len(rows), most)]
}

func concern(verdict result.Change) int {
	return slices.Index([]result.Change{result.Regressed, result.MetricMissing, result.Improved, result.MetricNew, result.Unchanged}, verdict)
}

var changeTones = map[result.Change]string{result.Regressed: "bad", result.MetricMissing: "bad", result.Improved: "good"}

func changeTone(verdict result.Change) string { return cmp.Or(changeTones[verdict], "none") }

// bisect is a Bisection for the page: every value in a strip, and the tested ones in a table.
type bisect struct {
	*result.Bisection
	Strip, Rows []valueRow
}

type valueRow struct {
	Value, Verdict, Tone, Runs, Figures, Reason string
	Suspect                                     bool
}

// Bisect is nil for any other run.
func (r *run) Bisect() *bisect {
	const longestStrip = 256
	if r.Bisection == nil {
		return nil
	}
	b, tested := &bisect{Bisection: r.Bisection}, map[string]valueRow{}
	for _, v := range b.Tested {
		var figures []string
		for _, figure := range v.Figures {
			figures = append(figures, text.Number(figure))
		}
		row := valueRow{Value: v.Value, Verdict: v.Verdict, Runs: strings.Join(v.Runs, ", "), Figures: strings.Join(figures, ", "), Reason: v.Reason}
		row.Tone = map[string]string{"good": "good", "bad": "bad", "skipped": "infra", "undecided": "open"}[v.Verdict]
		row.Suspect = slices.Contains(b.Suspects, v.Value)
		b.Rows, tested[v.Value] = append(b.Rows, row), row
	}
	if len(b.Values) <= longestStrip {
		for _, value := range b.Values {
			b.Strip = append(b.Strip, valueRow{Value: value, Verdict: tested[value].Verdict, Tone: tested[value].Tone, Suspect: slices.Contains(b.Suspects, value)})
		}
	}
	return b
}

// Finding is a bisect's answer, unless its reason says the same.
func (r *run) Finding() string {
	if r.Bisection == nil || r.Bisection.Answer == r.Reason {
		return ""
	}
	return text.Clip(r.Bisection.Answer, longestText)
}

const (
	trendRuns  = 30
	mostTrends = 24
)

// trend is a perf metric over the runs of a test, of which this is the last.
type trend struct {
	chart
	Verdict result.Change
	Tone    string
	Dots    []label
	// Releases lie under the axis.
	Releases []tick
}

func (r *run) addTrends(ctx context.Context, s store.Store) {
	if len(r.PerfMetrics) == 0 {
		return
	}
	history, err := compare.History(ctx, s, r.Record, trendRuns)
	r.miss("The earlier runs", err)
	history = slices.DeleteFunc(history, func(series compare.Series) bool { return len(series.Points) < 2 })
	slices.SortStableFunc(history, func(a, b compare.Series) int { return concern(a.Verdict) - concern(b.Verdict) })
	for _, series := range history[:min(len(history), mostTrends)] {
		r.Trends = append(r.Trends, trendOf(series, r.ID))
	}
}

func trendOf(series compare.Series, runID string) trend {
	points, better := series.Points, "higher"
	if series.Type == result.Latency || series.Type == result.Cost {
		better = "lower"
	}
	var values []float64
	for _, p := range points {
		values = append(values, p.Value)
	}
	if series.Band != nil {
		values = append(values, series.Band.Low, series.Band.High)
	}
	s := linearScale(slices.Min(values), slices.Max(values), 0)
	t := trend{chart: chart{Title: series.Name + ", better " + better, Ticks: s.ticks}, Verdict: series.Verdict, Tone: changeTone(series.Verdict)}
	if band := series.Band; band != nil {
		t.draw("band", box(0, 100, s.y(band.High), s.y(band.Low)))
		t.draw("line centre", fmt.Sprintf("M0 %sH100", s.y(band.Centre)))
		t.Legend = []key{{"band", "unchanged, by a fixed threshold around " + plural(band.Runs, "run")}}
		if band.Measured {
			t.Legend[0].Text = "unchanged, by the noise of " + plural(band.Runs, "run")
		}
	}

	var course pen
	for i, p := range points {
		d := label{X: span{-0.5, float64(len(points)) - 0.5}.x(float64(i)), Y: s.y(p.Value), Class: "open"}
		d.Text = text.Clip(fmt.Sprintf("%s\n%s %s, %s\n%s", text.Number(p.Value), p.RunID, p.Status, timeText(p.Time), p.Release), longestValue)
		if p.RunID == runID {
			d.Class = "last " + t.Tone
		} else if p.Status != result.Passed {
			d.Class = "bad"
		}
		course.to(d.X, d.Y)
		t.Dots = append(t.Dots, d)
	}
	t.draw("line course", course.String())
	t.Releases = releaseLabels(points, t.Dots)
	return t
}

// releaseLabels names the last run's release, and then as many others as fit where they begin.
func releaseLabels(points []compare.Point, dots []label) (labels []tick) {
	const letter = 2.1 // In percent of a chart's width.
	var taken []span
	named := map[string]bool{}
	for n := range points {
		i := (n + len(points) - 1) % len(points)
		// Of an image's name, the tag tells the releases apart.
		release := points[i].Release[strings.LastIndex(points[i].Release, ":")+1:]
		name := cmp.Or(text.Clip(release, 14), points[i].Time.UTC().Format("Jan 2"))
		half := letter * float64(len(name)+2) / 2
		wanted := span{float64(dots[i].X) - half, float64(dots[i].X) + half}
		if !named[name] && !slices.ContainsFunc(taken, wanted.overlaps) {
			taken, named[name] = append(taken, wanted), true
			labels = append(labels, tick{dots[i].X, name})
		}
	}
	return labels
}
