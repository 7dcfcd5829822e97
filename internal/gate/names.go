package gate

import (
	"strconv"

	"github.com/expr-lang/expr/ast"
)

// variable names the identifier that stands for a gate's i-th metric.
func variable(i int) string { return "$metric_" + strconv.Itoa(i) + "_" }

// metricFinder replaces each reference to a metric with a variable. The walk
// visits children first, so a.b.c is found as a.b and then extended.
type metricFinder struct {
	gate  *Gate
	steps map[string]string
	found map[ast.Node]int
}

func (f *metricFinder) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.BinaryNode:
		if i, ok := f.found[n.Left]; ok && n.Operator == "??" {
			f.gate.Metrics[i].optional = true
		}
	case *ast.MemberNode:
		owner, isName := n.Node.(*ast.IdentifierNode)
		key, isKey := n.Property.(*ast.StringNode)
		if !isName || !isKey || n.Method {
			return
		}
		if i, ok := f.found[owner]; ok {
			f.gate.Metrics[i].Path = append(f.gate.Metrics[i].Path, key.Value)
			ast.Patch(node, owner)
		} else if id, ok := f.steps[owner.Value]; ok {
			replacement := &ast.IdentifierNode{Value: variable(len(f.gate.Metrics))}
			f.found[replacement] = len(f.gate.Metrics)
			f.gate.Metrics = append(f.gate.Metrics, Metric{Step: id, Path: []string{key.Value}})
			ast.Patch(node, replacement)
		}
	}
}

// nameFinder lists the names that an expression uses and those that it declares.
type nameFinder struct {
	used     []string
	declared map[string]bool
}

func (f *nameFinder) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.IdentifierNode:
		f.used = append(f.used, n.Value)
	case *ast.VariableDeclaratorNode:
		f.declared[n.Name] = true
	}
}
