package cli

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/longhaul-tests/longhaul/internal/analysis/report"
	"github.com/longhaul-tests/longhaul/internal/base/text"
)

// table aligns rows in columns.
func table(rows [][]string) string {
	var aligned strings.Builder
	w := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = text.OneLine(cell)
		}
		_, _ = fmt.Fprintln(w, strings.Join(row, "\t")) // A strings.Builder does not fail.
	}
	_ = w.Flush()
	var out strings.Builder
	for line := range strings.Lines(aligned.String()) {
		out.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return out.String()
}

func metricsTable(metrics map[string]float64) string {
	var rows [][]string
	for _, name := range report.MetricNames(metrics) {
		rows = append(rows, []string{name, text.Number(metrics[name])})
	}
	return table(rows)
}
