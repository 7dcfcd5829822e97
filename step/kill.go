package step

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// Selector is a field that holds a Kubernetes label selector: "app=redis", or a
// mapping of labels.
type Selector string

// KillPods is the config of `kill_pods`, which deletes one pod at each tick of a schedule and times
// the recovery. Each victim is chosen first and deleted by its UID, so a crash of the worker never
// costs a second pod.
//
// The cluster has recovered when the victim is gone, every pod is a live node of Ray, every replica
// runs and every proxy's pod is ready. With a `selector`, as many pods must be ready as before.
// Kills do not wait for recovery, so a cluster that heals more slowly than `every` never recovers.
//
// A kill is missed if it has no eligible victim or is more than half an interval late, so none come
// in a burst after an outage. A pass needs 90% of the planned kills, and one of the head if that
// was planned. Short of that, the run exits 17 if outages of the infrastructure were the only
// cause, and otherwise 40.
//
// Metrics of `kill_pods`:
//   - `kills`, `head_kills`: The pods that were deleted, and how many of them were the head.
//   - `planned`, `missed`: The kills that were due, and those that did not happen.
//   - `recovery_p50_s`, `recovery_max_s`: The median and the longest time from a kill until the
//     cluster had recovered.
//   - `seed`: The seed that chose the victims.
type KillPods struct {
	// Every is the time between two kills. Default: 60s.
	Every Duration `json:"every"`
	// HeadEvery makes every so many kills take the head. The others take a random running worker.
	// Default: never.
	HeadEvery int `json:"head_every,omitempty"`
	// Duration is how long to go on, or `forever`. The first kill is at the start. The step ends when
	// the time is over and the cluster has recovered.
	Duration Duration `json:"duration"`
	// Continuous is as for a `load`. With `false`, a retry goes on with the next kill. Default: true.
	Continuous *bool `json:"continuous,omitempty"`
	// Seed repeats the choice of victims: the same seed takes the same places in the list of pods,
	// oldest first. Default: from the run's id.
	Seed int64 `json:"seed,omitempty"`

	// Selector chooses other victims than the run's Ray pods, as `app=redis` or a map of labels. It
	// needs `namespace`, and works with any cluster or none. `longhaul/role=redis` takes the Redis of
	// `fault_tolerance`, which longhaul replaces by an empty one. Ray 2.54's head exits when that
	// happens.
	Selector *Selector `json:"selector,omitempty"`
	// Namespace is where the `selector` looks.
	Namespace Namespace `json:"namespace,omitempty"`

	// Grace is the time from SIGTERM to SIGKILL. Default: the pod's own, which is 5s in a generated
	// cluster.
	Grace *Duration `json:"grace,omitempty"`
	// MinHealthy is how many live workers, or ready pods of a `selector`, a kill must leave. Otherwise
	// it is missed. Default: 0.
	MinHealthy int `json:"min_healthy,omitempty"`
	// RecoverWithin fails the test if the cluster has not recovered so long after a kill. That is an
	// infrastructure error only if a pod was missing, or Kubernetes did not answer, for the whole
	// second half of the time. Default: 5m.
	RecoverWithin Duration `json:"recover_within"`
	// After names the loads that must be past their `skip` before the first kill. Default: those in
	// the same `parallel`.
	After []string `json:"after,omitempty" policy:"step"`
}

// Outline implements [Outliner].
func (c *KillPods) Outline(o *Outline) {
	c.Every, c.RecoverWithin = outlineSchedule(o, c.Every, c.RecoverWithin, c.MinHealthy)
	o.Require(c.Duration > 0, "", "give a duration, or forever")
	o.Require(c.Grace == nil || c.Grace.Std()%time.Second == 0, "grace", "must be a whole number of seconds")
	within(o, "head_every", c.HeadEvery, 0, 1_000_000)

	o.NeedsKubernetes, o.After = true, &c.After
	if c.Selector == nil {
		o.NeedsKubeRay = true
		o.Require(c.Namespace == "", "namespace", "needs a selector; without one, the victims are the run's own Ray pods")
	} else {
		c.outlineSelector(o)
	}
	o.Metrics = []string{"kills", "head_kills", "missed", "planned", "seed", "recovery_p50_s", "recovery_max_s"}
	o.Duration = c.Duration
	if c.Duration != Forever {
		o.Timeout = c.Duration.Std() + c.RecoverWithin.Std() + margin
	}
}

func (c *KillPods) outlineSelector(o *Outline) {
	o.Permissions = []Permission{{Namespace: c.Namespace, Resource: "pods", Verbs: "get list delete"}}
	o.Require(c.Namespace != "", "selector", "needs a namespace, so that a changed default cannot aim it elsewhere")
	o.Require(c.HeadEvery == 0, "head_every", "applies to the run's own cluster, not to a selector")
	requirements, err := labels.ParseToRequirements(string(*c.Selector))
	if err != nil {
		o.Require(false, "selector", "not a label selector: %v", err)
		return
	}
	// With only exclusions, it would take every pod that has no labels.
	o.Require(slices.ContainsFunc(requirements, func(r labels.Requirement) bool {
		return !slices.Contains([]selection.Operator{selection.NotEquals, selection.NotIn, selection.DoesNotExist}, r.Operator())
	}), "selector", "must not be empty: name a label that the victims have")
}
