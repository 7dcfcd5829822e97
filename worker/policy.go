package worker

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/step"
)

// Policy is what a worker refuses, whichever workflow asks for it. The zero Policy
// refuses only paths that lead out of a run's folder.
type Policy struct {
	// RefuseCode refuses all that gives a test the worker's own rights: command steps, local
	// clusters, a locustfile on the worker, a binary or a kubeconfig from its machine,
	// an operator from a URL, and its environment. Without it, a test can get round the
	// other limits. Your own kinds of step are not refused.
	RefuseCode bool
	// Variables are those of the worker's environment that tests may still name. An
	// attached cluster gets RAY_AUTH_TOKEN, RAY_AUTH_TOKEN_PATH or RAY_JOB_HEADERS only if it is one.
	Variables []string
	// Namespaces, if there are any, are the only ones in Kubernetes that tests may use.
	Namespaces []string
	// Stores, if there are any, are the only ones that requests may name, beside the worker's default.
	Stores []string
}

// check gives the policy as a request would spell its stores.
func (p Policy) check() (Policy, error) {
	for _, name := range p.Namespaces {
		if err := new(step.Namespace).UnmarshalText([]byte(name)); err != nil || name == "" {
			return p, fmt.Errorf("%q is not the name of a namespace", name)
		}
	}
	p.Stores = slices.Clone(p.Stores)
	for i := range p.Stores {
		var err error
		if p.Stores[i], err = locate(p.Stores[i]); err != nil {
			return p, err
		}
	}
	return p, nil
}

func (p Policy) on(h machine.Host, kinds *step.Registry) machine.Policy {
	if own := cmp.Or(h.Results, h.Home.Results()); len(p.Stores) > 0 && !slices.Contains(p.Stores, own) {
		p.Stores = append(p.Stores, own)
	}
	return machine.Policy{RefuseCode: p.RefuseCode, Variables: p.Variables, Namespaces: p.Namespaces, Stores: p.Stores, Kinds: kinds}
}

// locate checks a store's location, and makes a folder's absolute.
func locate(location string) (string, error) {
	if _, err := store.Open(location); err != nil || store.IsURL(location) {
		return location, err
	}
	return filepath.Abs(location)
}
