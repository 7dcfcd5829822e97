package workflows

import (
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/step"
)

// Kinds gives a registry of the built-in kinds of step, followed by extra ones.
func Kinds(extra ...step.Kind) (*step.Registry, error) {
	return step.NewRegistry(append([]step.Kind{
		step.NewKind("scale", scale),
		step.NewKind("wait_nodes", waitNodes),
		step.NewKind("serve", serve),
		step.NewKind("check", check).WithTraits(step.Traits{Observes: true}),
		step.NewKind("warm_up", warmUp),
		step.NewKind("load", load).WithTraits(step.Traits{Stresses: true, Series: true}),
		step.NewKind(protocol.KillPodsKind, killPods).WithTraits(step.Traits{InjectsFaults: true}),
		step.NewKind("actors", actors).WithTraits(step.Traits{NamesMetrics: true, PartialResults: true}),
		step.NewKind("job", job).WithTraits(step.Traits{NamesMetrics: true}),
		step.NewKind("command", command).WithTraits(step.Traits{RunsCode: true, NamesMetrics: true}),
		step.NewKind("sleep", sleep).WithTraits(step.Traits{Waits: true}),
	}, extra...)...)
}
