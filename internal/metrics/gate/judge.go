package gate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"

	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
)

// failureMetrics are those of a load that its commonest error may explain.
var failureMetrics = []string{"availability", "failures", "outage_s", "outage_total_s", "outage_at_end_s"}

// Judge evaluates a test's gates in order, followed by each step's first guard that failed.
// If not all steps passed, it leaves out the gates that cannot be judged.
func Judge(in protocol.JudgeInput) ([]result.Gate, error) {
	outcomes := []result.Gate{}
	for _, source := range in.Gates {
		g, err := ParseAmong(in.Steps, source, in.Params)
		if err != nil {
			return nil, fmt.Errorf("the gate %s: %w", source, err)
		}
		if !in.Unfinished || g.hasFigures(in.Steps) {
			outcomes = append(outcomes, g.judge(in.Steps))
		}
	}
	tripped := map[string]bool{}
	for _, guard := range in.Guards {
		g, err := Parse(guard.Expr, nil, map[string]string{"this": guard.Step})
		if err != nil {
			return nil, fmt.Errorf("the guard %s: %w", guard.Expr, err)
		}
		if tripped[guard.Step] || in.Unfinished && stepOf(in.Steps, guard.Step).Status != result.Passed {
			continue
		}
		if outcome := g.judgeGuard(guard, in.Steps); !outcome.Passed {
			tripped[guard.Step] = true
			outcomes = append(outcomes, outcome)
		}
	}
	// It is a gate, and not the step's verdict, so that what the service did with the rest is judged too.
	for _, s := range in.Steps {
		reason := series.Unsent(func(name string) float64 { value, _ := s.Metrics[name].(float64); return value })
		if reason != "" && s.Traits().Series {
			expr := fmt.Sprintf("%s.generator_unsent * 99 <= %[1]s.requests", s.ID)
			outcomes = append(outcomes, result.Gate{Expr: expr, Inconclusive: true, Reason: s.ID + ": " + reason})
		}
	}
	return outcomes, nil
}

func (g *Gate) judge(steps []result.Step) result.Gate {
	outcome := g.Evaluate(steps)
	if outcome.Passed {
		return outcome
	}
	for _, metric := range g.Metrics {
		s := stepOf(steps, metric.Step)
		if s.Traits().Series && strings.Contains(metric.Path[0], "_round_") && s.Metrics["first_round_throughput"] == nil {
			outcome.Inconclusive = true
			outcome.Reason = fmt.Sprintf("%s was too short to compare its start with its end, so the gate %s cannot be judged", s.ID, g.source)
			return outcome
		}
	}
	outcome.Inconclusive = g.Evaluate(series.UpperBound(steps)).Passed
	if outcome.Inconclusive {
		outcome.Reason += series.Inconclusive
	} else {
		outcome.Reason += g.commonestError(steps)
	}
	return outcome
}

func (g *Gate) judgeGuard(guard protocol.Guard, steps []result.Step) result.Gate {
	outcome := g.Evaluate(steps)
	outcome.Expr, outcome.Inconclusive = g.print(g.root), guard.Inconclusive
	env, missing := g.bind(measured(steps).lookUp)
	comparison, isComparison := g.root.(*ast.BinaryNode)
	if guard.Reason == "" || missing != nil || !isComparison {
		outcome.Reason += "; this default gate applies because the test has none like it"
		return outcome
	}
	value, _ := run(comparison.Left, env) // An error is the outcome's too.
	limit, _ := run(comparison.Right, env)
	valueText, limitText := distinguish(value, limit)
	reason := strings.NewReplacer("{value}", valueText, "{limit}", limitText).Replace(guard.Reason)
	outcome.Reason = guard.Step + ": " + reason + g.commonestError(steps)
	return outcome
}

func (g *Gate) commonestError(steps []result.Step) string {
	for _, metric := range g.Metrics {
		if s := stepOf(steps, metric.Step); slices.Contains(failureMetrics, metric.Path[0]) {
			return series.CommonestError(s.Errors, s.ErrorExamples)
		}
	}
	return ""
}

// hasFigures says whether each step that the gate reads came to a verdict of its own, and gave the metric.
func (g *Gate) hasFigures(steps []result.Step) bool {
	_, missing := g.bind(measured(steps).lookUp)
	return missing == nil && !slices.ContainsFunc(g.Metrics, func(metric Metric) bool {
		status := stepOf(steps, metric.Step).Status
		return status != result.Passed && status != result.Failed
	})
}

func stepOf(steps []result.Step, id string) result.Step {
	if i := slices.IndexFunc(steps, func(s result.Step) bool { return s.ID == id }); i >= 0 {
		return steps[i]
	}
	return result.Step{}
}
