package step

import (
	"cmp"
	"slices"
	"time"
)

// Scale is the config of `scale`: grow the cluster to so many CPUs or live nodes.
type Scale struct {
	CPUs  float64 `json:"cpus,omitempty"`
	Nodes int     `json:"nodes,omitempty"`
	// Step is the most CPUs, or nodes, that are asked for at a time.
	Step int `json:"step"`
	// StallTimeout is how long the cluster may go without growing.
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

// Actors is the config of `actors`: for each count, grow the cluster to hold so
// many actors, and time their start.
type Actors struct {
	Counts       []int    `json:"counts" step:"short"`
	CPUsPerActor *float64 `json:"cpus_per_actor"`
	// ProgressEvery is the time between two reports. Zero waits in one call.
	ProgressEvery *Duration `json:"progress_every"`
	// CoolDown bounds the wait, after each count, until its actors are gone.
	CoolDown *Duration `json:"cool_down"`
	// ScaleStep and StallTimeout are as in [Scale].
	ScaleStep    int      `json:"scale_step"`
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
	o.NeedsCluster, o.AnyMetrics, o.Grows = true, true, true
	o.Timeout = time.Duration(len(c.Counts)) * 2 * time.Hour
}
