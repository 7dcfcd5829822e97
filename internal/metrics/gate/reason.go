package gate

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/ast"
)

// demands word the operators that compare.
var demands = map[string]string{"<": "be below", "<=": "be at most", ">": "be above", ">=": "be at least", "==": "be", "!=": "not be"}

// explain says why a part of the gate is false: "traffic.availability was 0.9969, but must be above 0.9995".
func (g *Gate) explain(node ast.Node, env map[string]any) string {
	binary, isBinary := node.(*ast.BinaryNode)
	if isBinary && isConjunction(binary) {
		if held, _ := run(binary.Left, env); held == false {
			return g.explain(binary.Left, env)
		}
		return g.explain(binary.Right, env)
	}
	if isBinary && demands[binary.Operator] != "" {
		measured, operator, bound := g.measuredFirst(binary)
		value, _ := run(measured, env) // The whole gate has been evaluated.
		limit, _ := run(bound, env)
		valueText, limitText := distinguish(value, limit)
		reason := fmt.Sprintf("%s was %s, but must %s %s", g.print(measured), valueText, demands[operator], limitText)
		switch bound.(type) {
		case *ast.IntegerNode, *ast.FloatNode, *ast.StringNode, *ast.BoolNode, *ast.NilNode:
			return reason
		}
		return reason + " (" + g.print(bound) + ")"
	}
	var facts []string
	for _, i := range g.metricsIn(node) {
		if value := env[variable(i)]; value != nil {
			facts = append(facts, fmt.Sprintf("%s was %s", g.Metrics[i], format(value, 4)))
		}
	}
	slices.Sort(facts)
	return strings.TrimSuffix(g.print(node)+" is false: "+strings.Join(slices.Compact(facts), ", "), ": ")
}

// distinguish rounds two values, but never so far that they look the same.
func distinguish(a, b any) (string, string) {
	for _, digits := range []int{4, 6, 9} {
		if format(a, digits) != format(b, digits) {
			return format(a, digits), format(b, 9)
		}
	}
	return fmt.Sprint(a), fmt.Sprint(b)
}

func format(value any, decimals int) string {
	number, ok := value.(float64)
	if !ok {
		return fmt.Sprint(value)
	}
	return strings.TrimSuffix(strings.TrimRight(strconv.FormatFloat(number, 'f', decimals, 64), "0"), ".")
}
