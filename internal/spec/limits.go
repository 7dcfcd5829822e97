package spec

import (
	"encoding/json"
	"reflect"

	"github.com/longhaul-tests/longhaul/internal/base/suggest"
	"github.com/longhaul-tests/longhaul/internal/base/yamlfile"
)

const (
	// maxSteps keeps the history of a run, which grows with each step, within Temporal's limits.
	maxSteps  = 200
	maxGates  = 1000
	maxParams = 1000
	// maxPlan, and maxManifest within it, keep a plan under Temporal's payload limit of 2 MiB.
	maxPlan     = 1536 << 10
	maxManifest = 256 << 10
	// maxProblems are listed, and the rest counted.
	maxProblems = 50
)

func (r *resolver) checkPlanSize() {
	if encoded, _ := json.Marshal(r.plan); len(encoded) > maxPlan { // Each part has been encoded before.
		r.errorf(&node{}, "with everything filled in, the test is more than %d KiB: ship long text as a file", maxPlan>>10)
	}
}

// hint saves the search for a near name once there are far more problems than are listed.
func (r *resolver) hint(wrong string, valid []string) string {
	if len(r.problems) > 10*maxProblems {
		return "check its spelling"
	}
	return suggest.Hint(wrong, valid)
}

// extent measures the values of expressions, which multiply as aliases do.
type extent struct{ values, text int }

func (e *extent) tooLarge() bool { return e.values > yamlfile.MaxValues || e.text > yamlfile.MaxText }

// add stops once there is too much.
func (e *extent) add(v reflect.Value) {
	if v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	e.values++
	switch v.Kind() {
	case reflect.String:
		e.text += v.Len()
	case reflect.Slice, reflect.Map:
		for key, item := range v.Seq2() {
			if e.tooLarge() {
				return
			}
			e.add(item)
			if key.Kind() == reflect.String {
				e.text += key.Len()
			}
		}
	}
}
