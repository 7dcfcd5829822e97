package gate

import (
	"fmt"
	"strconv"

	"github.com/expr-lang/expr/ast"

	"github.com/longhaul-tests/longhaul/internal/base/expression"
)

const variablePrefix = "$metric_"

// variable names the identifier that stands for a gate's i-th metric.
func variable(i int) string { return variablePrefix + strconv.Itoa(i) + "_" }

// metricFinder replaces each reference to a metric with a variable. The walk
// visits children first, so a.b.c is found as a.b and then extended.
type metricFinder struct {
	gate  *Gate
	steps map[string]string
	found map[ast.Node]int
	err   error
}

func (f *metricFinder) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.BinaryNode:
		if i, ok := f.found[n.Left]; ok && n.Operator == "??" {
			f.gate.Metrics[i].optional = true
		}
	case *ast.MemberNode:
		owner, isName := n.Node.(*ast.IdentifierNode)
		if !isName || n.Method {
			return
		}
		i, isMetric := f.found[owner]
		id, isStep := f.steps[owner.Value]
		if !isMetric && !isStep {
			return
		}
		// The whole path must be known, or a missing value could slip into a comparison as nil.
		used, _ := expression.Names(n.Property)
		key, err := run(n.Property, f.gate.envOf(used))
		if err != nil {
			f.err = fmt.Errorf("the key of a metric may use only params: %w", err)
		}
		if isStep {
			i, owner = len(f.gate.Metrics), &ast.IdentifierNode{Value: variable(len(f.gate.Metrics))}
			f.found[owner] = i
			f.gate.Metrics = append(f.gate.Metrics, Metric{Step: id})
		}
		f.gate.Metrics[i].Path = append(f.gate.Metrics[i].Path, fmt.Sprint(key))
		ast.Patch(node, owner)
	}
}
