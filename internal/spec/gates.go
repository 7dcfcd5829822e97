package spec

import (
	"fmt"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/suggest"
	"github.com/longhaul-tests/longhaul/internal/metrics/gate"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/step"
)

func (r *resolver) resolveGates(n *node) {
	gated := map[string]bool{}
	switch {
	case n.absent():
	case n.kind != list:
		r.errorf(n, "gates must be a list of expressions")
	case len(n.items) > maxGates:
		r.errorf(n, "a test has at most %d gates, and this has %d", maxGates, len(n.items))
	case len(r.leaves) > 0: // With no steps, every metric would be unknown.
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
		defaults := slices.Clone(l.outline.DefaultGates)
		for _, expr := range l.outline.Guards {
			defaults = append(defaults, step.DefaultGate{Expr: expr, ReplacedBy: l.outline.Guarded})
		}
		defaults = slices.DeleteFunc(defaults, func(d step.DefaultGate) bool {
			return slices.ContainsFunc(d.ReplacedBy, func(metric string) bool { return gated[l.id+"."+metric] })
		})
		r.plan.Guards = append(r.plan.Guards, protocol.GuardsOf(l.id, defaults)...)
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
		case o.CheckMetric != nil:
			if err := o.CheckMetric(l.id, metric.Path, metric.HasDefault()); err != nil {
				return nil, err
			}
		}
	}
	return g.Metrics, g.Check(func(metric gate.Metric) bool { return !leaves[metric.Step].outline.AnyMetrics })
}
