package step

import (
	"cmp"
	"errors"
	"io/fs"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// Request is the HTTP request of a check, a warm-up or a load.
type Request struct {
	URL URL `json:"url" step:"short"`
	// Query is added to the URL's own. Its values are given as those of Headers are.
	Query       map[string]Header `json:"query,omitempty"`
	Method      string            `json:"method,omitempty"`
	Headers     map[string]Header `json:"headers,omitempty"`
	RequestBody string            `json:"request_body,omitempty"`
	// RequestBodyFile holds the body instead, which may then be binary.
	RequestBodyFile Path     `json:"request_body_file,omitempty"`
	RequestTimeout  Duration `json:"request_timeout,omitempty"`
	// Insecure accepts any TLS certificate.
	Insecure bool `json:"insecure,omitempty"`
}

// mostPodBody is what a ConfigMap, which brings a request's body to a pod, safely holds.
const mostPodBody = 1000 << 10

func (r *Request) outline(o *Outline, on string) {
	r.Method = strings.ToUpper(cmp.Or(r.Method, "GET"))
	o.Require(r.RequestTimeout > 0 || !o.Given["request_timeout"], "request_timeout", "must be above 0")
	r.RequestTimeout = cmp.Or(r.RequestTimeout, Duration(10*time.Second))
	o.Require(r.URL != "", "", "url is required")
	o.Require(httpguts.ValidHeaderFieldName(r.Method), "method", "%q is not an HTTP method", r.Method)
	o.Require(r.RequestTimeout != Forever, "request_timeout", "cannot be forever")
	r.outlineHeaders(o)
	_, unnamed := r.Query[""]
	o.Require(!unnamed, "query", "has an empty name")
	if r.RequestBodyFile == "" {
		return
	}
	o.Require(r.RequestBody == "", "request_body_file", "cannot stand beside request_body")
	if o.ReadFile != nil {
		body, err := o.ReadFile(r.RequestBodyFile)
		// One that is missing is reported where files are shipped.
		o.Require(err == nil || errors.Is(err, fs.ErrNotExist), "request_body_file", "%v", err)
		o.Require(on != "pod" || len(body) <= mostPodBody, "request_body_file", "can have at most %d KiB with on: pod", mostPodBody>>10)
	}
}

// Check is the config of `check`: one request, and what its reply must be.
type Check struct {
	Request
	Expect
	// Status is short for Statuses with one code.
	Status int `json:"-"`
	// Body is compared without the white space around it.
	Body *string `json:"body,omitempty"`
	// Metrics takes the reply, a JSON object, as the step's metrics.
	Metrics bool `json:"metrics,omitempty"`
}

// Outline implements [Outliner].
func (c *Check) Outline(o *Outline) {
	c.outline(o, "worker")
	c.outlineReply(o)
	o.AnyMetrics = c.Metrics
	o.Timeout = c.RequestTimeout.Std() + margin
}

// WarmUp is the config of `warm_up`: a few requests that are not measured.
type WarmUp struct {
	Request
	Expect
	// Body is the reply expected, compared without the white space around it.
	Body *string `json:"body,omitempty"`

	Requests int      `json:"requests"`
	Interval Duration `json:"interval,omitempty"`
	// Blocking, the default, awaits each reply. Without it the step ends when
	// the last request is sent, and no reply is judged.
	Blocking     *bool  `json:"blocking,omitempty"`
	On           string `json:"on,omitempty"`
	IgnoreErrors bool   `json:"ignore_errors,omitempty"`
	Spread
}

// MostSenders bounds the nodes of a load, whose figures each travel in its result.
const MostSenders = 256

// Spread says from which of Ray's nodes a step with `on: every_node` sends.
type Spread struct {
	// Nodes is how many distinct ones. Zero takes all that qualify.
	Nodes int `json:"nodes,omitempty"`
	// ReserveCPUs are taken from Ray on each.
	ReserveCPUs *float64 `json:"reserve_cpus,omitempty"`
	// Binary is the path on the worker's machine of a longhaul that runs on the nodes, or in a pod.
	Binary string `json:"binary,omitempty"`
}

func (s *Spread) spread(o *Outline, on string) {
	o.Require(on != "worker" || s.Binary == "", "binary", "does not apply to on: worker")
	if on != "every_node" {
		o.Require(!o.Given["nodes"], "nodes", "applies to on: every_node")
		o.Require(!o.Given["reserve_cpus"], "reserve_cpus", "applies to on: every_node")
		return
	}
	s.ReserveCPUs, o.NeedsCluster = cmp.Or(s.ReserveCPUs, new(1.0)), true
	within(o, "nodes", s.Nodes, 1, MostSenders)
	within(o, "reserve_cpus", *s.ReserveCPUs, 0, 1024)
}

// Outline implements [Outliner].
func (c *WarmUp) Outline(o *Outline) {
	c.outline(o, c.On)
	c.outlineReply(o)
	within(o, "requests", c.Requests, 1, 100_000)
	c.Requests = cmp.Or(c.Requests, 1)
	c.Blocking = cmp.Or(c.Blocking, new(true))
	for _, field := range []string{"status", "body", "contains", "assert"} {
		o.Require(*c.Blocking || !o.Given[field], field, "no reply is judged with blocking: false")
	}
	c.On = cmp.Or(c.On, "worker")
	o.Require(c.On == "worker" || c.On == "every_node", "on", "%q is not available: use worker or every_node", c.On)
	c.spread(o, c.On)
	o.Require(c.Interval != Forever, "interval", "cannot be forever")
	o.Setup = true
	slowest := float64(c.Requests) * (float64(c.Interval) + float64(c.RequestTimeout))
	o.Timeout = time.Duration(min(slowest, float64(longest))) + margin
}
