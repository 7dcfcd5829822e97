package spec

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/suggest"
	"github.com/longhaul-tests/longhaul/internal/metrics/gate"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

func (r *resolver) resolveGates(n *node) {
	gated := map[string][]string{}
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
				gated[metric.Step] = append(gated[metric.Step], strings.Join(metric.Path, "."))
				if err == nil && r.readsMonitor(metric) {
					r.noteMonitorMetric(metric.Path)
				}
			}
			r.plan.Gates = append(r.plan.Gates, strings.TrimSpace(item.text))
		}
	}
	for _, l := range r.leaves {
		defaults := slices.Clone(l.outline.DefaultGates)
		for _, expr := range l.outline.Guards {
			defaults = append(defaults, step.DefaultGate{Expr: expr, ReplacedBy: l.outline.Guarded})
		}
		r.plan.Guards = append(r.plan.Guards, protocol.GuardsOf(l.id, defaults, gated[l.id]...)...)
	}
}

func (r *resolver) checkGate(n *node) ([]gate.Metric, error) {
	if n.kind != scalar {
		return nil, fmt.Errorf("needs an expression, not %s; put quotes around one that has a colon", n.describe())
	}
	if strings.Contains(n.text, "${{") {
		return nil, fmt.Errorf("write a param by its name, with no ${{ }} around it")
	}
	ids, leaves := map[string]string{result.ClusterID: result.ClusterID}, map[string]*leaf{}
	for _, l := range r.leaves {
		if strings.Contains(l.id, "-") && strings.Contains(n.text, l.id+".") {
			return nil, fmt.Errorf("the hyphen in %s reads as a minus: give the step an id with underscores", l.id)
		}
		ids[l.id], leaves[l.id] = l.id, l
	}
	// A param of that name that has keys is read by them.
	if _, isParam := r.plan.Params[result.ClusterID].(map[string]any); isParam && leaves[result.ClusterID] == nil {
		delete(ids, result.ClusterID)
	}
	g, err := gate.Parse(n.text, r.plan.Params, ids)
	if err != nil {
		return nil, err
	}
	for _, metric := range g.Metrics {
		if r.readsMonitor(metric) {
			if err := r.checkMonitorMetric(metric.Path); err != nil {
				return nil, err
			}
			continue
		}
		l := leaves[metric.Step]
		twin := slices.ContainsFunc(r.leaves, func(other *leaf) bool { return other != l && other.unnamed && other.kind == l.kind })
		switch o := l.outline; {
		case l.unnamed && l.id == l.kind && twin:
			return nil, fmt.Errorf("%s could be any of several steps: give them ids", l.id)
		case !o.AnyMetrics && !slices.Contains(o.Metrics, strings.Join(metric.Path, ".")):
			name := strings.Join(metric.Path, ".")
			return nil, fmt.Errorf("%s has no metric %s: %s", l.id, name, suggest.Hint(name, o.Metrics))
		case o.CheckMetric != nil:
			if err := o.CheckMetric(l.id, metric.Path, metric.HasDefault); err != nil {
				return nil, err
			}
		}
	}
	return g.Metrics, g.Check(func(metric gate.Metric) bool {
		if r.readsMonitor(metric) {
			return metric.Path[0] != protocol.HealthyAtEnd
		}
		return !leaves[metric.Step].outline.AnyMetrics
	})
}

func (s section) checkConditions(conditions map[string]string) {
	for field, source := range conditions {
		g, err := gate.Parse(source, nil, map[string]string{"this": "this"})
		if err == nil {
			err = g.Check(func(gate.Metric) bool { return true })
		}
		s.require(err == nil, field, "%s", strings.ReplaceAll(fmt.Sprint(err), "this.", ""))
	}
}

func (r *resolver) readsMonitor(metric gate.Metric) bool {
	return metric.Step == result.ClusterID && !slices.ContainsFunc(r.leaves, func(l *leaf) bool { return l.id == metric.Step })
}

// mostBaselineRuns keeps the reads of a gate, and the ids in its result, modest.
const mostBaselineRuns = 200

// resolveRegression takes the gate's settings, or a bare count, true or false.
func (r *resolver) resolveRegression(n *node) {
	const field = "no_regression"
	if r.plan.NoRegression != nil {
		r.errorf(n, "%s is given twice", field)
		return
	}
	settings := &protocol.NoRegression{}
	if n.kind == scalar {
		var value any
		r.decode(n, field, &value)
		switch value {
		case false:
			return
		case true:
			n = &node{line: n.line}
		}
	}
	if !r.decode(n, field, settings) {
		return
	}
	switch lastGiven := r.given[field+".last"]; {
	case lastGiven && len(settings.Baseline) > 0:
		r.errorf(n.keyOr("baseline", n), "%s takes last or baseline, not both", field)
	case lastGiven && (settings.Last < 1 || settings.Last > mostBaselineRuns):
		r.errorf(n.keyOr("last", n), "%s.last must be from 1 to %d", field, mostBaselineRuns)
	case settings.Baseline != nil && len(settings.Baseline) == 0 || len(settings.Baseline) > mostBaselineRuns || slices.Contains(settings.Baseline, ""):
		r.errorf(n.keyOr("baseline", n), "%s.baseline must be a list of 1 to %d run ids", field, mostBaselineRuns)
	case slices.ContainsFunc(settings.Accept, func(a protocol.Accept) bool { return a.Run == "" }):
		r.errorf(n.keyOr("accept", n), "%s.accept needs the id of the run that showed the change", field)
	}
	for _, name := range settings.Per {
		if _, known := r.plan.Params[name]; !known {
			r.errorf(n.keyOr("per", n), "%s.per: there is no param %s: %s", field, name, suggest.Hint(name, slices.Sorted(maps.Keys(r.plan.Params))))
		} else if slices.Contains(r.plan.UnderTest, name) {
			r.errorf(n.keyOr("per", n), "%s.per: %s is in under_test, whose values share one history", field, name)
		}
	}
	r.plan.NoRegression = settings
}
