package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// await calls look until nothing is lacking. An error without a verdict counts as lacking too,
// since a dashboard that is busy may recover. When ctx ends, it gives what was lacking last.
func await(ctx context.Context, look func() (protocol.Waited, error)) (protocol.Waited, error) {
	last := protocol.Waited{Lacking: "Ray's dashboard has not answered"}
	err := poll.Until(ctx, 500*time.Millisecond, func() (bool, error) {
		waited, err := look()
		switch {
		case ctx.Err() != nil:
			return false, ctx.Err()
		case verdict.Has(err):
			return false, err
		case ray.LostKubernetes(err):
			last.Lacking, last.Code = err.Error(), result.ExitLost
		case err != nil:
			last.Lacking, last.Code = err.Error(), 0
		default:
			last = waited
		}
		machine.Show(ctx, protocol.Live{Message: last.Lacking})
		return last.Lacking == "", nil
	})
	return last, err
}

// WaitReplicas waits until the run's apps have a number of them running. It only reads.
func WaitReplicas(ctx context.Context, c Cluster, in protocol.Call[step.WaitReplicas]) (protocol.Waited, error) {
	client, err := c.Dashboard().Client()
	if err != nil {
		return protocol.Waited{}, err
	}
	return await(ctx, func() (waited protocol.Waited, _ error) {
		status, err := client.Serve(ctx)
		apps, appsErr := machine.Workspace(in.Env.Workspace).Apps()
		running := 0
		for _, app := range apps {
			for _, deployment := range status.Applications[app].Deployments {
				for _, replica := range deployment.Replicas {
					if replica.State == "RUNNING" {
						running++
					}
				}
			}
		}
		if running != in.Config.Replicas {
			waited.Lacking = fmt.Sprintf("%d replicas are running, and not %d", running, in.Config.Replicas)
		}
		return waited, errors.Join(err, appsErr)
	})
}

// WaitNodes waits until enough nodes are alive. It only reads.
func WaitNodes(ctx context.Context, c Cluster, in protocol.Call[step.WaitNodes]) (protocol.Waited, error) {
	want := in.Config
	client, err := c.Dashboard().Client()
	if err != nil {
		return protocol.Waited{}, err
	}
	return await(ctx, func() (protocol.Waited, error) {
		live, err := client.LiveNodes(ctx)
		nodes := countWithCPUs(live, want.CPUs)
		waited := protocol.Waited{Output: step.Output{Metrics: map[string]any{"nodes": nodes}}}
		if nodes < want.Nodes {
			waited.Lacking = fmt.Sprintf("%d of %d nodes are alive", nodes, want.Nodes)
			if want.CPUs > 0 {
				waited.Lacking += fmt.Sprintf(" and have %g CPUs", want.CPUs)
			}
		}
		return waited, err
	})
}

func countWithCPUs(nodes []ray.Node, cpus float64) int {
	return len(slices.DeleteFunc(nodes, func(n ray.Node) bool { return n.Resources["CPU"] < cpus }))
}

// AwaitActorsGone waits, at most for a while, until the cluster answers that the jobs
// with a prefix have no actor but detached ones.
func AwaitActorsGone(ctx context.Context, client ray.Client, prefix string, while time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, while)
	defer cancel()
	machine.Show(ctx, protocol.Live{Message: "waiting until the actors are gone"})
	_ = poll.Until(ctx, 500*time.Millisecond, func() (bool, error) { // Past the time, the run goes on.
		drivers, err := client.Drivers(ctx, prefix)
		for _, driver := range drivers {
			if driver == "" {
				continue
			}
			actors, err := client.LiveActors(ctx, driver, 100)
			if err != nil || slices.ContainsFunc(actors, func(a ray.Actor) bool { return !a.Detached }) {
				return false, nil
			}
		}
		return err == nil, nil
	})
}
