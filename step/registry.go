package step

import (
	"fmt"
	"regexp"
	"slices"
)

var kindName = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)

// reserved are the keys that stand beside a kind in a test file, and the group.
var reserved = []string{"id", "timeout", "setup", "parallel"}

// Registry is the set of kinds that test files may use.
type Registry struct {
	kinds []Kind
}

// NewRegistry fails if a name is malformed, reserved or given twice.
func NewRegistry(kinds ...Kind) (*Registry, error) {
	r := &Registry{}
	for _, kind := range kinds {
		if !kindName.MatchString(kind.name) || slices.Contains(reserved, kind.name) {
			return nil, fmt.Errorf("%q cannot name a step kind: use lower case and underscores, and none of %v", kind.name, reserved)
		}
		if _, taken := r.Lookup(kind.name); taken {
			return nil, fmt.Errorf("the step kind %q is registered twice", kind.name)
		}
		names := map[string]bool{}
		for _, activity := range kind.activities {
			if !kindName.MatchString(activity.Name()) || names[activity.Name()] {
				return nil, fmt.Errorf("%q cannot name an activity of %s: use lower case and underscores, and each name once", activity.Name(), kind.name)
			}
			names[activity.Name()] = true
		}
		r.kinds = append(r.kinds, kind)
	}
	return r, nil
}

// Lookup finds a kind by name.
func (r *Registry) Lookup(name string) (Kind, bool) {
	i := slices.IndexFunc(r.kinds, func(k Kind) bool { return k.name == name })
	if i < 0 {
		return Kind{}, false
	}
	return r.kinds[i], true
}

// Kinds lists the kinds in the order of their registration.
func (r *Registry) Kinds() []Kind { return slices.Clone(r.kinds) }
