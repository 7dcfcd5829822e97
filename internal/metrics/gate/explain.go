package gate

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/ast"

	"github.com/longhaul-tests/longhaul/internal/base/expression"
	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/result"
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
		fact := "not measured"
		if value := env[variable(i)]; value != nil {
			fact = rounded(value)
		}
		facts = append(facts, fmt.Sprintf("%s was %s", g.Metrics[i], fact))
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

// Bound is an inequality of a gate, turned so that the measured side is on the left.
type Bound struct {
	// Measured is the text of that side, and Operator is <, <=, > or >=.
	Measured, Operator string
	Value, Limit       float64
}

var mirrored = map[string]string{"<": ">", "<=": ">=", ">": "<", ">=": "<="}

// Bounds gives the inequalities that must all hold for a gate of a record to pass, with
// the numbers that they were judged on. A gate of another form has none.
func Bounds(record result.Record, judged result.Gate) []Bound {
	g, err := ParseAmong(record.Steps, judged.Expr, record.Params)
	if err != nil {
		return nil
	}
	env, missing := g.bind(func(metric Metric) any { return judged.Values[metric.String()] })
	if missing != nil {
		return nil
	}
	return g.bounds(g.root, env)
}

func (g *Gate) bounds(node ast.Node, env map[string]any) []Bound {
	binary, ok := node.(*ast.BinaryNode)
	if ok && isConjunction(binary) {
		return append(g.bounds(binary.Left, env), g.bounds(binary.Right, env)...)
	}
	if !ok || mirrored[binary.Operator] == "" {
		return nil
	}
	left, operator, right := g.measuredFirst(binary)
	value, isNumber := numberOf(left, env)
	limit, alsoNumber := numberOf(right, env)
	if !isNumber || !alsoNumber {
		return nil
	}
	return []Bound{{Measured: g.print(left), Operator: operator, Value: value, Limit: limit}}
}

func isConjunction(n *ast.BinaryNode) bool { return n.Operator == "&&" || n.Operator == "and" }

// measuredFirst turns a comparison around if only its right side reads a metric.
func (g *Gate) measuredFirst(n *ast.BinaryNode) (left ast.Node, operator string, right ast.Node) {
	if g.metricsIn(n.Left) == nil && g.metricsIn(n.Right) != nil {
		return n.Right, cmp.Or(mirrored[n.Operator], n.Operator), n.Left
	}
	return n.Left, n.Operator, n.Right
}

// metricsIn gives the indices in g.Metrics of those that a part of the gate reads.
func (g *Gate) metricsIn(node ast.Node) (indices []int) {
	used, _ := expression.Names(node)
	for i := range g.Metrics {
		if slices.Contains(used, variable(i)) {
			indices = append(indices, i)
		}
	}
	return indices
}

// numberOf accepts only a finite number.
func numberOf(node ast.Node, env map[string]any) (float64, bool) {
	value, _ := run(node, env) // An error leaves no number.
	if whole, ok := value.(int); ok {
		return float64(whole), true
	}
	number, ok := value.(float64)
	return number, ok && !math.IsNaN(number) && !math.IsInf(number, 0)
}
