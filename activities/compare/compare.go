// Package compare has activities.
package compare

import (
	"github.com/longhaul-tests/longhaul/internal/host"
	"github.com/longhaul-tests/longhaul/step"
)

// Register adds the activities to the worker of the shared queue, and to the machine's.
func Register(shared, machine host.Registry, h host.Host, kinds *step.Registry) {}
