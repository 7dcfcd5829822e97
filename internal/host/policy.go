package host

import (
	"github.com/longhaul-tests/longhaul/internal/wire"
	"github.com/longhaul-tests/longhaul/step"
)

// Policy is what a worker refuses to do.
type Policy struct{}

// Permit says why a run is refused, before anything of it is stored.
func (Policy) Permit(wire.Plan, step.Env) error { return nil }
