package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/words"
	"github.com/longhaul-tests/longhaul/result"
)

// A comment on GitHub holds 65,536 characters. No table takes all of them from those after it.
const (
	commentBytes = 60_000
	tableBytes   = 15_000
)

var emoji = map[result.Status]string{
	result.Passed: "✅", result.Failed: "❌", result.Timeout: "❌", result.InfraError: "⚠️", result.Error: "⚠️", result.Running: "⏳",
}

func mark(status result.Status) string { return cmp.Or(emoji[status], "➖") }

// comment is Markdown in which every text from a user or a program is code: an escape
// would still leave mentions, references and links to GitHub.
type comment struct {
	strings.Builder
	cut bool
}

func markdown(r *run) ([]byte, error) {
	c := &comment{}
	c.block("## %s %s: %s", mark(r.Status), strings.ToUpper(string(r.Status)), code(r.Test))
	c.block("%s", r.Meaning())
	c.list(r.Reasons(), func(reason string) string { return codeUpTo(reason, longestText) })
	c.list(r.findings(), func(finding string) string { return codeUpTo(finding, longestText) })
	if t := r.Toll(); t != nil {
		c.block("**%s.** %s", t.Headline, t.Detail)
	}
	c.block("Run %s · %s", code(r.ID), r.When())
	c.block("%s", codePairs(r.Facts()))

	c.members(r)
	c.gates(r)
	c.comparison(r)
	c.steps(r)
	c.kills(r)
	c.table("Earlier attempts", "attempt | status | reason", len(r.Attempts), func(i int) []string {
		a := r.Attempts[len(r.Attempts)-1-i]
		return []string{fmt.Sprint(a.Attempt), mark(a.Status) + " " + string(a.Status), code(a.Reason)}
	})
	for _, log := range r.Logs {
		text := words.Printable(log.Text)
		fence := "```" + backticks(text)
		c.block("### The end of the log of %s\n\n%stext\n%s\n%[2]s", cmp.Or(code(log.Step), "the cluster"), fence, text)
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

func (c *comment) members(r *run) {
	members := r.Ranked()
	c.table("Runs", "run | status | took | reason", len(members), func(i int) []string {
		m := members[i]
		return []string{code(m.Title()), mark(m.Status) + " " + m.Outcome(), took(m.StartedAt, m.EndedAt), code(m.Reason)}
	})
}

func (c *comment) gates(r *run) {
	gates := r.GateRows()
	failedFirst(gates, func(g gateRow) result.Status { return g.Status })
	c.table("Gates", " | gate | measured | limit | margin", len(gates), func(i int) []string {
		g := gates[i]
		if g.Status == result.Skipped {
			return []string{mark(g.Status), code(g.Expr), "", "", "not judged"}
		} else if len(g.Margins) == 0 {
			return []string{mark(g.Status), code(g.Expr), codePairs(g.Values), "", code(g.Reason)}
		}
		var values, limits, texts []string
		for _, m := range g.Margins {
			values, limits, texts = append(values, m.Value), append(limits, m.Limit), append(texts, m.Text)
		}
		return []string{mark(g.Status), code(g.Expr), strings.Join(values, "; "), strings.Join(limits, "; "), strings.Join(texts, "; ")}
	})
}

func (c *comment) steps(r *run) {
	const mostMetrics = 12
	steps := r.StepRows()
	failedFirst(steps, func(s stepRow) result.Status { return s.Status })
	c.table("Steps", "step | status | took | figures", len(steps), func(i int) []string {
		s := steps[i]
		status := strings.TrimSuffix(mark(s.Status)+" "+string(s.Status)+", "+s.Origin, ", ")
		return []string{code(s.ID), status, s.Took, codePairs(s.Figures[:min(len(s.Figures), mostMetrics)])}
	})
}

func (c *comment) kills(r *run) {
	kills := r.Costliest(5)
	c.table("Costliest kills", "kill | role | pod | failed requests | whole again after", len(kills), func(i int) []string {
		k := kills[i]
		return []string{code(k.Name), code(k.Role), code(k.Pod), count(k.Failed()), k.Recovery()}
	})
}

// failedFirst reorders a table that may be cut, so that the cut spares what failed.
func failedFirst[Row any](rows []Row, status func(Row) result.Status) {
	rank := func(row Row) int { return map[bool]int{false: 1}[wentWrong(status(row))] }
	if len(rows) > 20 {
		slices.SortStableFunc(rows, func(a, b Row) int { return rank(a) - rank(b) })
	}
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

func (c *comment) table(title, heads string, rows int, row func(int) []string) {
	if rows == 0 {
		return
	}
	text := fmt.Sprintf("### %s\n\n| %s |\n|%s\n", title, heads, strings.Repeat("---|", strings.Count(heads, "|")+1))
	for i := range rows {
		cells := row(i)
		for j := range cells {
			cells[j] = strings.ReplaceAll(cells[j], "|", `\|`)
		}
		line := "| " + strings.Join(cells, " | ") + " |\n"
		if len(text)+len(line) > tableBytes {
			text, c.cut = text+fmt.Sprintf("\n%s more.", count(rows-i)), true
			break
		}
		text += line
	}
	c.block("%s", text)
}

func code(text string) string { return codeUpTo(text, longestValue) }

func codeUpTo(text string, bytes int) string {
	if text = words.Clip(words.OneLine(words.Printable(text)), bytes); text == "" {
		return ""
	}
	fence := "`" + backticks(text)
	if fence != "`" {
		text = " " + text + " "
	}
	return fence + text + fence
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
