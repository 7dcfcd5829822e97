package spec

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/longhaul-tests/longhaul/internal/protocol"
)

// refusal is the config of `refuse`, whose items each name params that would have no effect under
// some condition. A run that sets one of them then exits 10, and does not pass under a setting that
// it never had. A param that the cluster's manifest reads is not refused.
type refusal struct {
	// Params are their names.
	Params []string `json:"params"`
	// If is the condition, such as `${{ manifest != "" }}`.
	If bool `json:"if"`
	// Because ends the error's sentence.
	Because string `json:"because"`
}

// checkRefusals gives an error about the request.
func (r *resolver) checkRefusals(n *node, req protocol.Request) error {
	var refusals []refusal
	r.decode(n, "refuse", &refusals)
	var errs []error
	for _, rule := range refusals {
		for _, name := range rule.Params {
			if r.params[name] == nil {
				r.errorf(n, "refuse: unknown param %s: %s", name, r.hint(name, slices.Collect(maps.Keys(r.params))))
			} else if given := req.Params[name]; rule.If && given != nil && setText(given) != "" && !r.readByManifest[name] {
				errs = append(errs, fmt.Errorf("the param %s would have no effect, because %s", name, rule.Because))
			}
		}
	}
	return errors.Join(errs...)
}
