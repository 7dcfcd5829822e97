package step

import (
	"cmp"
	"path"
	"slices"
	"time"
)

const (
	// locustImage is of the release that longhaul installs on a worker's machine.
	locustImage = "locustio/locust:2.43.3"
	// usersPerWorker keeps a Locust worker, which has one core, far from its limit.
	usersPerWorker = 20
	// podStart is added to the timeout of a load whose pods must start first.
	podStart = 15 * time.Minute
)

// isOneSlice says whether one run of hey or wrk can cover the window, so that its
// percentiles, which cannot be merged, are the window's.
func (c *Load) isOneSlice() bool {
	window := c.Duration - c.Skip
	return c.On != "every_node" && c.Until == "" && window.Std() <= 5*time.Minute && (c.Round == 0 || c.Round >= window)
}

func (c *Load) outlineSliced(o *Outline) {
	cannot := c.Tool + " cannot honour this: use tool: builtin"
	o.Require(c.Body == nil, "body", "%s", cannot)
	o.Require(c.Rate == 0, "rate", "%s", cannot)
	o.Require(c.Users == 0, "users", "%s", cannot)
	o.Require(c.Retries == 0, "retries", "%s", cannot)
	o.Require(c.On != "pod", "on", "%s", cannot)
	o.Require(c.RequestTimeout.Std()%time.Second == 0, "request_timeout", "%s takes whole seconds only", c.Tool)
	methods := []string{"GET", "POST", "PUT", "DELETE", "HEAD", "OPTIONS", "PATCH"}
	if c.Tool == "wrk" {
		methods, c.Threads = methods[:1], cmp.Or(c.Threads, 2-c.Connections%2)
		o.Require(c.RequestBody == "", "request_body", "%s", cannot)
		o.Require(c.Connections%c.Threads == 0, "connections", "wrk would round these down to a multiple of its %d threads", c.Threads)
	}
	o.Require(slices.Contains(methods, c.Method), "method", "%s", cannot)
	secret := false
	for _, header := range c.Headers {
		secret = secret || header.Env != ""
	}
	o.Require(!secret, "headers", "%s would show a header from the environment in the process list: use tool: builtin", c.Tool)
	if o.Metrics = append(o.Metrics, "probe_requests"); c.On == "worker" {
		o.Tools = []string{c.Tool}
	}
}

func (c *Load) outlineNodes(o *Outline) {
	if c.spread(o, c.On); c.On != "every_node" {
		return
	}
	o.Require(c.Tool != "locust", "on", "Locust runs on the worker or on pods")
	o.Require(c.Round == 0, "round", "a load from several nodes has no rounds")
	if o.Metrics = append(o.Metrics, "nodes", "start_skew_s"); o.Timeout > 0 {
		o.Timeout += jobStart
	}
}

func (c *Load) outlineLocust(o *Outline) {
	for _, field := range []string{"rate", "connections", "threads"} {
		o.Require(!o.Given[field], field, "Locust cannot honour this: give users, or use tool: builtin")
	}
	o.Require(c.Duration == Forever || c.Duration.Std()%time.Second == 0, "duration", "Locust takes whole seconds only")
	o.Require(c.Binary == "", "binary", "applies to tool: builtin")
	within(o, "workers", c.Workers, 1, 1000)
	o.Require(c.Workers <= c.Users, "workers", "cannot be more than the users")
	if c.On == "pod" {
		c.Image = cmp.Or(c.Image, locustImage)
		c.Workers = cmp.Or(c.Workers, (c.Users+usersPerWorker-1)/usersPerWorker)
	} else {
		o.Tools = []string{"locust"}
	}
	if c.Locustfile == "" {
		o.Require(c.WorkingDir == "", "working_dir", "needs a locustfile")
		o.Metrics = append(o.Metrics, "retries", "first_try_availability")
		return
	}
	for _, field := range []string{"method", "headers", "request_body", "body", "insecure", "rate_per_user", "retries", "retry_backoff"} {
		o.Require(!o.Given[field], field, "the locustfile decides this")
	}
	o.Require(path.Ext(string(c.Locustfile)) == ".py", "locustfile", "must be a Python file")
	o.Require(c.WorkingDir == "" || contains(c.WorkingDir, c.Locustfile), "locustfile", "must lie within the working_dir")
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
	if o.NeedsKubernetes = true; c.Image != "" {
		o.Images = []Image{c.Image}
	}
	// The pod runs the cluster's image, or reaches the cluster's service.
	o.NeedsKubeRay = c.Image == "" || c.URL != "" && c.URL[0] == '/'
	if o.Timeout > 0 {
		o.Timeout += podStart
	}
}
