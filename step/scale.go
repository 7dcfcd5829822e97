package step

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/suggest"
)

// Scale is the config of `scale`, which grows the cluster and never shrinks it. Its default timeout
// is 2 hours.
//
// A `local` cluster gets more nodes. An attached cluster, and a `kuberay` one with an autoscaler,
// get a resource request that stands until the run ends. Otherwise the worker groups are raised,
// one after the other.
//
// Metrics of `scale`:
//   - `cpus`, `nodes`: What the live nodes add up to at the end.
//   - `duration_s`: How long the cluster took to grow.
type Scale struct {
	// CPUs is the number of CPUs to reach.
	CPUs float64 `json:"cpus,omitempty"`
	// Nodes is the number of live nodes to reach, instead of `cpus`.
	Nodes int `json:"nodes,omitempty"`
	// Step is the most CPUs, or nodes, that are asked for at a time. Default: 1000.
	Step int `json:"step"`
	// StallTimeout is how long the cluster may go without growing. Then, or at the cluster's maximum,
	// the run exits 33. Default: 5m.
	StallTimeout Duration `json:"stall_timeout"`
}

const (
	defaultScaleStep    = 1000
	defaultStallTimeout = Duration(5 * time.Minute)
)

// Outline implements [Outliner].
func (c *Scale) Outline(o *Outline) {
	o.Require(o.Given["cpus"] != o.Given["nodes"], "", "give cpus or nodes")
	within(o, "cpus", c.CPUs, 1, 1e7)
	within(o, "nodes", c.Nodes, 1, 10_000)
	within(o, "step", c.Step, 1, 1e7)
	c.Step, c.StallTimeout = cmp.Or(c.Step, defaultScaleStep), cmp.Or(c.StallTimeout, defaultStallTimeout)
	o.Setup, o.NeedsCluster, o.Grows = true, true, true
	o.Metrics = []string{"duration_s", "cpus", "nodes"}
	o.Timeout = 2 * time.Hour
}

// Actors is the config of `actors`, which times the launch of many actors. For each count, it grows
// the cluster to hold them beside the head's CPUs. A driver then launches them with
// `max_restarts=-1`, and calls each once. An actor that fails ends the test, and the earlier counts
// stay in the result. The default timeout is 2 hours for each count.
//
// Metrics of `actors`:
//   - `many_nodes_actor_tests_N`: For the count N, an object with `actor_launch_time`,
//     `actor_ready_time`, `total_time`, `num_actors` and `throughput`. The names are those of Ray's
//     own release test. The throughput is also a perf metric.
//   - `dashboard_p50_latency_ms`, `dashboard_p95_latency_ms`, `dashboard_p99_latency_ms`: How fast
//     eight of the dashboard's endpoints answered while actors were launched. They are perf metrics
//     too.
//   - `_dashboard_test_success`: Whether each of those requests was answered within 30 s, with no
//     error but a 404 or that of a missing Prometheus. The step does not fail without it; `many-actors` has a gate.
//   - `_dashboard_memory_usage_mb`: The unshared memory of the dashboard's processes after the last
//     count.
type Actors struct {
	// Counts are the numbers of actors to launch. They are taken in ascending order.
	Counts []int `json:"counts" step:"short"`
	// CPUsPerActor is what each actor asks of Ray. Default: 0.2.
	CPUsPerActor *float64 `json:"cpus_per_actor"`
	// ProgressEvery is the time between two reports of ready actors. 0 waits for all in one call.
	// Default: 30s.
	ProgressEvery *Duration `json:"progress_every"`
	// CoolDown is the longest wait, after each count, until its actors are gone. Default: 60s.
	CoolDown *Duration `json:"cool_down"`
	// ScaleStep is as `step` of `scale`. Default: 1000.
	ScaleStep int `json:"scale_step"`
	// StallTimeout is as for `scale`. Default: 5m.
	StallTimeout Duration `json:"stall_timeout"`
}

// Outline implements [Outliner].
func (c *Actors) Outline(o *Outline) {
	slices.Sort(c.Counts)
	c.Counts = slices.Compact(c.Counts)
	o.Require(len(c.Counts) > 0 && len(c.Counts) <= 100, "counts", "give from 1 to 100 counts of actors")
	for _, count := range c.Counts {
		within(o, "counts", count, 1, 10_000_000)
	}
	c.CPUsPerActor = cmp.Or(c.CPUsPerActor, new(0.2))
	c.ProgressEvery, c.CoolDown = cmp.Or(c.ProgressEvery, new(Duration(30*time.Second))), cmp.Or(c.CoolDown, new(Duration(time.Minute)))
	within(o, "cpus_per_actor", *c.CPUsPerActor, 0, 1024)
	within(o, "scale_step", c.ScaleStep, 1, 1e7)
	o.Require(*c.CoolDown != Forever, "cool_down", "cannot be forever")
	o.Require(*c.ProgressEvery != Forever, "progress_every", "cannot be forever: 0 waits in one call")
	c.ScaleStep, c.StallTimeout = cmp.Or(c.ScaleStep, defaultScaleStep), cmp.Or(c.StallTimeout, defaultStallTimeout)
	o.NeedsCluster, o.AnyMetrics, o.Grows, o.CheckMetric = true, true, true, c.checkMetric
	o.Timeout = time.Duration(len(c.Counts)) * 2 * time.Hour
}

// checkMetric checks a name that is nested, and depends on the step's counts.
func (c *Actors) checkMetric(stepID string, path []string, optional bool) error {
	const prefix = "many_nodes_actor_tests_"
	name, figures := path[0], []string{"actor_launch_time", "actor_ready_time", "num_actors", "throughput", "total_time"}
	names := []string{
		"dashboard_p50_latency_ms", "dashboard_p95_latency_ms", "dashboard_p99_latency_ms", "_dashboard_memory_usage_mb", "_dashboard_test_success",
	}
	for _, count := range c.Counts {
		names = append(names, prefix+strconv.Itoa(count))
	}
	switch ofCount := strings.HasPrefix(name, prefix); {
	// With ??, a gate may name a count that only another size has.
	case !slices.Contains(names, name) && (!ofCount || !optional):
		return fmt.Errorf("%s has no metric %s: %s", stepID, name, suggest.Hint(name, names))
	case ofCount && len(path) > 1 && !slices.Contains(figures, path[1]):
		return fmt.Errorf("%s.%s has no metric %s: %s", stepID, name, path[1], suggest.Hint(path[1], figures))
	}
	return nil
}
