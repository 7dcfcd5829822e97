// Package scale grows a Ray cluster to a size, a step at a time.
package scale

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/result"
)

// Size is that of a cluster's live nodes. In a request, one of CPUs and Nodes is zero.
type Size struct {
	CPUs  float64
	Nodes int
	// HeadCPUs and LargestNode are in CPUs.
	HeadCPUs, LargestNode float64
}

func (s Size) holds(want Size) bool { return s.CPUs >= want.CPUs && s.Nodes >= want.Nodes }

// Measure counts live nodes only.
func Measure(ctx context.Context, dashboard ray.Client) (Size, error) {
	nodes, err := dashboard.LiveNodes(ctx)
	size := Size{Nodes: len(nodes)}
	for _, node := range nodes {
		cpus := node.Resources["CPU"]
		if size.CPUs, size.LargestNode = size.CPUs+cpus, max(size.LargestNode, cpus); node.IsHead {
			size.HeadCPUs = cpus
		}
	}
	return size, err
}

// Cluster is what can be asked to grow.
type Cluster interface {
	// Scalable says whether the run may change its size.
	Scalable() bool
	// Grow asks for a size, as often as it is called. It says why the cluster can get
	// no larger than it is, if that is known.
	Grow(ctx context.Context, want, have Size) (limit string, err error)
	// Obstacle says what is in the way, if that is known.
	Obstacle(ctx context.Context) string
}

// Climb is one approach to a goal.
type Climb struct {
	Goal    protocol.ScaleGoal
	Cluster Cluster

	asked, best Size
	grewAt      time.Time
}

// Next asks for the next step once the last has been reached. It gives what is
// still lacking, or "" at the goal.
func (c *Climb) Next(ctx context.Context, have Size, now time.Time) (lacking string, err error) {
	// The rounding keeps 35 × 0.2 from becoming 8.
	goal := Size{CPUs: math.Ceil(c.Goal.CPUs - 1e-9), Nodes: c.Goal.Nodes}
	if c.Goal.BesideHead && c.Cluster.Scalable() {
		goal.CPUs = math.Ceil(c.Goal.CPUs + have.HeadCPUs - 1e-9)
	}
	lacking = fmt.Sprintf("%g of %g CPUs, on %d live nodes", have.CPUs, goal.CPUs, have.Nodes)
	if goal.Nodes > 0 {
		lacking = fmt.Sprintf("%d of %d live nodes", have.Nodes, goal.Nodes)
	}
	if !c.Cluster.Scalable() {
		if have.holds(goal) {
			return "", nil
		}
		return lacking, verdict.Newf(result.ExitNodesTimeout, "the cluster has %s, and scaling one that is attached needs allow_scaling or --allow-scaling", lacking)
	}
	if c.grewAt.IsZero() || have.CPUs > c.best.CPUs || have.Nodes > c.best.Nodes {
		c.best, c.grewAt = Size{CPUs: max(have.CPUs, c.best.CPUs), Nodes: max(have.Nodes, c.best.Nodes)}, now
	}
	if have.holds(c.asked) {
		c.asked = Size{CPUs: min(goal.CPUs, math.Floor(have.CPUs)+float64(c.Goal.Step)), Nodes: min(goal.Nodes, have.Nodes+c.Goal.Step)}
	}
	// A cluster that is large enough is asked too, or its autoscaler might shrink it.
	limit, err := c.Cluster.Grow(ctx, c.asked, have)
	switch {
	case verdict.Has(err) || err != nil && now.Sub(c.grewAt) < c.Goal.StallTimeout.Std():
		return lacking, err
	case have.holds(goal):
		return "", nil
	case limit == "" && now.Sub(c.grewAt) < c.Goal.StallTimeout.Std():
		return lacking, nil
	case err != nil:
		limit = err.Error()
	case limit == "":
		limit = fmt.Sprintf("nothing was added for %s%s", c.Goal.StallTimeout, c.Cluster.Obstacle(ctx))
	}
	return lacking, verdict.Newf(result.ExitNodesTimeout, "the cluster stopped growing at %s: %s", lacking, limit)
}
