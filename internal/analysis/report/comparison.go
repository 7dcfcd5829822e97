package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/text"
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

func changeTone(verdict result.Change) string {
	switch verdict {
	case result.Regressed, result.MetricMissing:
		return "bad"
	case result.Improved:
		return "good"
	default:
		return "none"
	}
}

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
