// Package ray has the activities that start, watch and use a Ray cluster, and that look after
// the run's other objects in Kubernetes.
package ray

import (
	"context"

	"go.temporal.io/sdk/activity"

	"github.com/longhaul-tests/longhaul/internal/cluster"
	"github.com/longhaul-tests/longhaul/internal/cluster/kinds"
	"github.com/longhaul-tests/longhaul/internal/cluster/kuberay"
	"github.com/longhaul-tests/longhaul/internal/fault/inject"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/step"
)

// Register adds the activities to a machine's worker.
func Register(r machine.Registry, h machine.Host) {
	a := activities{h}
	machine.Register(r, protocol.PrepareKubernetes, a.prepareKubernetes)
	machine.Register(r, protocol.CleanUpKubernetes, a.cleanUpKubernetes)
	// A kind's own names are in the histories. The work behind them is the same for all.
	machine.Register(r, protocol.StartCluster, a.start)
	machine.Register(r, protocol.Attach, a.start)
	machine.Register(r, protocol.StartKubeRay, func(ctx context.Context, in protocol.KubernetesInput) (protocol.ClusterInfo, error) {
		apps := protocol.ConfigsOf[step.Serve](in.Plan, "serve")
		for _, upgrade := range protocol.ConfigsOf[step.Upgrade](in.Plan, "upgrade") {
			if upgrade.Image == "" {
				apps = append(apps, upgrade.Serve)
			}
		}
		if in.Plan.Session {
			apps = append(apps, step.Serve{App: "graph"}) // It can deploy only built-in apps, which share their code.
		}
		return a.startSpec(ctx, in.Env, cluster.Spec{Cluster: *in.Plan.Cluster, Apps: apps})
	})
	machine.Register(r, protocol.WatchCluster, a.watch)
	machine.Register(r, protocol.WatchKubeRay, a.watch)
	machine.Register(r, protocol.StopCluster, a.destroy)
	machine.Register(r, protocol.Leave, func(ctx context.Context, in protocol.ClusterInput) (protocol.ClusterEnd, error) {
		return a.destroy(ctx, in.Env)
	})
	machine.Register(r, protocol.WaitNodes, waiting(a, cluster.WaitNodes))
	machine.Register(r, protocol.WaitReplicas, waiting(a, cluster.WaitReplicas))
	machine.Register(r, protocol.Serve, waiting(a, cluster.Serve))
	machine.Register(r, protocol.Upgrade, machine.RetryStore(waiting(a, a.upgrade)))
	machine.Register(r, protocol.Scale, waiting(a, cluster.Scale))
	machine.Register(r, protocol.RunActors, machine.RetryStore(a.runActors))
	machine.Register(r, protocol.CoolDown, a.coolDown)
	machine.Register(r, protocol.FollowJob, machine.RetryStore(a.followJob))
	machine.Register(r, protocol.StopJob, a.stopJob)
}

type activities struct{ host machine.Host }

func (a activities) open(env step.Env) (machine.Run, cluster.Cluster, error) {
	run, err := a.host.Open(env)
	if err != nil {
		return run, nil, err
	}
	c, err := kinds.Open(run)
	return run, c, err
}

func (a activities) start(ctx context.Context, in protocol.ClusterInput) (protocol.ClusterInfo, error) {
	return a.startSpec(ctx, in.Env, cluster.Spec{Cluster: in.Cluster})
}

// startSpec returns when every node is up. A second call finds the cluster of the first.
func (a activities) startSpec(ctx context.Context, env step.Env, spec cluster.Spec) (protocol.ClusterInfo, error) {
	run, c, err := a.open(env)
	if err != nil {
		return protocol.ClusterInfo{}, err
	}
	return cluster.Start(ctx, c, run.Workspace, spec)
}

// watch returns only if the cluster dies. A second call goes on from where the logs were saved.
func (a activities) watch(ctx context.Context, env step.Env) (protocol.None, error) {
	_, c, err := a.open(env)
	if err != nil {
		return protocol.None{}, err
	}
	warn := func(err error) { activity.GetLogger(ctx).Warn("The logs will be saved later.", "error", err) }
	return protocol.None{}, cluster.Watch(ctx, c, warn)
}

// destroy removes the cluster. A second call removes what is left, and gives the same diagnosis.
func (a activities) destroy(ctx context.Context, env step.Env) (protocol.ClusterEnd, error) {
	run, c, err := a.open(env)
	if err != nil {
		return protocol.ClusterEnd{}, err
	}
	var left protocol.ClusterEnd
	left.Note("", inject.RevertAll(ctx, run, a.host.Policy.Kinds))
	end, err := c.Destroy(ctx)
	return end.And(left), err
}

// upgrade rolls out a version. A second call asks for the same, and keeps the first one's start.
func (a activities) upgrade(ctx context.Context, c cluster.Cluster, in protocol.Call[step.Upgrade]) (protocol.Waited, error) {
	run, err := a.host.Open(in.Env)
	if err != nil {
		return protocol.Waited{}, err
	}
	return inject.NewStep(run, in.StepID, nil).Rollout(ctx, in, func() (protocol.Waited, error) { return cluster.Upgrade(ctx, c, in) })
}

// prepareKubernetes checks it and pulls the images. A second call goes on from what the first one saved.
func (a activities) prepareKubernetes(ctx context.Context, in protocol.KubernetesInput) (map[string]string, error) {
	run, err := a.host.Open(in.Env)
	if err != nil {
		return nil, err
	}
	name, err := a.host.Home.Machine()
	if err != nil {
		return nil, err
	}
	return kuberay.NewTarget(run).Prepare(ctx, in.Plan, name)
}

// cleanUpKubernetes removes the run's objects. A second call removes what is left, and gives the same diagnosis.
func (a activities) cleanUpKubernetes(ctx context.Context, env step.Env) (protocol.ClusterEnd, error) {
	run, err := a.host.Open(env)
	if err != nil {
		return protocol.ClusterEnd{}, err
	}
	return kuberay.NewTarget(run).Destroy(ctx)
}

// waiting makes the activity of a step that waits for the cluster. The step's timeout ends
// the wait by a cancel, and the activity then returns what was lacking last.
func waiting[C any](
	a activities, wait func(context.Context, cluster.Cluster, protocol.Call[C]) (protocol.Waited, error),
) func(context.Context, protocol.Call[C]) (protocol.Waited, error) {
	return func(ctx context.Context, in protocol.Call[C]) (protocol.Waited, error) {
		_, c, err := a.open(in.Env)
		if err != nil {
			return protocol.Waited{}, err
		}
		waited, err := wait(ctx, c, in)
		if machine.Cancelled(ctx) && (err == nil || waited.Lacking != "") {
			waited.Since = activity.GetInfo(ctx).StartedTime
			return waited, nil
		}
		return waited, err
	}
}
