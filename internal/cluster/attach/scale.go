package attach

import (
	"context"

	"github.com/longhaul-tests/longhaul/internal/cluster"
)

func (c *attachedCluster) Scalable() bool                { return c.config.AllowScaling }
func (*attachedCluster) Grown()                          {}
func (*attachedCluster) Obstacle(context.Context) string { return "" }

// MayGain trusts any autoscaler, since the dashboard does not say what one can launch.
func (c *attachedCluster) MayGain(ctx context.Context, _ string, _ float64) (bool, error) {
	client, err := c.Dashboard().Client()
	if err != nil {
		return false, err
	}
	return client.MayAutoscale(ctx)
}

// Grow takes the nodes that it asks for to be like the largest that is there.
func (c *attachedCluster) Grow(ctx context.Context, stepID string, want, have cluster.Size) (string, error) {
	if want.Nodes > 0 {
		want.CPUs = have.CPUs + float64(max(want.Nodes-have.Nodes, 0))*max(have.LargestNode, 1)
	}
	return "", cluster.RequestCPUs(ctx, c.run, c.Dashboard(), stepID, want.CPUs)
}
