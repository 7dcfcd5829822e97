package worker

import (
	"github.com/longhaul-tests/longhaul/internal/host"
	"github.com/longhaul-tests/longhaul/step"
)

// registerKinds adds the activities of a team's own kinds of step.
func registerKinds(shared, machine host.Registry, kinds *step.Registry) {}
