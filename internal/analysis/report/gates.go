package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/metrics/gate"
	"github.com/longhaul-tests/longhaul/result"
)

// gateRow is a gate with its margins. One that the run never came to is Skipped.
type gateRow struct {
	Expr, Reason string
	Status       result.Status
	// Margins has one for each inequality. Values serves a gate with none.
	Margins []margin
	Values  []pair
	// Told says that a finding has its Reason already.
	Told bool
}

// margin says how far a figure is from its limit.
type margin struct {
	Value, Limit, Text string
	Holds              bool
	// Share is the distance as a part of the limit, at most 1.
	Share float64
}

func (r *run) GateRows() []gateRow {
	var rows []gateRow
	for _, g := range r.Gates {
		row := gateRow{Expr: g.Expr, Reason: g.Reason, Status: result.Failed, Values: pairsOf(g.Values), Told: r.toldByFinding(g.Reason)}
		if g.Passed {
			row.Status = result.Passed
		} else if r.Status == result.InfraError || g.Inconclusive {
			row.Status = result.InfraError
		}
		for _, bound := range r.bounds(g) {
			row.Margins = append(row.Margins, marginOf(bound))
		}
		rows = append(rows, row)
	}
	for _, expr := range r.plan.Gates {
		if !slices.ContainsFunc(r.Gates, func(g result.Gate) bool { return g.Expr == expr }) {
			rows = append(rows, gateRow{Expr: expr, Status: result.Skipped, Reason: "not judged, since the steps have not all passed"})
		}
	}
	return rows
}

// bounds also knows the gates on the monitor's metrics.
func (r *run) bounds(g result.Gate) []gate.Bound {
	return gate.Bounds(result.Record{Steps: r.GateSources(), Params: r.Params}, g)
}

// floorOf gives the least that the gates ask of a metric, or 0.
func (r *run) floorOf(metric string) (floor float64) {
	for _, g := range r.Gates {
		for _, bound := range r.bounds(g) {
			if bound.Measured == metric && bound.Operator[0] == '>' {
				floor = max(floor, bound.Limit)
			}
		}
	}
	return floor
}

func marginOf(b gate.Bound) margin {
	m := margin{Value: text.Number(b.Value), Limit: text.Number(b.Limit), Share: 1}
	if m.Value == m.Limit && b.Value != b.Limit {
		m.Value, m.Limit = strconv.FormatFloat(b.Value, 'g', -1, 64), strconv.FormatFloat(b.Limit, 'g', -1, 64)
	}
	m.Limit = strings.NewReplacer("<=", "≤", ">=", "≥").Replace(b.Operator) + " " + m.Limit
	spare, miss := b.Value-b.Limit, "short"
	if b.Operator[0] == '<' {
		spare, miss = -spare, "over"
	}
	m.Holds = spare > 0 || spare == 0 && strings.HasSuffix(b.Operator, "=")
	m.Text = text.Number(math.Abs(spare)) + " " + map[bool]string{true: "to spare", false: miss}[m.Holds]

	switch {
	case spare == 0:
		m.Text, m.Share = "at the limit", 0
	case strings.HasSuffix(b.Measured, "availability") && miss == "short" && b.Limit < 1:
		// 0.99 is 1% short of 0.9999, and yet it is a hundred times the failures.
		used := (1 - b.Value) / (1 - b.Limit)
		m.Share = min(math.Abs(1-used), 1)
		if m.Holds {
			m.Text += " (used " + share(used) + " of the failures allowed)"
		} else {
			m.Text += " (" + text.Number(math.Ceil(used*10-1e-6)/10) + "× the failures allowed)"
		}
	case b.Limit != 0:
		part := math.Abs(spare / b.Limit)
		m.Text, m.Share = m.Text+" ("+share(part)+")", min(part, 1)
	}
	return m
}

// Bar is the margin as a path in a box whose middle is the limit.
func (m margin) Bar() string {
	length := percent(max(50*m.Share, 1))
	if !m.Holds {
		length = -length
	}
	return box(50, 50+length, 15, 85)
}

// share never rounds a part to none or to all.
func share(part float64) string {
	switch {
	case part > 0 && part < 0.0001:
		return "under 0.01%"
	case part > 0 && part < 0.01, part > 0.99 && part < 1:
		return text.Number(math.Trunc(part*1e4)/100) + "%"
	default:
		return fmt.Sprintf("%.0f%%", 100*part)
	}
}

// failedByGates says whether the gates gave the verdict. They are also shown beside other causes.
func (r *run) failedByGates() bool {
	return r.ExitCode != nil && len(r.Gates) > 0 && (*r.ExitCode == result.ExitGateFailed || *r.ExitCode == result.ExitUnmeasured)
}
