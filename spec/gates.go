package spec

import (
	"fmt"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/gate"
	"github.com/longhaul-tests/longhaul/internal/suggest"
	"github.com/longhaul-tests/longhaul/internal/wire"
)

func (r *resolver) resolveGates(n *node) {
	gated := map[string]bool{}
	if !n.absent() && n.kind != list {
		r.errorf(n, "gates must be a list of expressions")
	} else if n != nil {
		for _, item := range n.items {
			if len(item.keys) == 1 && item.keys[0].text == "no_regression" {
				r.resolveRegression(item.items[0])
				continue
			}
			metrics, err := r.checkGate(item)
			if err != nil {
				r.errorf(item, "gate: %v", err)
			}
			for _, metric := range metrics {
				gated[metric.String()] = true
			}
			r.plan.Gates = append(r.plan.Gates, strings.TrimSpace(item.text))
		}
	}
	for _, l := range r.leaves {
		if slices.ContainsFunc(l.outline.Guarded, func(metric string) bool { return gated[l.id+"."+metric] }) {
			continue
		}
		for _, guard := range l.outline.Guards {
			r.plan.Guards = append(r.plan.Guards, wire.Guard{Step: l.id, Expr: guard})
		}
	}
}

func (r *resolver) checkGate(n *node) ([]gate.Metric, error) {
	if n.kind != scalar {
		return nil, fmt.Errorf("needs an expression, not %s; put quotes around one that has a colon", n.describe())
	}
	if strings.Contains(n.text, "${{") {
		return nil, fmt.Errorf("write a param by its name, with no ${{ }} around it")
	}
	ids, leaves := map[string]string{}, map[string]*leaf{}
	for _, l := range r.leaves {
		if strings.Contains(l.id, "-") && strings.Contains(n.text, l.id+".") {
			return nil, fmt.Errorf("the hyphen in %s reads as a minus: give the step an id with underscores", l.id)
		}
		ids[l.id], leaves[l.id] = l.id, l
	}
	g, err := gate.Parse(n.text, r.plan.Params, ids)
	if err != nil {
		return nil, err
	}
	for _, metric := range g.Metrics {
		l := leaves[metric.Step]
		twin := slices.ContainsFunc(r.leaves, func(other *leaf) bool { return other != l && other.unnamed && other.kind == l.kind })
		switch o := l.outline; {
		case l.unnamed && l.id == l.kind && twin:
			return nil, fmt.Errorf("%s could be any of several steps: give them ids", l.id)
		case !o.AnyMetrics && (len(metric.Path) > 1 || !slices.Contains(o.Metrics, metric.Path[0])):
			name := strings.Join(metric.Path, ".")
			return nil, fmt.Errorf("%s has no metric %s: %s", l.id, name, suggest.Hint(name, o.Metrics))
		}
	}
	return g.Metrics, g.CheckTypes(func(metric gate.Metric) bool { return !leaves[metric.Step].outline.AnyMetrics })
}
