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

var emoji = map[result.Status]string{
	result.Passed: "✅", result.Failed: "❌", result.Timeout: "❌", result.InfraError: "⚠️", result.Error: "⚠️", result.Running: "⏳",
}

func mark(status result.Status) string { return cmp.Or(emoji[status], "➖") }

func markdown(r *run) ([]byte, error) {
	c := &comment{}
	c.block("## %s %s: %s%s", mark(r.Status), strings.ToUpper(string(r.Status)), protocol.KindPrefix(r.Kind), code(r.Test))
	c.block("%s", r.Meaning())
	c.list(r.Reasons(), func(reason string) string { return codeUpTo(reason, longestText) })
	c.block("%s", codeUpTo(r.Finding(), longestText))
	if t := r.FaultImpact(); t != nil {
		c.block("**%s.** %s", t.Headline, t.Detail)
	}
	c.block("Run %s · %s", code(r.ID), r.When())
	c.block("%s", codePairs(r.Facts()))

	c.bisection(r.Bisect())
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

func (c *comment) members(r *run) {
	members := r.Ranked()
	c.table("Runs", "run | status | took | reason", len(members), func(i int) []string {
		m := members[i]
		sign := mark(m.Status)
		if m.Tone() == "infra" {
			sign = mark(result.InfraError)
		}
		return []string{code(m.Title()), sign + " " + m.Outcome(), took(m.StartedAt, m.EndedAt), code(m.Reason)}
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

func (c *comment) comparison(r *run) {
	changes := r.Changes()
	c.table("Against the baseline", "metric | verdict | baseline | value | change | unchanged from", len(changes), func(i int) []string {
		m := changes[i]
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
	c.table("Values of "+code(b.Param), "value | verdict | figures | runs", len(b.Rows), func(i int) []string {
		v := b.Rows[i]
		return []string{code(v.Value), v.Verdict + " " + code(v.Reason), v.Figures, code(v.Runs)}
	})
	c.list(b.Notes, code)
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
