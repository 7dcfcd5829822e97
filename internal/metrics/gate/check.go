package gate

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"

	"github.com/longhaul-tests/longhaul/internal/base/expression"
)

var errNoMetric = errors.New("it reads nothing that was measured: name a metric, as STEP.METRIC")

// Check finds what is wrong with a gate whatever is measured. Numeric says which
// metrics are sure to be numbers.
func (g *Gate) Check(numeric func(Metric) bool) error {
	env := g.env()
	for i, metric := range g.Metrics {
		if numeric(metric) {
			env[variable(i)] = 1.0
		}
	}
	if err := g.checkTypes(env); err != nil {
		return err
	}
	if len(g.Metrics) == 0 {
		return errNoMetric
	}
	if err := g.checkOrderings(); err != nil {
		return err
	}
	// With made-up metrics, no other error of a trial says anything.
	if _, err := evaluate(g.root.String(), env, expr.AllowUndefinedVariables()); errors.Is(err, expression.ErrBudget) {
		return err
	}
	return nil
}

func (g *Gate) checkTypes(env map[string]any) error {
	err := expression.Check(g.root.String(), expr.Env(env), expr.AllowUndefinedVariables(), expr.AsBool(), secondsFunction)
	if err != nil && strings.Contains(err.Error(), "expected bool") {
		return errors.New("it must give true or false: compare it with something")
	}
	if err != nil && strings.Contains(err.Error(), "mismatched types") {
		for _, name := range g.names {
			switch value := g.params[name].(type) {
			case string:
				return fmt.Errorf("%w; the param %s is %q, not a number", err, name, value)
			case nil:
				return fmt.Errorf("%w; the param %s is empty", err, name)
			}
		}
	}
	return err
}

// checkOrderings finds a side of <, <=, > or >= that is known to be text.
func (g *Gate) checkOrderings() (err error) {
	expression.Each(g.root, func(node ast.Node) {
		comparison, ok := node.(*ast.BinaryNode)
		if !ok || !slices.Contains(orderings, comparison.Operator) {
			return
		}
		for _, side := range []ast.Node{comparison.Left, comparison.Right} {
			switch n := side.(type) {
			case *ast.StringNode:
				err = fmt.Errorf("%s is text, and %s would compare it %s", n, comparison.Operator, byLetters)
			case *ast.IdentifierNode:
				if text, isText := g.params[n.Value].(string); isText {
					err = fmt.Errorf("the param %s is the text %q, and %s would compare it %s", n, text, comparison.Operator, byLetters)
				}
			}
		}
	})
	return err
}
