package ray

import (
	"context"

	"github.com/longhaul-tests/longhaul/internal/host"
	"github.com/longhaul-tests/longhaul/internal/verdict"
	"github.com/longhaul-tests/longhaul/internal/wire"
)

// Examine says whether a claim's local cluster has died, and saves its logs so far.
func Examine(ctx context.Context, h host.Host, claim host.Claim) (end wire.ClusterEnd, err error) {
	run, err := h.Open(claim.Env)
	if err != nil || !claim.Local {
		return end, err
	}
	c := localCluster{run}
	end.Code, end.Reason = verdict.Of(c.death())
	if err := c.log().Ship(ctx); err != nil {
		end.Left = "the last logs were not saved: " + err.Error()
	}
	return end, nil
}

// Remove does what the end of a claim's run does to a local or attached cluster.
func Remove(ctx context.Context, h host.Host, claim host.Claim) (wire.ClusterEnd, error) {
	switch a := (activities{h}); {
	case claim.Local:
		return a.stopCluster(ctx, claim.Env)
	case claim.Attach != nil:
		return a.leave(ctx, wire.ClusterInput{Env: claim.Env, Cluster: wire.Cluster{Attach: claim.Attach}})
	default:
		return wire.ClusterEnd{}, nil
	}
}
