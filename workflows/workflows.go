// Package workflows is longhaul's deterministic code: the Test workflow, and a
// child workflow for each kind of step. It parses nothing and evaluates no
// expression, and calls activities by name.
//
// Open runs replay through this code after an upgrade. A change to the order
// of its commands needs workflow.GetVersion; the replay test guards that.
package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/step"
)

// Register adds the Test workflow and one for each kind to a worker or a replayer.
func Register(r interface {
	RegisterWorkflowWithOptions(w any, options workflow.RegisterOptions)
}, kinds *step.Registry) {
	r.RegisterWorkflowWithOptions(test, workflow.RegisterOptions{Name: protocol.TestWorkflow})
	r.RegisterWorkflowWithOptions(suite, workflow.RegisterOptions{Name: protocol.SuiteWorkflow})
	r.RegisterWorkflowWithOptions(bisect, workflow.RegisterOptions{Name: protocol.BisectWorkflow})
	r.RegisterWorkflowWithOptions(sweep, workflow.RegisterOptions{Name: protocol.SweepWorkflow})
	for _, kind := range kinds.Kinds() {
		r.RegisterWorkflowWithOptions(stepWorkflow{kind}.run, workflow.RegisterOptions{Name: protocol.StepWorkflowPrefix + kind.Name()})
	}
}

// Kinds gives a registry of the built-in kinds of step, followed by extra ones.
func Kinds(extra ...step.Kind) (*step.Registry, error) {
	return step.NewRegistry(append([]step.Kind{
		step.NewKind("scale", scale),
		step.NewKind("wait_nodes", waitNodes),
		step.NewKind("serve", serve),
		step.NewKind("check", check).WithTraits(step.Traits{Observes: true}),
		step.NewKind("warm_up", warmUp),
		step.NewKind("load", load).WithTraits(step.Traits{Stresses: true, Series: true}),
		step.NewKind("capacity", findCapacity).WithTraits(step.Traits{Stresses: true}),
		step.NewKind("wait_replicas", waitReplicas).WithTraits(step.Traits{Observes: true}),
		step.NewKind(protocol.KillPodsKind, killPods).WithTraits(step.Traits{InjectsFaults: true, NamesVictims: true}),
		step.NewKind("chaos", chaos).WithTraits(step.Traits{InjectsFaults: true, NamesVictims: true}),
		step.NewKind("upgrade", upgrade).WithTraits(step.Traits{InjectsFaults: true, NamesVictims: true}),
		step.NewKind("actors", actors).WithTraits(step.Traits{NamesMetrics: true, PartialResults: true}),
		step.NewKind("job", job).WithTraits(step.Traits{NamesMetrics: true}),
		step.NewKind("command", command).WithTraits(step.Traits{RunsCode: true, NamesMetrics: true}),
		step.NewKind("sleep", sleep).WithTraits(step.Traits{Waits: true}),
	}, extra...)...)
}
