package step

import (
	"cmp"
	"time"
)

// podStart is added to the timeout of a load whose pods must start first.
const podStart = 15 * time.Minute

func (c *Load) outlineNodes(o *Outline) {
	c.spread(o, c.On)
	if c.On != "every_node" {
		return
	}
	o.Require(c.Round == 0, "round", "a load from several nodes has no rounds")
	o.Metrics = append(o.Metrics, "nodes", "start_skew_s")
	if o.Timeout > 0 {
		o.Timeout += jobStart
	}
}

func (c *Load) outlinePod(o *Outline) {
	if c.On != "pod" {
		for _, field := range []string{"image", "workers", "pod"} {
			o.Require(!o.Given[field], field, "applies to on: pod")
		}
		return
	}
	for _, p := range c.Pod.Problems() {
		o.Require(false, "pod", "%s: %s", p.Field, p.Message)
	}
	t := c.tool()
	if t.UsersPerWorker > 0 {
		c.Workers = cmp.Or(c.Workers, (c.Users+t.UsersPerWorker-1)/t.UsersPerWorker)
	}
	c.Image = cmp.Or(c.Image, Image(t.Image))
	o.NeedsKubernetes = true
	if c.Image != "" {
		o.Images = []Image{c.Image}
	}
	if t.CopiesBinary(string(c.Image), c.Binary) {
		o.Permissions = append(o.Permissions, Permission{Resource: "pods/exec", Verbs: "create"})
	}
	if len(c.Secrets()) > 0 {
		o.Permissions = append(o.Permissions, Permission{Resource: "secrets", Verbs: "create get list delete"})
	}
	// The pod runs the cluster's image, or reaches the cluster's service.
	o.NeedsKubeRay = c.Image == "" || c.URL != "" && c.URL[0] == '/'
	if o.Timeout > 0 {
		o.Timeout += podStart
	}
}
