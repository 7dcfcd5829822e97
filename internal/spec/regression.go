package spec

import (
	"maps"
	"slices"

	"github.com/longhaul-tests/longhaul/internal/base/suggest"
	"github.com/longhaul-tests/longhaul/internal/protocol"
)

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
