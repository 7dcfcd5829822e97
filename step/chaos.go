package step

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"
)

// Chaos is the config of `chaos`, which injects one fault at each tick of a schedule and times the
// recovery. The schedule, the misses and the rule of 90% are those of `kill_pods`. The
// [guide](../guides/faults.md) says what each fault does on each kind of cluster.
//
// The cluster has recovered when the fault is over, Ray has noticed what it lost, as many nodes are
// alive as before, and every replica and proxy runs.
//
// Metrics of `chaos`:
//   - `faults`: The faults that took effect.
//   - `planned`, `missed`: The faults that were due, and those that did not happen.
//   - `recovery_p50_s`, `recovery_max_s`: The median and the longest time from the start of a fault
//     until the cluster had recovered.
//   - `seed`: The seed that chose the faults and their targets.
type Chaos struct {
	// Faults are those to choose from.
	Faults []Fault `json:"faults"`
	// Order is `in_turn` or `random`. Default: `in_turn`.
	Order string `json:"order,omitempty"`
	// Every is the time between two faults. Default: 60s.
	Every Duration `json:"every"`
	// Duration is how long to go on, or `forever`. The first fault is at the start. Default: as long
	// as it takes to inject each of the `faults` once.
	Duration Duration `json:"duration"`
	// OneAtATime holds each fault back until the cluster has recovered from the one before. The step
	// has as many faults as without it, and may take longer.
	OneAtATime bool `json:"one_at_a_time,omitempty"`
	// Seed repeats the choice of faults and targets. Default: from the run's id.
	Seed int64 `json:"seed,omitempty"`
	// Only lists the numbers of the faults to inject, from 1, and leaves out the rest of the schedule.
	// It needs the `seed` of the run that they are from.
	Only []int `json:"only,omitempty"`
	// MinHealthy is how many of its kind a fault must leave beside its target. Otherwise it is missed.
	// It does not apply to the controller, the GCS or Redis. Default: 0.
	MinHealthy int `json:"min_healthy,omitempty"`
	// RecoverWithin fails the test if the cluster has not recovered so long after the end of a fault. Default: 5m.
	RecoverWithin Duration `json:"recover_within"`
	// After is as for `kill_pods`.
	After []string `json:"after,omitempty" policy:"step"`
}

// Fault is one item of a chaos step's `faults`. It has one of these fields, or the name of a
// [fault of your own](../guides/extend.md#add-a-fault).
type Fault struct {
	// Kill ends the target with SIGKILL.
	Kill *Aim `json:"kill,omitempty"`
	// Freeze stops the target with SIGSTOP, and lets it go on after a time.
	Freeze *TimedAim `json:"freeze,omitempty"`
	// Drain tells Ray that a node is about to go, as a cloud does for a spot machine, and then kills it.
	Drain *Drain `json:"drain,omitempty"`
	// Partition drops all packets between a node and the rest of Ray for a time. It needs `kuberay`.
	Partition *TimedAim `json:"partition,omitempty"`
	// Own is a fault that [NewFault] has made.
	Own *OwnFault `json:"own,omitempty" step:"-"`
}

// Aim is what a fault hits.
type Aim struct {
	// Target is `replica`, `proxy`, `controller`, `worker`, `node`, `gcs` or `redis`. A worker is a
	// process that runs a task or an actor of yours, and a node is never the head.
	Target string `json:"target" step:"short"`
	// Name narrows replicas to those of a deployment, and workers to those of an actor class or a function.
	Name string `json:"name,omitempty"`
}

// TimedAim is what a lasting fault hits, and for how long.
type TimedAim struct {
	Aim
	// For is how long it lasts, at most 1h.
	For Duration `json:"for"`
}

// Drain is the notice that a node gets.
type Drain struct {
	// Target is `node`.
	Target string `json:"target" step:"short"`
	// Notice is the time until the node is killed, at most 1h. Default: 30s.
	Notice Duration `json:"notice"`
}

// OwnFault is a fault of a team's own, with its config.
type OwnFault struct {
	Name   string          `json:"name"`
	Config json.RawMessage `json:"config"`
	// Lasts is the time until it is reverted, or zero.
	Lasts Duration `json:"lasts,omitempty"`
}

// The built-in kinds of fault.
const (
	FaultKill      = "kill"
	FaultFreeze    = "freeze"
	FaultDrain     = "drain"
	FaultPartition = "partition"
)

// The targets of a fault.
const (
	TargetReplica    = "replica"
	TargetProxy      = "proxy"
	TargetController = "controller"
	TargetWorker     = "worker"
	TargetNode       = "node"
	TargetGCS        = "gcs"
	TargetRedis      = "redis"
)

// Targets lists them.
func Targets() []string {
	return []string{TargetReplica, TargetProxy, TargetController, TargetWorker, TargetNode, TargetGCS, TargetRedis}
}

// Injection is a [Fault] in one form for every kind.
type Injection struct {
	Kind string
	Aim
	// Lasts is zero for a fault that is over at once.
	Lasts Duration
}

// Injection gives the first of the fault's fields that is set.
func (f Fault) Injection() Injection { return append(f.injections(), Injection{})[0] }

func (f Fault) injections() (all []Injection) {
	if f.Kill != nil {
		all = append(all, Injection{FaultKill, *f.Kill, 0})
	}
	if f.Freeze != nil {
		all = append(all, Injection{FaultFreeze, f.Freeze.Aim, f.Freeze.For})
	}
	if f.Drain != nil {
		all = append(all, Injection{FaultDrain, Aim{Target: f.Drain.Target}, f.Drain.Notice})
	}
	if f.Partition != nil {
		all = append(all, Injection{FaultPartition, f.Partition.Aim, f.Partition.For})
	}
	if f.Own != nil {
		all = append(all, Injection{Kind: f.Own.Name, Lasts: f.Own.Lasts})
	}
	return all
}

// Outline implements [Outliner].
func (c *Chaos) Outline(o *Outline) {
	o.Require(len(c.Faults) > 0, "", "give faults, such as `- kill: replica`")
	o.Require(slices.Contains([]string{"", "in_turn", "random"}, c.Order), "order", "is in_turn or random")
	c.Every, c.RecoverWithin = outlineSchedule(o, c.Every, c.RecoverWithin, c.MinHealthy)
	c.Duration = cmp.Or(c.Duration, c.Every*Duration(len(c.Faults)))
	var longest Duration
	for _, fault := range c.Faults {
		fault.outline(o)
		longest = max(longest, fault.Injection().Lasts)
	}
	slices.Sort(c.Only)
	c.Only = slices.Compact(c.Only)
	if len(c.Only) > 0 {
		o.Require(c.Seed != 0, "only", "needs the seed of the run whose faults it repeats")
		o.Require(c.Only[0] >= 1, "only", "counts faults from 1")
		c.Duration = c.Every * Duration(len(c.Only))
	}

	o.After, o.Duration = &c.After, c.Duration
	o.Metrics = []string{"faults", "missed", "planned", "seed", "recovery_p50_s", "recovery_max_s"}
	if recovery := (longest + c.RecoverWithin).Std(); c.Duration != Forever && c.OneAtATime {
		faults := float64(c.Duration/c.Every + 1)
		o.Timeout = c.Duration.Std() + time.Duration(min(faults*float64(2*recovery), float64(300*day))) + margin
	} else if c.Duration != Forever {
		o.Timeout = c.Duration.Std() + recovery + margin
	}
}

func (f Fault) outline(o *Outline) {
	if f.Drain != nil {
		f.Drain.Target, f.Drain.Notice = cmp.Or(f.Drain.Target, TargetNode), cmp.Or(f.Drain.Notice, Duration(30*time.Second))
	}
	o.Require(len(f.injections()) == 1, "faults", "each item is one fault: start the next with a dash")
	i := f.Injection()
	if f.Own != nil || i.Kind == "" {
		return
	}
	targets := Targets()
	if i.Kind == FaultDrain || i.Kind == FaultPartition {
		targets = []string{TargetNode}
	}
	o.Require(slices.Contains(targets, i.Target), "faults", "the target of %s is %s, not %q", i.Kind, strings.Join(targets, ", "), i.Target)
	o.Require(i.Name == "" || i.Target == TargetReplica || i.Target == TargetWorker, "faults", "only a replica or a worker has a name")
	o.Require(i.Kind == FaultKill || i.Lasts.Std() >= time.Second && i.Lasts.Std() <= time.Hour, "faults",
		"%s needs a time from 1s to 1h, as in {target: node, %s: 10s}", i.Kind, map[bool]string{true: "notice", false: "for"}[i.Kind == FaultDrain])
	o.NeedsCluster, o.Injects = true, append(o.Injects, i)
}

// outlineSchedule checks what the schedules of `chaos` and `kill_pods` share, and gives the defaults.
func outlineSchedule(o *Outline, every, recoverWithin Duration, minHealthy int) (_, _ Duration) {
	o.Require(!o.Given["every"] || every.Std() >= time.Second && every != Forever, "every", "must be 1s or more, and not forever")
	o.Require(!o.Given["recover_within"] || recoverWithin > 0 && recoverWithin != Forever, "recover_within", "must be above 0, and not forever")
	within(o, "min_healthy", minHealthy, 0, 1_000_000)
	return cmp.Or(every, Duration(time.Minute)), cmp.Or(recoverWithin, Duration(5*time.Minute))
}
