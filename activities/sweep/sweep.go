// Package sweep has the activity that removes what closed runs have left.
package sweep

import (
	"context"

	"go.temporal.io/sdk/activity"

	"github.com/longhaul-tests/longhaul/internal/cluster/sweep"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
)

// Register adds the activity to both workers.
func Register(shared, own machine.Registry, h machine.Host) {
	for _, registry := range []machine.Registry{shared, own} {
		machine.Register(registry, protocol.Sweep, func(ctx context.Context, req protocol.SweepRequest) (protocol.Swept, error) {
			sweeper := sweep.Sweeper{Host: h, Client: activity.GetClient(ctx), Namespace: activity.GetInfo(ctx).Namespace}
			return sweeper.Sweep(ctx, req)
		})
	}
}
