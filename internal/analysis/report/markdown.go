package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
)

// marks stand for the tones.
var marks = map[string]string{"good": "✅", "bad": "❌", "infra": "⚠️", "open": "⏳", "none": "➖"}

func mark(status result.Status) string { return marks[tone(status)] }

func markdown(r *run) ([]byte, error) {
	c := &comment{}
	c.block("## %s %s: %s%s", mark(r.Status), strings.ToUpper(string(r.Status)), protocol.KindPrefix(r.Kind), code(r.Test))
	c.block("%s", r.Meaning())
	c.list(r.Reasons(), func(reason string) string { return codeUpTo(reason, longestText) })
	c.monitor(r)
	c.block("%s", codeUpTo(r.Finding(), longestText))
	if t := r.FaultImpact(); t != nil {
		c.block("**%s.** %s", t.Headline, t.Detail)
	}
	c.block("Run %s · %s", code(r.ID), r.When())
	c.block("%s", codePairs(r.Facts()))

	c.bisection(r.Bisect())
	table(c, "Runs", "run | status | took | reason", r.Ranked(), func(m member) []string {
		return []string{code(m.Title()), marks[m.Tone()] + " " + m.Outcome(), took(m.StartedAt, m.EndedAt), code(m.Reason)}
	})
	c.gates(r)
	c.comparison(r)
	c.steps(r)
	table(c, "Faults by kind and target", "kind | target | count | median recovery | slowest | failed requests", r.FaultKinds(), func(g faultGroup) []string {
		return []string{code(g.Kind), code(g.Role), count(g.Count), g.Median, g.Slowest, g.Failed}
	})
	table(c, "Costliest "+r.FaultNoun()+"s", r.FaultNoun()+" | role | target | failed requests | whole again after", r.Costliest(5), func(k *kill) []string {
		return []string{code(k.Name), code(k.Label()), code(k.Victim()), count(k.Failed()), k.Recovery()}
	})
	if fields := r.RepeatFaults(); fields != "" {
		c.block("To repeat the likeliest faults, give the chaos step %s.", code(fields))
	}
	latestFirst := slices.Clone(r.Attempts)
	slices.Reverse(latestFirst)
	table(c, "Earlier attempts", "attempt | status | reason", latestFirst, func(a result.Attempt) []string {
		return []string{fmt.Sprint(a.Attempt), mark(a.Status) + " " + string(a.Status), code(a.Reason)}
	})
	for _, log := range r.Logs {
		tail := text.Printable(log.Text)
		fence := "```" + backticks(tail)
		c.block("### The end of the log of %s\n\n%stext\n%s\n%[2]s", cmp.Or(code(log.Step), "the cluster"), fence, tail)
	}
	if r.CleanupError != "" {
		c.block("The cleanup left something: %s", code(r.CleanupError))
	}
	c.list(r.Missing, code)
	if retry := r.Retry(); retry != "" {
		c.block("To try again: %s", code(retry))
	}
	if c.cut {
		c.WriteString("The HTML report has what does not fit here.\n")
	}
	return []byte(c.String()), nil
}

func (c *comment) monitor(r *run) {
	if r.Cluster == nil {
		return
	}
	c.block("%s", r.MonitorSummary())
	if len(r.Cluster.Findings) > 0 {
		c.block("**Findings in the cluster**")
	}
	c.list(r.findingLines(), func(line string) string { return codeUpTo(line, longestText) })
	c.block("%s", code(r.Cluster.Note))
}

func (c *comment) gates(r *run) {
	gates := r.GateRows()
	failedFirst(gates, func(g gateRow) result.Status { return g.Status })
	table(c, "Gates", " | gate | measured | limit | margin", gates, func(g gateRow) []string {
		switch {
		case g.Status == result.Skipped:
			return []string{mark(g.Status), code(g.Expr), "", "", "not judged"}
		case len(g.Margins) == 0 && g.Told:
			return []string{mark(g.Status), code(g.Expr), codePairs(g.Values), "", "see the findings"}
		case len(g.Margins) == 0:
			return []string{mark(g.Status), code(g.Expr), codePairs(g.Values), "", code(g.Reason)}
		}
		var values, limits, texts []string
		for _, m := range g.Margins {
			values, limits, texts = append(values, m.Value), append(limits, m.Limit), append(texts, m.Text)
		}
		return []string{mark(g.Status), code(g.Expr), strings.Join(values, "; "), strings.Join(limits, "; "), strings.Join(texts, "; ")}
	})
}

func (c *comment) comparison(r *run) {
	const heads = "metric | verdict | baseline | value | change | unchanged from"
	table(c, "Against the baseline", heads, r.Changes(), func(m changeRow) []string {
		verdict := map[string]string{"bad": "❌ ", "good": "✅ "}[m.Tone] + string(m.Verdict)
		return []string{code(m.Name), verdict, m.Baseline, m.Value, m.Change, m.Band}
	})
	if r.Comparison != nil {
		c.list(r.Comparison.Notes, code)
	}
}

func (c *comment) bisection(b *bisect) {
	if b == nil {
		return
	}
	table(c, "Values of "+code(b.Param), "value | verdict | figures | runs", b.Rows, func(v valueRow) []string {
		return []string{code(v.Value), v.Verdict + " " + code(v.Reason), v.Figures, code(v.Runs)}
	})
	c.list(b.Notes, code)
}

func (c *comment) steps(r *run) {
	const mostMetrics = 12
	steps := slices.Clone(r.Steps)
	failedFirst(steps, func(s result.Step) result.Status { return s.Status })
	table(c, "Steps", "step | status | took | figures", steps, func(s result.Step) []string {
		status, figures := strings.TrimSuffix(mark(s.Status)+" "+string(s.Status)+", "+r.Origin(s), ", "), pairsOf(s.Metrics)
		return []string{code(s.ID), status, took(s.StartedAt, s.EndedAt), codePairs(figures[:min(len(figures), mostMetrics)])}
	})
}

// failedFirst reorders a table that may be cut, so that the cut spares what failed.
func failedFirst[Row any](rows []Row, status func(Row) result.Status) {
	rank := func(row Row) int { return map[bool]int{false: 1}[wentWrong(status(row))] }
	if len(rows) > 20 {
		slices.SortStableFunc(rows, func(a, b Row) int { return rank(a) - rank(b) })
	}
}

// A comment on GitHub holds 65,536 characters. No table takes all of them from those after it.
const (
	commentBytes = 60_000
	tableBytes   = 15_000
)

// comment is Markdown in which every text from a user or a program is code: an escape
// would still leave mentions, references and links to GitHub.
type comment struct {
	strings.Builder
	cut bool
}

// block adds a paragraph, if it fits.
func (c *comment) block(format string, args ...any) {
	text := strings.TrimSpace(fmt.Sprintf(format, args...))
	if c.Len()+len(text) > commentBytes {
		c.cut = true
	} else if text != "" {
		c.WriteString(text + "\n\n")
	}
}

func (c *comment) list(items []string, quote func(string) string) {
	var text strings.Builder
	for _, item := range items {
		text.WriteString("- " + quote(item) + "\n")
	}
	c.block("%s", &text)
}

func table[Row any](c *comment, title, heads string, rows []Row, cellsOf func(Row) []string) {
	if len(rows) == 0 {
		return
	}
	text := fmt.Sprintf("### %s\n\n| %s |\n|%s\n", title, heads, strings.Repeat("---|", strings.Count(heads, "|")+1))
	for i, row := range rows {
		cells := cellsOf(row)
		for j := range cells {
			cells[j] = strings.ReplaceAll(cells[j], "|", `\|`)
		}
		line := "| " + strings.Join(cells, " | ") + " |\n"
		if len(text)+len(line) > tableBytes {
			text, c.cut = text+fmt.Sprintf("\n%s more.", count(len(rows)-i)), true
			break
		}
		text += line
	}
	c.block("%s", text)
}

func code(text string) string { return codeUpTo(text, longestValue) }

func codeUpTo(s string, bytes int) string {
	if s = text.Clip(text.OneLine(text.Printable(s)), bytes); s == "" {
		return ""
	}
	fence := "`" + backticks(s)
	if fence != "`" {
		s = " " + s + " "
	}
	return fence + s + fence
}

// backticks gives the longest run of them in a text.
func backticks(text string) (longest string) {
	for _, run := range strings.FieldsFunc(text, func(r rune) bool { return r != '`' }) {
		longest = max(longest, run)
	}
	return longest
}

func codePairs(pairs []pair) string {
	var parts []string
	for _, p := range pairs {
		parts = append(parts, code(p.Name+"="+p.Value))
	}
	return strings.Join(parts, " ")
}
