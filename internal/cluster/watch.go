package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/machine/proc"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// costFactor is how much longer the pause after a call is than the call, up to a limit.
// So a cluster on this machine is looked at often, and an API server is spared.
const costFactor = 200

// Watch saves a cluster's logs as they grow, and returns only if the cluster dies or ctx
// ends. It tells warn of a save that failed, which a later one makes up for.
func Watch(ctx context.Context, c Cluster, warn func(error)) error {
	var unknown poll.Outage
	began := time.Now()
	for saveAt := began; ; {
		cost, err := timed(ctx, c.Health)
		unknownFor := unknown.Note(err)
		switch {
		case verdict.Has(err):
			return err
		case errors.Is(err, ErrNotStarted):
			return proc.ErrClosed
		case unknownFor >= timeout.ClusterWatch:
			return verdict.Newf(result.ExitLost,
				"nothing has been known of the cluster for %s: %v", step.Duration(timeout.ClusterWatch), err)
		case err == nil && !time.Now().Before(saveAt):
			cost, err := timed(ctx, c.SaveLogs)
			if err != nil && ctx.Err() == nil {
				warn(err)
			}
			// The pause grows with the run, so that a long one makes few chunks.
			saveAt = time.Now().Add(min(2*time.Second+time.Since(began)/20+cost*costFactor, 30*time.Second))
		}
		if !poll.Sleep(ctx, min(500*time.Millisecond+cost*costFactor, 2*time.Second)) {
			return ctx.Err()
		}
	}
}

func timed(ctx context.Context, call func(context.Context) error) (time.Duration, error) {
	began := time.Now()
	err := call(ctx)
	return time.Since(began), err
}
