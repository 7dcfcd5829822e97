package cluster

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/internal/ray/rayjob"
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

// measure counts live nodes only.
func measure(ctx context.Context, dashboard ray.Client) (Size, error) {
	nodes, err := dashboard.LiveNodes(ctx)
	size := Size{Nodes: len(nodes)}
	for _, node := range nodes {
		cpus := node.Resources["CPU"]
		size.CPUs, size.LargestNode = size.CPUs+cpus, max(size.LargestNode, cpus)
		if node.IsHead {
			size.HeadCPUs = cpus
		}
	}
	return size, err
}

// Scaler is a cluster that can be asked to grow.
type Scaler interface {
	// Scalable says whether the run may change its size.
	Scalable() bool
	// Grow asks for a size on behalf of a step, as often as it is called. It says why the
	// cluster can get no larger than it is, if that is known.
	Grow(ctx context.Context, stepID string, want, have Size) (limit string, err error)
	// Grown follows the last call of Grow, if the goal was reached.
	Grown()
	// Obstacle says what is in the way, if that is known.
	Obstacle(ctx context.Context) string
	// MayGain says whether a node with so much of a resource could join. In doubt it says yes.
	MayGain(ctx context.Context, resource string, amount float64) (bool, error)
}

// Scale grows a cluster to a goal, a step at a time. It asks for sizes, not for changes, so
// a second call asks for nothing more.
func Scale(ctx context.Context, c Cluster, in protocol.Call[protocol.ScaleGoal]) (protocol.Waited, error) {
	client, err := c.Dashboard().Client()
	if err != nil {
		return protocol.Waited{}, err
	}
	r := ramp{goal: in.Config, stepID: in.StepID}
	r.scaler, _ = c.(Scaler)
	var outage poll.Outage
	return await(ctx, func() (waited protocol.Waited, err error) {
		have, err := measure(ctx, client)
		if outage.Note(err) >= timeout.Dashboard {
			return waited, c.Dashboard().Unanswered(err)
		}
		if err == nil {
			waited.Output.Metrics = map[string]any{"cpus": have.CPUs, "nodes": have.Nodes}
			waited.Lacking, err = r.next(ctx, have)
		}
		return waited, err
	})
}

// ramp is one approach to a goal.
type ramp struct {
	goal   protocol.ScaleGoal
	stepID string
	// scaler is nil for a kind of cluster whose size is fixed.
	scaler Scaler

	asked, best Size
	grewAt      time.Time
}

// next asks for the next step once the last has been reached. It gives what is
// still lacking, or "" at the goal.
func (r *ramp) next(ctx context.Context, have Size) (lacking string, err error) {
	// The rounding keeps 35 × 0.2 from becoming 8.
	goal := Size{CPUs: math.Ceil(r.goal.CPUs - 1e-9), Nodes: r.goal.Nodes}
	scalable := r.scaler != nil && r.scaler.Scalable()
	if r.goal.BesideHead && scalable {
		goal.CPUs = math.Ceil(r.goal.CPUs + have.HeadCPUs - 1e-9)
	}
	lacking = fmt.Sprintf("%g of %g CPUs, on %d live nodes", have.CPUs, goal.CPUs, have.Nodes)
	if goal.Nodes > 0 {
		lacking = fmt.Sprintf("%d of %d live nodes", have.Nodes, goal.Nodes)
	}
	switch {
	case scalable:
	case have.holds(goal):
		return "", nil
	case r.scaler == nil:
		return lacking, verdict.Newf(result.ExitNodesTimeout, "the cluster has %s, and one of its kind cannot grow", lacking)
	default:
		return lacking, verdict.Newf(result.ExitNodesTimeout,
			"the cluster has %s, and scaling one that is attached needs allow_scaling or --allow-scaling", lacking)
	}
	if r.grewAt.IsZero() || have.CPUs > r.best.CPUs || have.Nodes > r.best.Nodes {
		r.best, r.grewAt = Size{CPUs: max(have.CPUs, r.best.CPUs), Nodes: max(have.Nodes, r.best.Nodes)}, time.Now()
	}
	if have.holds(r.asked) {
		r.asked = Size{CPUs: min(goal.CPUs, math.Floor(have.CPUs)+float64(r.goal.Step)), Nodes: min(goal.Nodes, have.Nodes+r.goal.Step)}
	}
	// A cluster that is large enough is asked too, or its autoscaler might shrink it.
	stalled := time.Since(r.grewAt) >= r.goal.StallTimeout.Std()
	limit, err := r.scaler.Grow(ctx, r.stepID, r.asked, have)
	switch {
	case verdict.Has(err) || err != nil && !stalled:
		return lacking, err
	case have.holds(goal):
		r.scaler.Grown()
		return "", nil
	case limit == "" && !stalled:
		return lacking, nil
	case err != nil:
		limit = err.Error()
	case limit == "":
		limit = fmt.Sprintf("nothing was added for %s%s", r.goal.StallTimeout, r.scaler.Obstacle(ctx))
	}
	return lacking, verdict.Newf(result.ExitNodesTimeout, "the cluster stopped growing at %s: %s", lacking, limit)
}

// RequestCPUs runs one job for each number, since only a driver can ask the autoscaler.
func RequestCPUs(ctx context.Context, run machine.Run, access rayjob.Access, stepID string, cpus float64) error {
	number := int(math.Ceil(cpus))
	if number == 0 {
		return nil
	}
	job, err := rayjob.Open(run, stepID, stepID+".request-"+strconv.Itoa(number))
	if err == nil {
		err = job.Define(access, "request", map[string]any{"run": rayjob.Prefix(run.Env), "cpus": number}, nil)
	}
	if err != nil {
		return err
	}
	return job.Run(ctx)
}
