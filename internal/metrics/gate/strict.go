package gate

import (
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"

	"github.com/longhaul-tests/longhaul/internal/base/expression"
	"github.com/longhaul-tests/longhaul/internal/base/text"
)

const checkName = "$check"

var (
	orderings = []string{"<", "<=", ">", ">="}
	// needItems mean nothing for an empty list, wherever that is from.
	needItems = []string{"all", "mean", "median", "min", "max"}
	// searches answer "none" for an empty list, which is an answer only if something was looked at.
	searches = []string{"any", "none", "one", "count", "sum", "reduce", "filter", "map", "groupBy", "find", "findIndex", "findLast", "findLastIndex"}
)

// strict is a patch that ends one evaluation with an error where expr would go on with
// a value that nobody measured: nil for a missing key, 0 for the mean of nothing, NaN.
type strict struct {
	gate *Gate
	// written has the nodes as the user wrote them, in the order of the visits still to come.
	written []ast.Node
	// defaulted nodes are on the left of ??, and nullable ones are compared with nil.
	defaulted, nullable map[ast.Node]bool
	checks              []func(any) error
}

// runStrictly evaluates the whole gate, which must rest on what was measured.
func (g *Gate) runStrictly(env map[string]any) (any, error) {
	if len(g.Metrics) == 0 {
		return nil, errNoMetric
	}
	root, err := expression.Parse(g.root.String())
	if err != nil {
		return nil, err
	}
	s := &strict{gate: g, defaulted: map[ast.Node]bool{}, nullable: map[ast.Node]bool{}}
	expression.Each(root, s.note)
	check := expr.Function(checkName, func(args ...any) (any, error) { return args[0], s.checks[args[1].(int)](args[0]) })
	return run(g.root, env, check, expr.Patch(s))
}

func (s *strict) note(node ast.Node) {
	s.written = append(s.written, node)
	switch n := node.(type) {
	case *ast.ChainNode:
		s.markDefaulted(n.Node) // The chain as a whole is checked.
	case *ast.BinaryNode:
		switch {
		case n.Operator == "??":
			s.markDefaulted(n.Left)
		case isNil(n.Left) || isNil(n.Right):
			s.nullable[n.Left], s.nullable[n.Right] = true, true
		}
	}
}

func (s *strict) markDefaulted(node ast.Node) {
	s.defaulted[node] = true
	switch n := node.(type) {
	case *ast.MemberNode:
		s.markDefaulted(n.Node)
	case *ast.BinaryNode:
		if n.Operator == "??" {
			s.markDefaulted(n.Right)
		}
	}
}

func (s *strict) Visit(node *ast.Node) {
	written := s.written[0]
	s.written = s.written[1:]
	switch n := (*node).(type) {
	case *ast.MemberNode:
		if n.Method || s.defaulted[written] {
			return
		}
		s.checkKey(&n.Node, &n.Property, written)
	case *ast.BuiltinNode:
		if call, ok := written.(*ast.BuiltinNode); ok {
			s.checkArguments(n, call)
		}
	case *ast.BinaryNode:
		if n.Operator == ".." {
			return // Expr can look in a range without making it, if it sees one.
		}
		s.checkOperands(n, written.(*ast.BinaryNode))
	case *ast.PointerNode, *ast.ChainNode:
	default:
		return
	}
	s.check(node, func(value any) error {
		if number, ok := value.(float64); ok && (math.IsNaN(number) || math.IsInf(number, 0)) {
			return s.errorf(written, "is %v, not a finite number", number)
		} else if value == nil && !s.defaulted[written] && !s.nullable[written] {
			return s.errorf(written, "has no value; ?? gives a default")
		}
		return nil
	})
}

// check has a node's value pass through a test.
func (s *strict) check(node *ast.Node, test func(any) error) {
	*node = &ast.CallNode{Callee: &ast.IdentifierNode{Value: checkName}, Arguments: []ast.Node{*node, &ast.IntegerNode{Value: len(s.checks)}}}
	s.checks = append(s.checks, test)
}

// checkBoth is check for two nodes, of which first is evaluated first.
func (s *strict) checkBoth(first, second *ast.Node, test func(a, b any) error) {
	var a any
	s.check(first, func(value any) error { a = value; return nil })
	s.check(second, func(b any) error { return test(a, b) })
}

func (s *strict) errorf(about ast.Node, format string, args ...any) error {
	return fmt.Errorf("%s "+format, append([]any{text.Clip(s.gate.print(about), 100)}, args...)...)
}

// checkKey tells a key that is missing from one that is null, so that `.eror == nil` does not hold.
func (s *strict) checkKey(owner, key *ast.Node, written ast.Node) {
	s.checkBoth(owner, key, func(owner, key any) error {
		object, isObject := owner.(map[string]any)
		name, _ := key.(string)
		if _, found := object[name]; isObject && !found {
			return s.errorf(written, "was not measured: there is no key %q; ?? gives a default", text.Clip(name, 100))
		}
		return nil
	})
}

func (s *strict) checkArguments(n, written *ast.BuiltinNode) {
	strictest := slices.Contains(needItems, n.Name)
	if (n.Name == "min" || n.Name == "max") && s.defaulted[written] {
		return // They give nil for an empty list.
	}
	for i, argument := range written.Arguments {
		if _, isPredicate := argument.(*ast.PredicateNode); isPredicate {
			return
		}
		if !strictest && (!slices.Contains(searches, n.Name) || s.mayBeEmpty(argument)) {
			continue
		}
		flattens := strictest && n.Name != "all"
		s.check(&n.Arguments[i], func(value any) error {
			if items, _ := value.([]any); isEmpty(value) || flattens && slices.ContainsFunc(items, isEmpty) {
				return s.errorf(argument, "is empty, so %s has nothing to judge", n.Name)
			}
			return nil
		})
	}
}

// mayBeEmpty says whether a list can be empty although all was measured: it is a param,
// a default, or what a filter has left.
func (s *strict) mayBeEmpty(node ast.Node) bool {
	name, isName := node.(*ast.IdentifierNode)
	if !isName {
		return isFiltered(node)
	}
	_, isParam := s.gate.params[name.Value]
	return isParam || slices.ContainsFunc(s.written, func(later ast.Node) bool {
		let, ok := later.(*ast.VariableDeclaratorNode)
		return ok && let.Name == name.Value && isFiltered(let.Value)
	})
}

func isFiltered(node ast.Node) bool {
	switch n := node.(type) {
	case *ast.BinaryNode:
		return n.Operator == "??"
	case *ast.BuiltinNode:
		return n.Name == "filter" || n.Name == "map" && isFiltered(n.Arguments[0])
	default:
		return false
	}
}

func (s *strict) checkOperands(n, written *ast.BinaryNode) {
	switch right, isBinary := written.Right.(*ast.BinaryNode); {
	case slices.Contains(orderings, n.Operator):
		s.checkBoth(&n.Left, &n.Right, func(a, b any) error {
			if kindOf(a) == "text" && kindOf(b) == "text" {
				return s.errorf(written, "compares the texts %.40q and %.40q %s", a, b, byLetters)
			}
			return nil
		})
	case (n.Operator == "==" || n.Operator == "!=") && !s.nullable[written.Left] && !asksForDefault(written):
		s.checkBoth(&n.Left, &n.Right, func(a, b any) error {
			if kindOf(a) != kindOf(b) {
				return s.errorf(written, "compares %s with %s, which are never equal", kindOf(a), kindOf(b))
			}
			return nil
		})
	case n.Operator == "in" && (!isBinary || right.Operator != ".."):
		s.checkBoth(&n.Left, &n.Right, func(a, b any) error {
			items, _ := b.([]any)
			if a != nil && len(items) > 0 && !slices.ContainsFunc(items, func(item any) bool { return kindOf(item) == kindOf(a) }) {
				return s.errorf(written, "looks for %s in a list that has none", kindOf(a))
			}
			return nil
		})
	}
}

// asksForDefault knows `(c.x ?? "none") != "none"`, which holds for any kind of value.
func asksForDefault(comparison *ast.BinaryNode) bool {
	left, ok := comparison.Left.(*ast.BinaryNode)
	_, isText := comparison.Right.(*ast.StringNode)
	return ok && left.Operator == "??" && isText && left.Right.String() == comparison.Right.String()
}

const byLetters = `letter by letter, which puts "1500" before "250": use numbers, or float(), seconds() or date()`

func kindOf(value any) string {
	switch reflect.ValueOf(value).Kind() {
	case reflect.Invalid:
		return "an empty value"
	case reflect.String:
		return "text"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice, reflect.Array:
		return "a list"
	case reflect.Map, reflect.Struct, reflect.Pointer:
		return "an object"
	default:
		return "a number"
	}
}

func isEmpty(value any) bool {
	r := reflect.ValueOf(value)
	return (r.Kind() == reflect.Slice || r.Kind() == reflect.Map || r.Kind() == reflect.String) && r.Len() == 0
}

func isNil(node ast.Node) bool {
	_, ok := node.(*ast.NilNode)
	return ok
}
