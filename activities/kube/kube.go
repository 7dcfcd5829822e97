// Package kube has the activities on Kubernetes: those that come before and after a run's objects.
package kube

import (
	"context"

	"github.com/longhaul-tests/longhaul/internal/cluster/kuberay"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/step"
)

// Register adds the activities to a machine's worker.
func Register(r machine.Registry, h machine.Host) {
	a := activities{h}
	machine.Register(r, protocol.PrepareKubernetes, a.prepare)
	machine.Register(r, protocol.CleanUpKubernetes, a.cleanUp)
}

type activities struct{ host machine.Host }

// prepare checks Kubernetes and pulls the images. A second call goes on from what the first one saved.
func (a activities) prepare(ctx context.Context, in protocol.KubernetesInput) (map[string]string, error) {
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

// cleanUp removes the run's objects. A second call removes what is left, and gives the same diagnosis.
func (a activities) cleanUp(ctx context.Context, env step.Env) (protocol.ClusterEnd, error) {
	run, err := a.host.Open(env)
	if err != nil {
		return protocol.ClusterEnd{}, err
	}
	return kuberay.NewTarget(run).Destroy(ctx)
}
