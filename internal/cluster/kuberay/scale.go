package kuberay

import (
	"context"
	"os"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/cluster"
)

// Scalable is always true: the run has made the cluster.
func (*Target) Scalable() bool { return true }

// Grow goes through Ray's autoscaler where there is one. That takes no number of nodes.
func (t *Target) Grow(ctx context.Context, stepID string, want, have cluster.Size) (string, error) {
	if err := t.Connect(); err != nil {
		return "", err
	}
	if !disk.Exists(t.folder.Growing()) {
		if err := disk.Replace(t.folder.Growing(), nil, disk.Private); err != nil {
			return "", err
		}
	}
	autoscales, err := t.Autoscales(ctx)
	if err == nil && autoscales && want.Nodes == 0 {
		err = cluster.RequestCPUs(ctx, t.run, t.Dashboard(), stepID, want.CPUs)
	} else if err == nil {
		err = t.Resize(ctx, want.CPUs, want.Nodes)
	}
	if err != nil {
		return "", err
	}
	if nodes, err := t.MostNodes(ctx); err != nil || have.Nodes < nodes {
		return "", err
	}
	return "its worker groups are at their maximum", nil
}

// Grown has Health take a worker that finds no node for a failure again.
func (t *Target) Grown() {
	_ = os.Remove(t.folder.Growing()) // If it stays, Health is only more patient.
}

// Obstacle follows Grow, and names a pod that does not start or the operator's complaint.
func (t *Target) Obstacle(ctx context.Context) string {
	if state, _, err := t.NodeReadiness(ctx); err == nil && len(state.Pending) > 0 {
		return ": " + t.Awaited(ctx, state.Pending[0])
	}
	if warning := t.OperatorWarning(ctx); warning != "" {
		return ": " + warning
	}
	return ""
}
