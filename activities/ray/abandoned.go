package ray

import (
	"context"

	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
)

// Examine says whether a claim's local cluster has died, and saves its logs so far.
func Examine(ctx context.Context, h machine.Host, claim machine.Claim) (end protocol.ClusterEnd, err error) {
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
func Remove(ctx context.Context, h machine.Host, claim machine.Claim) (protocol.ClusterEnd, error) {
	switch a := (activities{h}); {
	case claim.Local:
		return a.stopCluster(ctx, claim.Env)
	case claim.Attach != nil:
		return a.leave(ctx, protocol.ClusterInput{Env: claim.Env, Cluster: protocol.Cluster{Attach: claim.Attach}})
	default:
		return protocol.ClusterEnd{}, nil
	}
}
