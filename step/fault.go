package step

import (
	"context"
	"encoding/json"
	"errors"
)

// Injector is a fault of a team's own, which a `chaos` step schedules and accounts for like the built-in ones.
// Its methods are those of its config, whose fields are the fault's in a test file.
//
// They run on the run's machine, under the rules of [NewActivity]: a worker that is killed in one
// has its successor call it again, with the same target.
type Injector interface {
	// Targets names what the fault could hit, in an order that stays the same. The seed chooses one.
	Targets(ctx context.Context, env Env) ([]string, error)
	// Inject returns once the fault has taken effect. If it has not, return [ErrNoEffect].
	Inject(ctx context.Context, env Env, target string) error
}

// Reverter is an [Injector] whose fault lasts. It should also undo itself at its target, in case no worker comes back.
type Reverter interface {
	// Lasts is the time from Inject to Revert.
	Lasts() Duration
	// Revert is also called at a cancel, a cleanup and a sweep, even if Inject was cut short.
	Revert(ctx context.Context, env Env, target string) error
}

// ErrNoEffect makes a fault a missed one.
var ErrNoEffect = errors.New("it had no effect")

// NewFault makes a fault from its name in test files and its config type. Pass it wherever kinds of step go.
// If *C is an [Outliner], its Problems make a test file invalid.
func NewFault[C any, P interface {
	*C
	Injector
}](name string) Kind {
	return Kind{name: name, isFault: true, newConfig: func() any { return new(C) }}
}

// Injector gives the decoded config of a fault that the registry has.
func (r *Registry) Injector(fault OwnFault) (Injector, error) {
	kind, known := r.Fault(fault.Name)
	if !known {
		return nil, errors.New("this program lacks the fault " + fault.Name)
	}
	config := kind.NewConfig()
	return config.(Injector), json.Unmarshal(fault.Config, config)
}
