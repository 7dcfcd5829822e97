package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/longhaul-tests/longhaul/internal/base/text"
)

// breakdown is a load's figures by node, by segment or by round.
type breakdown struct {
	Title, Part string
	Columns     []string
	Rows        []part
	// Folded keeps a long table closed.
	Folded bool
}

type part struct {
	Name, Causes string
	Cells        []string
}

var breakdownColumns = []string{"duration_s", "requests", "failures", "availability", "throughput", "latency_p50_ms", "latency_p99_ms", "outage_s"}

func (b *breakdown) add(name string, metrics map[string]float64, errors map[string]int64) {
	row := part{Name: name, Causes: causes(errors)}
	for _, column := range b.Columns {
		cell := ""
		if value, ok := metrics[column]; ok {
			cell = text.Number(value)
		}
		row.Cells = append(row.Cells, cell)
	}
	b.Rows = append(b.Rows, row)
	b.Folded = len(b.Rows) > 16
}

func (r *run) Breakdowns() []breakdown {
	var all []breakdown
	for _, s := range r.Steps {
		columns := breakdownColumns
		if s.Metrics["tokens"] != nil || len(s.Trials) > 0 && s.Trials[0].Metrics["tokens"] > 0 {
			columns = append(slices.Clip(columns), "ttft_p99_ms", "tpot_p99_ms", "chunk_gap_max_ms", "tokens_per_s")
		}
		nodes := breakdown{Title: "Nodes of " + s.ID, Part: "node", Columns: columns}
		for _, node := range s.Nodes {
			nodes.add(fmt.Sprintf("%.8s (%s)", node.ID, node.IP), node.Metrics, node.Errors)
		}
		segments := breakdown{Title: "Segments of " + s.ID, Part: "segment"}
		for _, segment := range s.Segments {
			if segments.Columns == nil && s.Traits().Series {
				segments.Columns = columns
			} else if segments.Columns == nil {
				segments.Columns = MetricNames(segment.Metrics)
			}
			segments.add(fmt.Sprintf("attempt %d, from %s", segment.Attempt, timeText(segment.StartedAt)), segment.Metrics, nil)
		}
		rounds := breakdown{Title: "Rounds of " + s.ID, Part: "round", Columns: columns}
		for _, round := range s.Rounds {
			rounds.add(fmt.Sprint(round.Index), round.Metrics, nil)
		}
		stages := breakdown{Title: "Stages of " + s.ID, Part: "stage", Columns: columns}
		byName, _ := s.Metrics["stages"].(map[string]any)
		for _, stage := range r.loadOf(s.ID).Stages {
			figures, metrics := map[string]float64{}, map[string]any{}
			if own, ok := byName[stage.Name].(map[string]any); ok {
				metrics = own
			}
			for name, value := range metrics {
				figures[name], _ = value.(float64)
			}
			stages.add(stage.Name, figures, nil)
		}
		trials := breakdown{Title: "Trials of " + s.ID, Part: "rate", Columns: columns}
		for _, trial := range s.Trials {
			trials.add(text.Number(trial.Rate), trial.Metrics, nil)
			trials.Rows[len(trials.Rows)-1].Causes = cmp.Or(text.Clip(trial.Reason, longestValue), "holds")
		}
		all = append(all, nodes, segments, rounds, stages, trials)
	}
	all = append(all, seriesFigures(r.Cluster))
	return slices.DeleteFunc(all, func(b breakdown) bool { return len(b.Rows) == 0 })
}
