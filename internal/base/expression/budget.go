package expression

import (
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
)

// BudgetName is the variable by which a program finds its [*Budget].
const BudgetName = "$budget"

const (
	// baseSteps take a fraction of a second. A step is one node evaluated in a loop,
	// one value that a function or an operator reads, or bytesPerStep of text.
	baseSteps    = 2_000_000
	bytesPerStep = 16
	// stepsPerInputByte lets an expression go through a large input several times.
	stepsPerInputByte = 16
)

// ErrBudget ends an expression that has used up its [Budget].
var ErrBudget = errors.New("it does too much work (over 2 million steps): use shorter lists, or fewer loops within loops")

// Budget is the work that one evaluation may still do.
type Budget struct{ left int }

// NewBudget gives the budget for one evaluation over an input of so many bytes.
func NewBudget(inputBytes int) *Budget {
	return &Budget{left: baseSteps + stepsPerInputByte*inputBytes}
}

// extent is how much of a value an operation reads.
type extent int

const (
	text     extent = iota // the bytes of a text, and nothing of a list
	items                  // each item of a list once
	whole                  // all that it holds, at any depth
	searched               // all that a list holds, and nothing of an object
	pairs                  // all that it holds, once for each item
)

// charge takes the cost of an operation before that is done.
func (b *Budget) charge(value any, reads extent, weight int) error {
	switch reads {
	case text:
		s, _ := value.(string)
		b.left -= weight * (len(s) / bytesPerStep)
	case items:
		b.left -= weight * length(value)
	case whole:
		b.chargeWhole(value, weight)
	case searched:
		if reflect.ValueOf(value).Kind() != reflect.Map {
			b.chargeWhole(value, weight)
		}
	case pairs:
		b.chargeWhole(value, weight*(1+length(value)/8)) // Half of the pairs, and a comparison is a short step.
	}
	if b.left < 0 {
		return ErrBudget
	}
	return nil
}

// chargeWhole stops when nothing is left: a list that holds another twice, at each of
// 60 levels, takes little memory and has no end.
func (b *Budget) chargeWhole(value any, weight int) {
	b.left -= weight
	switch v := value.(type) {
	case nil, bool, int, float64:
	case string:
		b.left -= weight * (len(v) / bytesPerStep)
	case []any:
		for i := 0; i < len(v) && b.left >= 0; i++ {
			b.chargeWhole(v[i], weight)
		}
	default:
		switch r := reflect.ValueOf(value); r.Kind() {
		case reflect.Slice, reflect.Array:
			for i := 0; i < r.Len() && b.left >= 0; i++ {
				b.chargeWhole(r.Index(i).Interface(), weight)
			}
		case reflect.Map:
			for entry := r.MapRange(); b.left >= 0 && entry.Next(); {
				b.chargeWhole(entry.Key().Interface(), weight)
				b.chargeWhole(entry.Value().Interface(), weight)
			}
		default:
		}
	}
}

func length(value any) int {
	switch r := reflect.ValueOf(value); r.Kind() {
	case reflect.Slice, reflect.Array, reflect.Map, reflect.String:
		return r.Len()
	default:
		return 0
	}
}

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
