package cli

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/longhaul-tests/longhaul/internal/base/words"
)

// table aligns rows in columns.
func table(rows [][]string) string {
	var aligned strings.Builder
	w := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = words.OneLine(cell)
		}
		_, _ = fmt.Fprintln(w, strings.Join(row, "\t")) // A strings.Builder does not fail.
	}
	_ = w.Flush()
	var text strings.Builder
	for line := range strings.Lines(aligned.String()) {
		text.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return text.String()
}
