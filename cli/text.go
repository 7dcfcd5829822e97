package cli

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/longhaul-tests/longhaul/step"
)

var colourCode = regexp.MustCompile(`\x1b\[[0-9;]*m`)

// printable keeps text from a file, a log or a reply from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, colourCode.ReplaceAllString(strings.ReplaceAll(text, "\r\n", "\n"), ""))
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// number gives four significant digits, and more where those would round a
// share just under 1 up to it.
func number(value float64) string {
	decimals := 0
	if value != 0 {
		decimals = max(3-int(math.Floor(math.Log10(math.Abs(value)))), 0)
	}
	if value > 0.999 && value < 1 {
		decimals = 2 - int(math.Floor(math.Log10(1-value)))
	}
	text := strconv.FormatFloat(value, 'f', min(decimals, 15), 64)
	if strings.Contains(text, ".") {
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	return text
}

func durationText(d time.Duration) string {
	if d < 10*time.Second {
		return number(max(d, 0).Round(100*time.Millisecond).Seconds()) + "s"
	}
	return step.Duration(d.Round(time.Second)).String()
}

// table aligns rows in columns.
func table(rows [][]string) string {
	var aligned strings.Builder
	w := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = oneLine(cell)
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
