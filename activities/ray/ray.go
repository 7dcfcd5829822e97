// Package ray has the activities that start, watch and use a Ray cluster.
package ray

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/longhaul-tests/longhaul/internal/host"
	"github.com/longhaul-tests/longhaul/internal/poll"
	"github.com/longhaul-tests/longhaul/internal/rayapi"
	"github.com/longhaul-tests/longhaul/internal/verdict"
	"github.com/longhaul-tests/longhaul/internal/wire"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Register adds the activities to a machine's worker.
func Register(r host.Registry, h host.Host) {
	a := activities{h}
	host.Register(r, wire.StartCluster, a.startCluster)
	host.Register(r, wire.WatchCluster, a.watchCluster)
	host.Register(r, wire.StopCluster, a.stopCluster)
	host.Register(r, wire.WaitNodes, a.waitNodes)
	host.Register(r, wire.Serve, a.serve)
	host.Register(r, wire.Attach, a.attach)
	host.Register(r, wire.Leave, a.leave)
	host.Register(r, wire.Scale, a.scale)
	host.Register(r, wire.RunActors, host.Patient(a.runActors))
	host.Register(r, wire.CoolDown, a.coolDown)
	host.Register(r, wire.FollowJob, host.Patient(a.followJob))
	host.Register(r, wire.StopJob, a.stopJob)
}

type activities struct{ host host.Host }

// await calls look until nothing is lacking. The step's timeout ends the wait by
// a cancel, and then it returns what was lacking last. An error without a
// verdict counts as lacking too, since a dashboard that is busy may recover.
func await(ctx context.Context, look func() (wire.Waited, error)) (wire.Waited, error) {
	last := wire.Waited{Lacking: "Ray's dashboard has not answered"}
	err := poll.Until(ctx, 500*time.Millisecond, func() (bool, error) {
		waited, err := look()
		switch {
		case ctx.Err() != nil:
			return false, ctx.Err()
		case verdict.Has(err):
			return false, err
		case err != nil:
			if last.Lacking, last.Code = err.Error(), 0; rayapi.LostKubernetes(err) {
				last.Code = result.ExitLost
			}
		default:
			last = waited
		}
		host.Show(ctx, wire.Live{Message: last.Lacking})
		return last.Lacking == "", nil
	})
	if host.Cancelled(ctx) {
		last.Since = activity.GetInfo(ctx).StartedTime
		return last, nil
	}
	return last, err
}

// waitNodes only reads.
func (a activities) waitNodes(ctx context.Context, in wire.Call[step.WaitNodes]) (wire.Waited, error) {
	_, _, client, err := a.open(in.Env, in.StepID)
	if err != nil {
		return wire.Waited{}, err
	}
	return await(ctx, func() (wire.Waited, error) {
		live, err := client.LiveNodes(ctx)
		nodes := len(slices.DeleteFunc(live, func(n rayapi.Node) bool { return n.Resources["CPU"] < in.Config.CPUs }))
		waited := wire.Waited{Output: step.Output{Metrics: map[string]any{"nodes": nodes}}}
		if nodes < in.Config.Nodes {
			waited.Lacking = fmt.Sprintf("%d of %d nodes are alive", nodes, in.Config.Nodes)
			if in.Config.CPUs > 0 {
				waited.Lacking += fmt.Sprintf(" and have %g CPUs", in.Config.CPUs)
			}
		}
		return waited, err
	})
}
