package step

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// Request is the HTTP request of a check, a warm-up or a load.
type Request struct {
	// URL is an HTTP or HTTPS address. One that starts with `/` is a path on the cluster's Serve
	// endpoint. No proxy is used and no redirect is followed. What you have escaped stays as it is,
	// and what HTTP does not allow is escaped for you.
	URL URL `json:"url" step:"short"`
	// Query has values to add to the URL's query.
	Query map[string]Header `json:"query,omitempty"`
	// Method is the HTTP method. Default: GET.
	Method string `json:"method,omitempty"`
	// Headers are the request's headers.
	Headers map[string]Header `json:"headers,omitempty"`
	// RequestBody is the text to send.
	RequestBody string `json:"request_body,omitempty"`
	// RequestBodyFile is a file to send instead, which may be binary. With `on: pod` it can have 1,000
	// KiB.
	RequestBodyFile Path `json:"request_body_file,omitempty"`
	// RequestTimeout limits the wait for the whole reply. In the built-in generator's streams, it limits the wait for
	// each event with content. Default: 10s.
	RequestTimeout Duration `json:"request_timeout,omitempty"`
	// Insecure accepts any TLS certificate. To trust your own CA instead, set `SSL_CERT_FILE` for the
	// worker.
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

// Check is the config of `check`, which sends one request and fails unless the reply is good. After
// a crash of the worker, the request may be sent again.
type Check struct {
	Request
	Expect
	// Status is short for Statuses with one code.
	Status int `json:"-"`
	// Body is what the whole reply must be, apart from white space around it.
	Body *string `json:"body,omitempty"`
	// Metrics takes the reply, which must be a JSON object, as the step's metrics.
	Metrics bool `json:"metrics,omitempty"`
}

// Outline implements [Outliner].
func (c *Check) Outline(o *Outline) {
	c.outline(o, "worker")
	c.outlineReply(o)
	o.AnyMetrics = c.Metrics
	o.Timeout = c.RequestTimeout.Std() + margin
}

// WarmUp is the config of `warm_up`, which sends requests that are not measured.
type WarmUp struct {
	Request
	Expect
	// Body is what the whole reply must be, apart from white space around it.
	Body *string `json:"body,omitempty"`

	// Requests is how many to send. Default: 1.
	Requests int `json:"requests"`
	// Interval is the pause between two requests.
	Interval Duration `json:"interval,omitempty"`
	// Blocking waits for each reply, and fails on one that is not good. With `false`, the step ends
	// when the last request is sent, and no reply is judged. Default: true.
	Blocking *bool `json:"blocking,omitempty"`
	// On is `worker`, or `every_node` to have each of Ray's nodes send all the requests. Default:
	// worker.
	On string `json:"on,omitempty"`
	// IgnoreErrors lets the step pass although requests fail.
	IgnoreErrors bool `json:"ignore_errors,omitempty"`
	Spread
}

// MostSenders bounds the nodes of a load, whose figures each travel in its result.
const MostSenders = 256

// Spread says which of Ray's nodes send a step with `on: every_node`. Each sends the whole load,
// and a `url` that starts with `/` is that node's own proxy.
//
// longhaul's binary, about 40 MB, is uploaded to the nodes. wrk or hey must already be on each
// node's `PATH`. A node that does not report, or that would not pass by itself, fails the step. If
// `kill_pods` takes a sender, the rest of its window is unmeasured. If it takes the head, every
// sender ends and the run exits 17.
type Spread struct {
	// Nodes is how many nodes send, at most 256. A node qualifies if it has the CPUs and, for a `url`
	// that starts with `/`, a healthy proxy. With too few, the run exits 33. Default: all that
	// qualify.
	Nodes int `json:"nodes,omitempty"`
	// ReserveCPUs is how many CPUs the sender takes from Ray on each node. Default: 1.
	ReserveCPUs *float64 `json:"reserve_cpus,omitempty"`
	// Binary is the path, on the worker's machine, of a longhaul that is built for the nodes or pods.
	// Default: the worker's own.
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

// Header is the value of a header, a query parameter or a job's variable. Write plain text, or
// `{text: "Bearer ", env: TOKEN}` to add a secret from the worker's environment. A header with a
// list of values is sent once for each.
type Header struct {
	// Text is the value, or its start.
	Text string `json:"text,omitempty" step:"short"`
	// Env names a variable of the worker's, whose content follows the text. It is masked in all that
	// the run stores.
	Env string `json:"env,omitempty" policy:"variable"`
	// Next is a further value, sent on a line of its own. A test file gives them as a list.
	Next *Header `json:"next,omitempty" step:"-"`
}

// Values gives h and the values after it, each without its Next.
func (h Header) Values() (values []Header) {
	for value := &h; value != nil; value = value.Next {
		values = append(values, Header{Text: value.Text, Env: value.Env})
	}
	return values
}

// With gives h with one more value at its end.
func (h Header) With(value Header) Header {
	if h.Next != nil {
		value = h.Next.With(value)
	}
	h.Next = &value
	return h
}

// HeaderLine is one value of a header, with its name.
type HeaderLine struct {
	Name string `json:"name"`
	Text string `json:"text,omitempty"`
	Env  string `json:"env,omitempty" policy:"variable"`
}

// HeaderLines gives a line for each value in Headers, in the order of sending: by name, then as listed.
func (r Request) HeaderLines() []HeaderLine { return linesOf(r.Headers) }

// QueryLines is HeaderLines for Query.
func (r Request) QueryLines() []HeaderLine { return linesOf(r.Query) }

func linesOf(named map[string]Header) (lines []HeaderLine) {
	for _, name := range slices.Sorted(maps.Keys(named)) {
		for _, value := range named[name].Values() {
			lines = append(lines, HeaderLine{Name: name, Text: value.Text, Env: value.Env})
		}
	}
	return lines
}

// Secrets names the worker's variables that the headers and the query need.
func (r Request) Secrets() []string { return variablesOf(append(r.HeaderLines(), r.QueryLines()...)) }

func variablesOf(lines []HeaderLine) (variables []string) {
	for _, line := range lines {
		if line.Env != "" {
			variables = append(variables, line.Env)
		}
	}
	return variables
}

func (r *Request) outlineHeaders(o *Outline) {
	hosts := 0
	for _, line := range r.HeaderLines() {
		o.Require(httpguts.ValidHeaderFieldName(line.Name), "headers", "%q is not a header name", line.Name)
		o.Require(httpguts.ValidHeaderFieldValue(line.Text), "headers", "the value of %s has a line break or another control character", line.Name)
		if strings.EqualFold(line.Name, "Host") {
			hosts++
		}
	}
	o.Require(hosts <= 1, "headers", "a request has only one Host")
}
