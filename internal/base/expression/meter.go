package expression

import (
	"slices"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
)

const (
	chargeName = "$charge"
	// callSteps is the cost of calling a function, beside that of its arguments.
	callSteps = 8
	// patternSteps stands for the length of a regular expression that is not written out.
	patternSteps = 64
)

var chargeFunction = expr.Function(chargeName, func(args ...any) (any, error) {
	return args[0], args[1].(*Budget).charge(args[0], extent(args[2].(int)), args[3].(int))
})

// meter makes each operation whose time depends on its operands pay for them first.
// Expr itself bounds only memory. An expression with no such operation is left as it is.
type meter struct{}

func (meter) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.BuiltinNode:
		meterBuiltin(n)
	case *ast.BinaryNode:
		meterOperator(n)
	case *ast.MemberNode:
		charge(&n.Property, text, 1)
	case *ast.SliceNode:
		charge(&n.Node, text, 1)
	case *ast.PairNode:
		charge(&n.Key, whole, 1)
	case *ast.CallNode:
		for i := 0; i < len(n.Arguments) && !isAdded(n); i++ {
			charge(&n.Arguments[i], whole, 1)
		}
	}
}

func meterBuiltin(n *ast.BuiltinNode) {
	reads := whole
	switch {
	case slices.Contains([]string{"len", "first", "last", "get", "take", "type"}, n.Name):
		reads = text
	case n.Name == "uniq":
		reads = pairs
	}
	for i := range n.Arguments {
		if _, isPredicate := n.Arguments[i].(*ast.PredicateNode); isPredicate {
			continue
		}
		if body := predicateOf(n); i == 0 && body != nil {
			if n.Name == "sortBy" || n.Name == "groupBy" {
				charge(&body.Node, whole, 1)
			}
			charge(&n.Arguments[0], items, stepsOf(body))
		} else {
			charge(&n.Arguments[i], reads, 1)
		}
	}
}

func predicateOf(n *ast.BuiltinNode) (body *ast.PredicateNode) {
	if len(n.Arguments) > 1 {
		body, _ = n.Arguments[1].(*ast.PredicateNode)
	}
	return body
}

func meterOperator(n *ast.BinaryNode) {
	switch n.Operator {
	case "==", "!=", "<", "<=", ">", ">=", "startsWith", "endsWith":
		if !isLiteral(n.Left) && !isLiteral(n.Right) {
			charge(&n.Left, whole, 1)
			charge(&n.Right, whole, 1)
		}
	case "+", "contains":
		charge(&n.Left, text, 1)
		charge(&n.Right, text, 1)
	case "in":
		// A range is paid for as memory, or is turned into two comparisons.
		if inRange, ok := n.Right.(*ast.BinaryNode); (!ok || inRange.Operator != "..") && !isLiteral(n.Right) {
			charge(&n.Left, text, 1)
			charge(&n.Right, searched, 1)
		}
	case "matches":
		if pattern, ok := n.Right.(*ast.StringNode); ok {
			charge(&n.Left, text, 1+len(pattern.Value)/4)
		} else {
			charge(&n.Left, text, patternSteps)
			charge(&n.Right, pairs, patternSteps)
		}
	}
}

// charge puts a payment around an operand. A literal is paid for by the size of the source.
func charge(operand *ast.Node, reads extent, weight int) {
	if reads != items && isLiteral(*operand) || calleeOf(*operand) == chargeName {
		return
	}
	// The operand comes first, so that a ?. which leaves it early finds nothing else on the stack.
	*operand = &ast.CallNode{Callee: &ast.IdentifierNode{Value: chargeName}, Arguments: []ast.Node{
		*operand, &ast.IdentifierNode{Value: BudgetName}, &ast.IntegerNode{Value: int(reads)}, &ast.IntegerNode{Value: weight},
	}}
}

// stepsOf is the cost of one turn of a loop, without what its operations pay by themselves.
func stepsOf(body ast.Node) (steps int) {
	Each(body, func(node ast.Node) {
		steps++
		switch n := node.(type) {
		case *ast.BuiltinNode:
			steps += callSteps
		case *ast.StringNode:
			steps += len(n.Value) / bytesPerStep
		case *ast.CallNode:
			if isAdded(n) {
				steps -= 1 + len(n.Arguments) // Only its first argument was written.
			} else {
				steps += callSteps
			}
		}
	})
	return steps
}

// isAdded says whether a patch made a call, which then hands on its first argument.
func isAdded(call *ast.CallNode) bool { return strings.HasPrefix(calleeOf(call), "$") }

func calleeOf(node ast.Node) string {
	if call, ok := node.(*ast.CallNode); ok {
		if name, ok := call.Callee.(*ast.IdentifierNode); ok {
			return name.Value
		}
	}
	return ""
}

func isLiteral(node ast.Node) bool {
	switch n := node.(type) {
	case *ast.NilNode, *ast.BoolNode, *ast.IntegerNode, *ast.FloatNode, *ast.StringNode:
		return true
	case *ast.UnaryNode:
		return isLiteral(n.Node)
	case *ast.ArrayNode:
		return !slices.ContainsFunc(n.Nodes, func(item ast.Node) bool { return !isLiteral(item) })
	default:
		return false
	}
}
