package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/fault"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/step"
)

func killPods(ctx workflow.Context, h step.Handle, config step.KillPods) (step.Output, error) {
	return injectFaults(ctx, h, fault.Schedule{Config: config, Noun: "kill"}, func(slot *protocol.Slot) {
		slot.Kind, slot.Role = protocol.PodKill, protocol.RoleWorker
		if config.Selector != nil {
			slot.Role = protocol.RoleSelected
		} else if config.HeadEvery > 0 && slot.Index%config.HeadEvery == 0 {
			slot.Role = protocol.RoleHead
		}
	})
}
