package step

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// Request is the HTTP request of a check, a warm-up or a load.
type Request struct {
	URL            URL               `json:"url" step:"short"`
	Method         string            `json:"method,omitempty"`
	Headers        map[string]Header `json:"headers,omitempty"`
	RequestBody    string            `json:"request_body,omitempty"`
	RequestTimeout Duration          `json:"request_timeout,omitempty"`
	// Insecure accepts any TLS certificate.
	Insecure bool `json:"insecure,omitempty"`
}

// Header is a header's value: Text, followed by the content of the worker's
// environment variable Env. A secret given that way enters no history or result.
type Header struct {
	Text string `json:"text,omitempty" step:"short"`
	Env  string `json:"env,omitempty"`
}

func (r *Request) outline(o *Outline) {
	r.Method = strings.ToUpper(cmp.Or(r.Method, "GET"))
	o.Require(r.RequestTimeout > 0 || !o.Given["request_timeout"], "request_timeout", "must be above 0")
	r.RequestTimeout = cmp.Or(r.RequestTimeout, Duration(10*time.Second))
	o.Require(r.URL != "", "", "url is required")
	o.Require(httpguts.ValidHeaderFieldName(r.Method), "method", "%q is not an HTTP method", r.Method)
	o.Require(r.RequestTimeout != Forever, "request_timeout", "cannot be forever")
	for _, name := range slices.Sorted(maps.Keys(r.Headers)) {
		o.Require(httpguts.ValidHeaderFieldName(name), "headers", "%q is not a header name", name)
		o.Require(httpguts.ValidHeaderFieldValue(r.Headers[name].Text), "headers", "the value of %s has a line break or another control character", name)
	}
}

// Check is the config of `check`: one request, and what its reply must be.
type Check struct {
	Request
	// Status is the status expected. Zero accepts any below 400.
	Status int `json:"status,omitempty"`
	// Body is compared without the white space around it.
	Body *string `json:"body,omitempty"`
	// Metrics takes the reply, a JSON object, as the step's metrics.
	Metrics bool `json:"metrics,omitempty"`
}

// Outline implements [Outliner].
func (c *Check) Outline(o *Outline) {
	c.outline(o)
	within(o, "status", c.Status, 100, 599)
	o.AnyMetrics = c.Metrics
	o.Timeout = c.RequestTimeout.Std() + margin
}

// WarmUp is the config of `warm_up`: a few requests that are not measured.
type WarmUp struct {
	Request
	Requests int      `json:"requests"`
	Interval Duration `json:"interval,omitempty"`
	// Blocking, the default, awaits each reply. Without it the step ends when
	// the last request is sent, and no reply is judged.
	Blocking     *bool  `json:"blocking,omitempty"`
	On           string `json:"on,omitempty"`
	IgnoreErrors bool   `json:"ignore_errors,omitempty"`
}

// Outline implements [Outliner].
func (c *WarmUp) Outline(o *Outline) {
	c.outline(o)
	within(o, "requests", c.Requests, 1, 100_000)
	c.Requests = cmp.Or(c.Requests, 1)
	c.Blocking = cmp.Or(c.Blocking, new(true))
	c.On = cmp.Or(c.On, "worker")
	o.Require(c.On == "worker", "on", "%q is not available: requests are sent from the worker", c.On)
	o.Require(c.Interval != Forever, "interval", "cannot be forever")
	o.Setup = true
	slowest := float64(c.Requests) * (float64(c.Interval) + float64(c.RequestTimeout))
	o.Timeout = time.Duration(min(slowest, float64(longest))) + margin
}
