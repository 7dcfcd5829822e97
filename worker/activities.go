package worker

import (
	"github.com/longhaul-tests/longhaul/activities/command"
	"github.com/longhaul-tests/longhaul/activities/compare"
	"github.com/longhaul-tests/longhaul/activities/fault"
	"github.com/longhaul-tests/longhaul/activities/kind"
	"github.com/longhaul-tests/longhaul/activities/load"
	"github.com/longhaul-tests/longhaul/activities/monitor"
	"github.com/longhaul-tests/longhaul/activities/plan"
	"github.com/longhaul-tests/longhaul/activities/ray"
	"github.com/longhaul-tests/longhaul/activities/report"
	"github.com/longhaul-tests/longhaul/activities/store"
	"github.com/longhaul-tests/longhaul/activities/suite"
	"github.com/longhaul-tests/longhaul/activities/workspace"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/step"
)

// registerActivities gives `shared` what any worker can do, and `own` what is tied to this machine.
func registerActivities(shared, own machine.Registry, h machine.Host, kinds *step.Registry) {
	plan.Register(shared, own, h, kinds)
	workspace.Register(shared, own, h)
	store.Register(shared, own, h)
	ray.Register(own, h)
	monitor.Register(own, h)
	fault.Register(own, h)
	load.Register(own, h)
	command.Register(own, h)
	compare.Register(shared, own, h, kinds)
	suite.Register(shared, own, h, kinds)
	report.Register(shared, own, h, kinds)
	kind.Register(own, h, kinds)
}
