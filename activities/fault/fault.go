// Package fault has the activities of a step that injects faults.
package fault

import (
	"context"

	"github.com/longhaul-tests/longhaul/internal/fault/inject"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
)

// Register adds the activities to a machine's worker.
func Register(r machine.Registry, h machine.Host) {
	a := activities{h}
	machine.Register(r, protocol.PickVictim, a.pick)
	machine.Register(r, protocol.InjectFault, machine.RetryStore(a.inject))
	machine.Register(r, protocol.RevertFaults, a.revert)
	machine.Register(r, protocol.AwaitRecovery, machine.RetryStore(a.awaitRecovery))
}

type activities struct{ host machine.Host }

func (a activities) pick(ctx context.Context, slot protocol.Slot) (protocol.Slot, error) {
	run, err := a.host.Open(slot.Env)
	if err != nil {
		return slot, err
	}
	return inject.NewStep(run, slot.StepID, a.host.Policy.Kinds).Pick(ctx, slot)
}

func (a activities) inject(ctx context.Context, slot protocol.Slot) (protocol.SlotOutcome, error) {
	run, err := a.host.Open(slot.Env)
	if err != nil {
		return protocol.SlotOutcome{}, err
	}
	return inject.NewStep(run, slot.StepID, a.host.Policy.Kinds).Inject(ctx, slot)
}

func (a activities) awaitRecovery(ctx context.Context, in protocol.RecoveryInput) ([]protocol.Recovery, error) {
	run, err := a.host.Open(in.Env)
	if err != nil {
		return nil, err
	}
	return inject.NewStep(run, in.StepID, a.host.Policy.Kinds).AwaitRecovery(ctx, in.Open, in.Until)
}

// revert ends a step's faults that still last. A second call finds none.
func (a activities) revert(ctx context.Context, in protocol.Call[protocol.None]) (protocol.None, error) {
	run, err := a.host.Open(in.Env)
	if err != nil {
		return protocol.None{}, err
	}
	return protocol.None{}, inject.NewStep(run, in.StepID, a.host.Policy.Kinds).Revert(ctx)
}
