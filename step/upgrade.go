package step

import (
	"reflect"
	"slices"
	"time"
)

// Upgrade is the config of `upgrade`, which rolls out another version of what is being served, and
// waits until that serves and the old one is gone. A rollback is another upgrade. The result's
// `faults` has each, with its duration and the requests that it cost. Its default timeout is 30 minutes.
//
// Metrics of `upgrade`:
//   - `duration_s`: The time until the rollout had ended.
type Upgrade struct {
	Serve
	// Image replaces Ray's image in a RayService instead, which makes KubeRay switch to a new cluster.
	Image Image `json:"image,omitempty"`
	// Expect is `success` or `failure`. With `failure`, the step passes once the rollout has failed, and
	// fails if that succeeds. Default: `success`.
	Expect string `json:"expect,omitempty"`
	// After is as for `kill_pods`.
	After []string `json:"after,omitempty" policy:"step"`
}

// ExpectsFailure says whether the rollout is meant to fail.
func (c Upgrade) ExpectsFailure() bool { return c.Expect == "failure" }

// Outline implements [Outliner].
func (c *Upgrade) Outline(o *Outline) {
	o.Require(slices.Contains([]string{"", "success", "failure"}, c.Expect), "expect", "is success or failure")
	switch {
	case c.Image != "":
		o.Require(reflect.ValueOf(c.Serve).IsZero(), "image", "cannot stand beside a Serve config or an app: make two upgrades")
		o.NeedsCluster, o.NeedsRayService, o.Images = true, true, []Image{c.Image}
	case c.Config == "" && (c.App == "" || c.App == "manifest"):
		o.Require(false, "", "give config, app or image")
	default:
		c.Serve.Outline(o)
	}
	o.Setup, o.After, o.Metrics, o.Timeout = false, &c.After, []string{"duration_s"}, 30*time.Minute
}
