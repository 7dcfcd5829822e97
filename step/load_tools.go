package step

import (
	"cmp"
	"fmt"
	"net/textproto"
	"path"
	"regexp"
	"slices"
	"strings"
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
	o.Require(c.Contains == "", "contains", "%s", cannot)
	o.Require(c.Assert == "", "assert", "%s", cannot)
	o.Require(c.Insecure || !o.Given["insecure"], "insecure", "%s never checks certificates: use tool: builtin", c.Tool)
	o.Require(c.Rate == 0, "rate", "%s", cannot)
	o.Require(c.Users == 0, "users", "%s", cannot)
	o.Require(c.Retries == 0, "retries", "%s", cannot)
	o.Require(c.On != "pod", "on", "%s", cannot)
	o.Require(c.RequestTimeout.Std()%time.Second == 0, "request_timeout", "%s takes whole seconds only", c.Tool)
	methods := []string{"GET", "POST", "PUT", "DELETE", "HEAD", "OPTIONS", "PATCH"}
	if c.Tool == "wrk" {
		methods, c.Threads = methods[:1], cmp.Or(c.Threads, 2-c.Connections%2)
		o.Require(c.RequestBody == "", "request_body", "%s", cannot)
		o.Require(c.RequestBodyFile == "", "request_body_file", "%s", cannot)
		o.Require(c.Statuses.are(200, 299) || c.Statuses.are(200, 399), "status", "wrk tells no statuses apart: give 2xx or [2xx, 3xx], or use tool: builtin")
		o.Require(c.Connections%c.Threads == 0, "connections", "wrk would round these down to a multiple of its %d threads", c.Threads)
	}
	o.Require(slices.Contains(methods, c.Method), "method", "%s", cannot)
	o.Require(len(variablesOf(c.QueryLines())) == 0, "query", "%s would show a value from the environment in the process list: use tool: builtin", c.Tool)
	c.outlineSlicedHeaders(o)
	if o.Metrics = append(o.Metrics, "probe_requests"); c.On == "worker" {
		o.Tools = []string{c.Tool}
	}
}

// are says whether the statuses are just those of a range.
func (s Statuses) are(first, last int) bool {
	for status := 100; status < 600; status++ {
		if s.Has(status) != (first <= status && status <= last) {
			return false
		}
	}
	return true
}

// heyHeaderName is what hey takes for a name.
var heyHeaderName = regexp.MustCompile(`^[\w-]+$`)

// outlineSlicedHeaders refuses the headers that hey or wrk would not send as they are given.
func (c *Load) outlineSlicedHeaders(o *Outline) {
	refuse := func(refused bool, format string, args ...any) {
		o.Require(!refused, "headers", "%s %s: use tool: builtin", c.Tool, fmt.Sprintf(format, args...))
	}
	refuse(len(variablesOf(c.HeaderLines())) > 0, "would show a header from the environment in the process list")
	given := map[string]int{}
	for _, line := range c.HeaderLines() {
		name := textproto.CanonicalMIMEHeaderKey(line.Name)
		given[name]++
		refuse(given[name] == 2, "would send only one value of %s", name)
		refuse(line.Env == "" && strings.TrimSpace(line.Text) == "", "cannot send %s with no value", name)
		refuse(name == "Content-Length" || name == "Transfer-Encoding", "decides %s by itself", name)
		refuse(c.Tool == "hey" && name == "User-Agent", "would put its own name into User-Agent")
		refuse(c.Tool == "hey" && !heyHeaderName.MatchString(name), "cannot send a header named %s", name)
	}
	if c.Tool == "hey" && given["Content-Type"] == 0 {
		const html = "hey would call this text/html: give a Content-Type in headers"
		o.Require(c.RequestBody == "", "request_body", html)
		o.Require(c.RequestBodyFile == "", "request_body_file", html)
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

// locustOwnOption matches the options of Locust that longhaul sets, or that would take the test out of its hands.
var locustOwnOption = regexp.MustCompile(`^-[fHurtslhV]|^--(master|worker|expect-workers|web|csv)(-host|-port|-bind-.*|-max-wait.*|-full-history)?(=|$)|` +
	`^--(locustfile|config|host|users|spawn-rate|run-time|stop-timeout|headless|headful|autostart|autoquit|processes|reset-stats|list|help|version)(=|$)`)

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
		o.Require(len(c.Args) == 0, "args", "needs a locustfile")
		o.Require(c.Assert == "", "assert", "Locust cannot honour this: check the reply in a locustfile, or use tool: builtin")
		o.Metrics = append(o.Metrics, "retries", "first_try_availability")
		return
	}
	for _, field := range []string{"method", "query", "headers", "request_body", "request_body_file", "body", "contains", "assert", "insecure", "rate_per_user", "retries", "retry_backoff"} {
		o.Require(!o.Given[field], field, "the locustfile decides this")
	}
	for _, arg := range c.Args {
		o.Require(!locustOwnOption.MatchString(arg), "args", "%s would change how longhaul runs Locust: use the step's fields", arg)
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
