// Package expression compiles and runs the expressions of a test file within a budget of work.
package expression

import (
	"errors"
	"slices"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/vm"
)

// maxVisits bounds a walk of the tree. `a < b < c` and `a ?: b` use a node twice, so
// nesting them doubles the walk at each level, whatever expr's limit on nodes.
const maxVisits = 50_000

// Parse refuses an expression that is too large to walk.
func Parse(source string) (root ast.Node, err error) {
	tree, err := parser.Parse(source)
	if err != nil {
		return nil, plain(err)
	}
	visits := 0
	defer func() {
		if visits > maxVisits {
			_ = recover() // A panic is the only way out of a walk.
			root, err = nil, errors.New("it is nested too deeply")
		}
	}()
	Each(tree.Node, func(ast.Node) {
		visits++
		if visits > maxVisits {
			panic(visits)
		}
	})
	return tree.Node, nil
}

// Each visits a node's children, and then the node.
func Each(root ast.Node, visit func(ast.Node)) { ast.Walk(&root, visitor(visit)) }

// Names lists those that an expression uses, and those that it declares with let.
func Names(root ast.Node) (used, declared []string) {
	Each(root, func(node ast.Node) {
		switch n := node.(type) {
		case *ast.IdentifierNode:
			used = append(used, n.Value)
		case *ast.VariableDeclaratorNode:
			declared = append(declared, n.Name)
		}
	})
	return used, declared
}

type visitor func(ast.Node)

func (v visitor) Visit(node *ast.Node) { v(*node) }

// Check finds wrong types, and parts that have no bearing on the result.
func Check(source string, options ...expr.Option) error {
	root, err := Parse(source)
	if err != nil {
		return err
	}
	if _, err := expr.Compile(source, options...); err != nil {
		return plain(err)
	}
	used := map[string]bool{}
	Each(root, func(node ast.Node) {
		switch n := node.(type) {
		case *ast.SequenceNode:
			err = errors.New("of expressions joined by ; only the last counts: join them by &&")
		case *ast.IdentifierNode:
			used[n.Value] = true
		case *ast.VariableDeclaratorNode:
			if !used[n.Name] {
				err = errors.New("the variable " + n.Name + " is never used, so its value does not count")
			}
		}
	})
	return err
}

// Compile takes a source that has passed [Check], since the counting hides types from
// the compiler. The environment must have a [*Budget] called [BudgetName].
func Compile(source string, options ...expr.Option) (*vm.Program, error) {
	program, err := expr.Compile(source, append(slices.Clip(options), chargeFunction, expr.Patch(meter{}))...)
	return program, plain(err)
}

// Run evaluates a program. Budget is the one in env.
func Run(program *vm.Program, env any, budget *Budget) (any, error) {
	value, err := expr.Run(program, env)
	if err == nil {
		err = budget.charge(value, whole, 1) // Its reader walks it too.
	}
	switch {
	case budget.left < 0:
		return nil, ErrBudget
	case err != nil:
		return nil, plain(err)
	default:
		return value, nil
	}
}

// plain drops the lines of source that expr adds to its errors.
func plain(err error) error {
	if located, ok := errors.AsType[*file.Error](err); ok {
		return errors.New(located.Message)
	}
	return err
}
