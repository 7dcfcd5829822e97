package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/fault"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

func chaos(ctx workflow.Context, h step.Handle, config step.Chaos) (step.Output, error) {
	schedule := fault.Schedule{Noun: "fault", Only: config.Only, OneAtATime: config.OneAtATime, Config: protocol.FaultConfig{
		Every: config.Every, Duration: config.Duration, Seed: config.Seed,
		MinHealthy: config.MinHealthy, RecoverWithin: config.RecoverWithin, After: config.After,
	}}
	out, err := injectFaults(ctx, h, schedule, func(slot *protocol.Slot) {
		slot.Fault = &config.Faults[fault.Choose(*slot, len(config.Faults), config.Order == "random")]
		injection := slot.Fault.Injection()
		slot.Kind, slot.Role = protocol.FaultKind(injection.Kind), injection.Target
		if slot.Fault.Own != nil {
			slot.Kind, slot.Role = protocol.OwnFault, "target"
		}
	})
	if err != nil && !workflow.IsContinueAsNewError(err) {
		// If this fails, each fault's own timer and the cleanup remain.
		opts := activityOpts{queue: h.Env().MachineQueue, attempt: 5 * time.Minute, impatient: true}
		_, _ = call(withoutCancel(ctx), protocol.RevertFaults, protocol.Call[protocol.None]{Env: h.Env(), StepID: h.ID()}, opts)
	}
	return out, err
}

func upgrade(ctx workflow.Context, h step.Handle, config step.Upgrade) (step.Output, error) {
	if err := awaitLoads(ctx, h, protocol.FaultConfig{After: config.After}); err != nil {
		return step.Output{}, err
	}
	return awaitRay(ctx, h, protocol.Upgrade, config, result.ExitStepFailed)
}
