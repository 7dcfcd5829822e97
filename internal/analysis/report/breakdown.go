package report

import (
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
		nodes := breakdown{Title: "Nodes of " + s.ID, Part: "node", Columns: breakdownColumns}
		for _, node := range s.Nodes {
			nodes.add(fmt.Sprintf("%.8s (%s)", node.ID, node.IP), node.Metrics, node.Errors)
		}
		segments := breakdown{Title: "Segments of " + s.ID, Part: "segment"}
		for _, segment := range s.Segments {
			if segments.Columns == nil && s.Traits().Series {
				segments.Columns = breakdownColumns
			} else if segments.Columns == nil {
				segments.Columns = MetricNames(segment.Metrics)
			}
			segments.add(fmt.Sprintf("attempt %d, from %s", segment.Attempt, timeText(segment.StartedAt)), segment.Metrics, nil)
		}
		rounds := breakdown{Title: "Rounds of " + s.ID, Part: "round", Columns: breakdownColumns}
		for _, round := range s.Rounds {
			rounds.add(fmt.Sprint(round.Index), round.Metrics, nil)
		}
		all = append(all, nodes, segments, rounds)
	}
	all = append(all, seriesFigures(r.Cluster))
	return slices.DeleteFunc(all, func(b breakdown) bool { return len(b.Rows) == 0 })
}
