package gate

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/ast"

	"github.com/longhaul-tests/longhaul/internal/base/text"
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
		switch bound.(type) { // A limit that the user gave is never rounded.
		case *ast.IntegerNode, *ast.FloatNode, *ast.StringNode, *ast.BoolNode, *ast.NilNode:
			limitText = exact(limit)
		case *ast.IdentifierNode:
			limitText = exact(limit) + " (" + g.print(bound) + ")"
		default:
			limitText += " (" + g.print(bound) + ")"
		}
		return fmt.Sprintf("%s was %s, but must %s %s", g.print(measured), valueText, demands[operator], limitText)
	}
	var facts []string
	for _, i := range g.metricsIn(node) {
		if value := env[variable(i)]; value != nil {
			facts = append(facts, fmt.Sprintf("%s was %s", g.Metrics[i], rounded(value)))
		}
	}
	slices.Sort(facts)
	return strings.TrimSuffix(g.print(node)+" is false: "+strings.Join(slices.Compact(facts), ", "), ": ")
}

// distinguish rounds two values, but never so far that they look the same.
func distinguish(a, b any) (string, string) {
	if rounded(a) == rounded(b) {
		return exact(a), exact(b)
	}
	return rounded(a), rounded(b)
}

func rounded(value any) string {
	if number, ok := value.(float64); ok {
		return text.Number(number)
	}
	return fmt.Sprint(value)
}

func exact(value any) string {
	if number, ok := value.(float64); ok {
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	return fmt.Sprint(value)
}
