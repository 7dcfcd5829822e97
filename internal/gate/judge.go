package gate

import (
	"fmt"

	"github.com/longhaul-tests/longhaul/internal/wire"
	"github.com/longhaul-tests/longhaul/result"
)

// Judge evaluates a test's gates in order, followed by the guards that failed.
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
		outcomes = append(outcomes, g.Evaluate(in.Steps))
	}
	for _, guard := range in.Guards {
		g, err := Parse(guard.Expr, nil, map[string]string{"this": guard.Step})
		if err != nil {
			return nil, fmt.Errorf("the guard %s: %w", guard.Expr, err)
		}
		if outcome := g.Evaluate(in.Steps); !outcome.Passed {
			outcome.Expr = g.print(g.root)
			outcome.Reason += ", the default for a test with no gate of its own on that metric"
			outcomes = append(outcomes, outcome)
		}
	}
	return outcomes, nil
}
