package step

import (
	"cmp"
	"regexp"
	"time"

	"github.com/longhaul-tests/longhaul/internal/load/tool"
)

// Load is the config of `load`, which sends measured traffic to a URL.
//
// The generator is a process of its own, and keeps going while the worker or Temporal is down. At
// the end it waits for the requests in flight, and counts them.
type Load struct {
	// Tool is `builtin`, `hey`, `wrk` or `locust`. Default: builtin.
	Tool string `json:"tool"`
	Request
	Expect
	// Body is what the whole reply must be, apart from white space around it.
	Body *string `json:"body,omitempty"`

	// Duration is how long to send. `forever` sends until `longhaul finish`.
	Duration Duration `json:"duration,omitempty"`
	// Until is the id of another step in the same `parallel`. The load ends when that step does,
	// instead of after a `duration`. The clocks of Temporal and the worker must agree.
	Until string `json:"until,omitempty"`
	// Round also gives figures for each stretch of this length, so that a gate can compare the last
	// with the first. A last round of less than half the length joins the one before. With a single
	// round, the first and last thirds of the window stand in.
	Round Duration `json:"round,omitempty"`
	// Skip is the time at the start that is left out of the figures, in whole seconds.
	Skip Duration `json:"skip,omitempty"`
	// Continuous makes a retry start the load over, because a leak that shows in hour 20 never shows
	// in two halves. With `false`, a retry sends for the time that remains, and the metrics cover all
	// segments. Such a load gives no perf metrics. It still starts over if it failed, if the test has
	// `no_regression`, or unless every load and kill schedule in its `parallel` has `false`. Default:
	// true.
	Continuous *bool `json:"continuous,omitempty"`

	// Connections is the size of a closed loop: each connection sends its next request when the last
	// has ended. Beside `rate`, it caps the pool, by default at 10,000. Default: 10.
	Connections int `json:"connections,omitempty"`
	// Threads is how many cores the generator uses. For wrk it is 2 by default, and must divide
	// `connections`. Default: up to all.
	Threads int `json:"threads,omitempty"`
	// Rate is the number of requests a second in an open loop, which sends whether or not the service
	// keeps up. Latency counts from when a request was due.
	Rate float64 `json:"rate,omitempty"`
	// Users is the size of a closed loop that `rate_per_user` can pace. Default: 10 for Locust.
	Users int `json:"users,omitempty"`
	// RatePerUser is the most requests that each user sends in a second.
	RatePerUser float64 `json:"rate_per_user,omitempty"`

	// Stages change the rate, the users or the connections over time, with no gap between them. They replace `duration`.
	Stages []Stage `json:"stages,omitempty"`
	// Arrivals is `even`, or `poisson` for requests that come at random at the same mean rate. Default: even.
	Arrivals string `json:"arrivals,omitempty"`
	// Seed chooses the times of `poisson`. Default: 0.
	Seed int64 `json:"seed,omitempty"`
	// RequestBodies is a file with one JSON body a line, which are sent in turn. The method is then POST and the
	// Content-Type JSON, unless you give others.
	RequestBodies Path `json:"request_bodies,omitempty"`
	// Stream is `sse`, `openai` or `lines`, and lets gates read the [figures of streams](loads.md#streams). Default: `sse` for a
	// reply of the type `text/event-stream`.
	Stream string `json:"stream,omitempty"`
	// Disconnect is the share of streams that the generator abandons after their first content. They are neither requests nor failures.
	Disconnect float64 `json:"disconnect,omitempty"`
	// SLO has the limits within which a request counts in `goodput`.
	SLO SLO `json:"slo,omitzero"`
	// Retries is how many more times a failed request is tried. It still counts as one request.
	// Default: 0.
	Retries int `json:"retries,omitempty"`
	// RetryOn lists the causes to retry: `timeout`, `connection`, `body`, `stream`, a status, or a
	// class such as `5xx`. Default: all.
	RetryOn []string `json:"retry_on,omitempty"`
	// RetryBackoff is the pause before each retry.
	RetryBackoff Duration `json:"retry_backoff,omitempty"`

	// Locustfile is a file with your own Locust users, which then decides the requests and their pace.
	// `url` is the users' host. `status` judges the replies that the file does not judge itself. An
	// exception in a task is one failed request. A `LoadTestShape` decides the number of users, and
	// may end the load early.
	Locustfile Path `json:"locustfile,omitempty"`
	// WorkingDir is a folder to ship, with the locustfile and what it imports or reads.
	WorkingDir Path `json:"working_dir,omitempty"`
	Filter
	// Args are the locustfile's own options, or Locust's such as `--tags`. Those that longhaul sets,
	// such as `--users`, are refused.
	Args []string `json:"args,omitempty"`

	// On is where the load comes from: `worker`, `every_node` of Ray, or a `pod` in Kubernetes. Pods
	// go on without the worker, and their figures are read from their logs, as far as the kubelet
	// still has those (by default some hours). If one pod is lost, all are replaced, and the gap is
	// unmeasured. The nodes' clocks must agree with the worker's. Default: worker.
	On string `json:"on,omitempty"`
	Spread
	// Image is the image for `on: pod`, whose entry point is the tool. Without it, Locust uses
	// `locustio/locust:2.43.3`, and the built-in generator is copied into the cluster's Ray image.
	Image Image `json:"image,omitempty"`
	// Workers is the number of Locust's worker pods, beside its master. Default: one for 20 users.
	Workers int `json:"workers,omitempty"`
	// Pod is what the load's pods ask of Kubernetes.
	Pod Pod `json:"pod,omitzero"`

	// StallTimeout fails the step at once if no good reply comes for this long.
	StallTimeout Duration `json:"stall_timeout,omitempty"`
	// MaxUnmeasured is how much of the window may pass with no generator running, before the run exits
	// 17. The default is 1% of the window and at least 5 s, but never more than a quarter of the
	// window.
	MaxUnmeasured Duration `json:"max_unmeasured,omitempty"`
}

var retryCause = regexp.MustCompile(`^(timeout|connection|body|stream|[1-5](xx|\d\d))$`)

// Outline implements [Outliner].
func (c *Load) Outline(o *Outline) {
	c.outlineBodies(o)
	c.outlineStages(o)
	c.outline(o, c.On)
	c.outlineStream(o)
	c.outlineReply(o)
	c.Tool, c.On = cmp.Or(c.Tool, tool.Default), cmp.Or(c.On, "worker")
	o.Require(c.On == "worker" || c.On == "pod" || c.On == "every_node", "on", "%q is not available: use worker, every_node or pod", c.On)
	c.outlineTime(o)
	c.outlineLoop(o)
	c.outlineMetrics(o)
	c.outlineTool(o)
	o.Skip = c.Skip
	c.outlinePod(o)
	c.outlineNodes(o)
}

func (c *Load) outlineTime(o *Outline) {
	o.Require(c.Duration > 0 || c.Until != "", "", "give a duration (or forever), or until")
	o.Require(c.Duration == 0 || c.Until == "", "until", "cannot stand beside duration")
	o.Require(c.Duration == 0 || c.Skip < c.Duration, "skip", "%s leaves nothing of %s to measure", c.Skip, c.Duration)
	o.Require(c.Skip.Std()%time.Second == 0, "skip", "must be a whole number of seconds")
	o.Require(c.Round.Std()%time.Second == 0, "round", "must be a whole number of seconds")
	o.Require(c.MaxUnmeasured > 0 || !o.Given["max_unmeasured"], "max_unmeasured", "must be above 0; 1ms allows no gap")
	o.Require(c.RetryBackoff != Forever, "retry_backoff", "cannot be forever")
	o.Require(c.Continuous == nil || *c.Continuous || !c.tool().Probed && c.On != "every_node",
		"continuous", "hey, wrk and a load from several nodes cannot be joined from segments")
	c.outlineFilter(o, c.WorkingDir)
	o.Until, o.Duration = c.Until, c.Duration
	if c.Duration != Forever {
		o.Timeout = c.Duration.Std() + c.Drain() + margin
	}
}

// Drain is the longest that a request can take, with its retries: how long the
// generator may go on after its last send.
func (c *Load) Drain() time.Duration {
	return time.Duration(c.Retries+1)*c.RequestTimeout.Std() + time.Duration(c.Retries)*c.RetryBackoff.Std()
}

func (c *Load) outlineLoop(o *Outline) {
	within(o, "connections", c.Connections, 1, 100_000)
	within(o, "users", c.Users, 1, 100_000)
	within(o, "threads", c.Threads, 1, 1024)
	within(o, "rate", c.Rate, 0.001, 1e6)
	within(o, "rate_per_user", c.RatePerUser, 0.001, 1e6)
	within(o, "retries", c.Retries, 0, 100)
	if !c.tool().Has(tool.Connections) && c.Rate == 0 && c.Connections == 0 {
		c.Users = cmp.Or(c.Users, 10)
	} else if c.Rate == 0 && c.Users == 0 {
		c.Connections = cmp.Or(c.Connections, 10)
	}
	o.Require(c.Users == 0 || c.Rate == 0 && c.Connections == 0, "users", "cannot stand beside rate or connections")
	o.Require(c.RatePerUser == 0 || c.Users > 0, "rate_per_user", "needs users")
	o.Require(c.Retries > 0 || len(c.RetryOn) == 0, "retry_on", "needs retries")
	for _, cause := range c.RetryOn {
		o.Require(retryCause.MatchString(cause), "retry_on", "%q is not timeout, connection, body, stream, a status or a class like 5xx", cause)
	}
}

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
