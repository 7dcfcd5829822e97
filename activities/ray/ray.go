// Package ray has the activities that start, watch and use a Ray cluster.
package ray

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Register adds the activities to a machine's worker.
func Register(r machine.Registry, h machine.Host) {
	a := activities{h}
	machine.Register(r, protocol.StartCluster, a.startCluster)
	machine.Register(r, protocol.WatchCluster, a.watchCluster)
	machine.Register(r, protocol.StopCluster, a.stopCluster)
	machine.Register(r, protocol.WaitNodes, a.waitNodes)
	machine.Register(r, protocol.Serve, a.serve)
	machine.Register(r, protocol.Attach, a.attach)
	machine.Register(r, protocol.Leave, a.leave)
	machine.Register(r, protocol.Scale, a.scale)
	machine.Register(r, protocol.RunActors, machine.RetryStore(a.runActors))
	machine.Register(r, protocol.CoolDown, a.coolDown)
	machine.Register(r, protocol.FollowJob, machine.RetryStore(a.followJob))
	machine.Register(r, protocol.StopJob, a.stopJob)
}

type activities struct{ host machine.Host }

// await calls look until nothing is lacking. The step's timeout ends the wait by
// a cancel, and then it returns what was lacking last. An error without a
// verdict counts as lacking too, since a dashboard that is busy may recover.
func await(ctx context.Context, look func() (protocol.Waited, error)) (protocol.Waited, error) {
	last := protocol.Waited{Lacking: "Ray's dashboard has not answered"}
	err := poll.Until(ctx, 500*time.Millisecond, func() (bool, error) {
		waited, err := look()
		switch {
		case ctx.Err() != nil:
			return false, ctx.Err()
		case verdict.Has(err):
			return false, err
		case err != nil:
			if last.Lacking, last.Code = err.Error(), 0; ray.LostKubernetes(err) {
				last.Code = result.ExitLost
			}
		default:
			last = waited
		}
		machine.Show(ctx, protocol.Live{Message: last.Lacking})
		return last.Lacking == "", nil
	})
	if machine.Cancelled(ctx) {
		last.Since = activity.GetInfo(ctx).StartedTime
		return last, nil
	}
	return last, err
}

// waitNodes only reads.
func (a activities) waitNodes(ctx context.Context, in protocol.Call[step.WaitNodes]) (protocol.Waited, error) {
	_, _, client, err := a.open(in.Env, in.StepID)
	if err != nil {
		return protocol.Waited{}, err
	}
	return await(ctx, func() (protocol.Waited, error) {
		live, err := client.LiveNodes(ctx)
		nodes := len(slices.DeleteFunc(live, func(n ray.Node) bool { return n.Resources["CPU"] < in.Config.CPUs }))
		waited := protocol.Waited{Output: step.Output{Metrics: map[string]any{"nodes": nodes}}}
		if nodes < in.Config.Nodes {
			waited.Lacking = fmt.Sprintf("%d of %d nodes are alive", nodes, in.Config.Nodes)
			if in.Config.CPUs > 0 {
				waited.Lacking += fmt.Sprintf(" and have %g CPUs", in.Config.CPUs)
			}
		}
		return waited, err
	})
}
