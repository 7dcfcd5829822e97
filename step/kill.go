package step

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// Selector is a field that holds a Kubernetes label selector: "app=redis", or a
// mapping of labels.
type Selector string

// KillPods is the config of `kill_pods`: delete a pod at each tick of a schedule,
// and time the recovery.
type KillPods struct {
	Every Duration `json:"every"`
	// HeadEvery makes every so many kills the head's. Zero spares it.
	HeadEvery int      `json:"head_every,omitempty"`
	Duration  Duration `json:"duration"`
	// Continuous is as in [Load].
	Continuous *bool `json:"continuous,omitempty"`
	// Seed repeats the choice of victims. Zero takes one from the run's id.
	Seed int64 `json:"seed,omitempty"`

	// Selector and Namespace choose pods other than the run's own Ray cluster.
	Selector  *Selector `json:"selector,omitempty"`
	Namespace Namespace `json:"namespace,omitempty"`

	// Grace, if set, replaces the pod's own time between SIGTERM and SIGKILL.
	Grace *Duration `json:"grace,omitempty"`
	// MinHealthy is how many of the workers, or selected pods, a kill must leave.
	MinHealthy    int      `json:"min_healthy,omitempty"`
	RecoverWithin Duration `json:"recover_within"`
	// After names the loads that must be measuring before the first kill. It
	// defaults to those in the same parallel.
	After []string `json:"after,omitempty"`
}

// Outline implements [Outliner].
func (c *KillPods) Outline(o *Outline) {
	o.Require(!o.Given["every"] || c.Every.Std() >= time.Second && c.Every != Forever, "every", "must be 1s or more, and not forever")
	o.Require(c.Duration > 0, "", "give a duration, or forever")
	o.Require(!o.Given["recover_within"] || c.RecoverWithin > 0 && c.RecoverWithin != Forever, "recover_within", "must be above 0, and not forever")
	o.Require(c.Grace == nil || c.Grace.Std()%time.Second == 0, "grace", "must be a whole number of seconds")
	within(o, "head_every", c.HeadEvery, 0, 1_000_000)
	within(o, "min_healthy", c.MinHealthy, 0, 1_000_000)
	c.Every, c.RecoverWithin = cmp.Or(c.Every, Duration(time.Minute)), cmp.Or(c.RecoverWithin, Duration(5*time.Minute))

	o.NeedsKubernetes = true
	if c.Selector == nil {
		o.NeedsKubeRay = true
		o.Require(c.Namespace == "", "namespace", "needs a selector; without one, the victims are the run's own Ray pods")
	} else {
		c.outlineSelector(o)
	}
	o.Metrics = []string{"kills", "head_kills", "missed", "planned", "seed", "recovery_p50_s", "recovery_max_s"}
	if o.Duration = c.Duration; c.Duration != Forever {
		o.Timeout = c.Duration.Std() + c.RecoverWithin.Std() + margin
	}
}

func (c *KillPods) outlineSelector(o *Outline) {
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
