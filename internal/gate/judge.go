package gate

import (
	"fmt"

	"github.com/longhaul-tests/longhaul/internal/series"
	"github.com/longhaul-tests/longhaul/internal/wire"
	"github.com/longhaul-tests/longhaul/result"
)

// Judge evaluates a test's gates in order, followed by each step's first guard that failed.
func Judge(in wire.JudgeInput) ([]result.Gate, error) {
	ids := map[string]string{}
	for _, s := range in.Steps {
		ids[s.ID] = s.ID
	}
	outcomes := []result.Gate{}
	for _, source := range in.Gates {
		g, err := Parse(source, in.Params, ids)
		if err != nil {
			return nil, fmt.Errorf("the gate %s: %w", source, err)
		}
		outcome := g.Evaluate(in.Steps)
		if !outcome.Passed && g.Evaluate(series.AtBest(in.Steps)).Passed {
			outcome.Inconclusive = true
			outcome.Reason += series.Inconclusive
		}
		outcomes = append(outcomes, outcome)
	}
	tripped := map[string]bool{}
	for _, guard := range in.Guards {
		g, err := Parse(guard.Expr, nil, map[string]string{"this": guard.Step})
		if err != nil {
			return nil, fmt.Errorf("the guard %s: %w", guard.Expr, err)
		}
		if outcome := g.Evaluate(in.Steps); !outcome.Passed && !tripped[guard.Step] {
			tripped[guard.Step] = true
			outcome.Expr = g.print(g.root)
			outcome.Reason += ", the default for a test with no such gate of its own"
			outcomes = append(outcomes, outcome)
		}
	}
	// It is a gate, and not the step's verdict, so that what the service did with the rest is judged too.
	for _, s := range in.Steps {
		reason := series.Unsent(func(name string) float64 { value, _ := s.Metrics[name].(float64); return value })
		if reason != "" && s.Kind == "load" {
			expr := fmt.Sprintf("%s.generator_unsent * 99 <= %[1]s.requests", s.ID)
			outcomes = append(outcomes, result.Gate{Expr: expr, Inconclusive: true, Reason: s.ID + ": " + reason})
		}
	}
	return outcomes, nil
}
