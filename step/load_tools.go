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

	"github.com/longhaul-tests/longhaul/internal/load/tool"
)

// tool stands in the default for one that is unknown, so that the other fields are still checked.
func (c *Load) tool() tool.Tool {
	if t := tool.Named(c.Tool); t.Name != "" {
		return t
	}
	return tool.Named(tool.Default)
}

// isOneSlice says whether one run of hey or wrk can cover the window, so that its
// percentiles, which cannot be merged, are the window's.
func (c *Load) isOneSlice() bool {
	window := c.Duration - c.Skip
	return c.On != "every_node" && c.Until == "" && window.Std() <= 5*time.Minute && (c.Round == 0 || c.Round >= window)
}

func (c *Load) outlineTool(o *Outline) {
	t, names := c.tool(), tool.Names()
	last := len(names) - 1
	o.Require(t.Name == c.Tool, "tool", "%q is not available: use %s or %s", c.Tool, strings.Join(names[:last], ", "), names[last])
	c.refuseFeatures(o, t)
	c.refuseHeaders(o, t)
	o.Require(t.Methods == nil || slices.Contains(t.Methods, c.Method), "method", "%s cannot honour this: use tool: builtin", t.Title)
	if t.EqualThreads {
		c.Threads = cmp.Or(c.Threads, 2-c.Connections%2)
		o.Require(c.Connections%c.Threads == 0, "connections", "%s would round these down to a multiple of its %d threads", t.Title, c.Threads)
	}
	if t.Has(tool.Locustfile) {
		c.outlineLocustfile(o)
	}
	if t.Program != nil && c.On == "worker" {
		o.Tools = []string{t.Name}
	}
}

// refuseFeatures refuses each feature that the load uses and its tool lacks.
func (c *Load) refuseFeatures(o *Outline, t tool.Tool) {
	for _, f := range []struct {
		field   string
		used    bool
		feature tool.Feature
		// why replaces the usual words.
		why string
	}{
		{"rate", c.Rate != 0, tool.Rate, ""},
		{"users", c.Users != 0, tool.Users, ""},
		{"connections", c.Connections != 0, tool.Connections, ""},
		{"threads", c.Threads != 0, tool.Connections, ""},
		{"stages", len(c.Stages) > 0, tool.Shapes, ""},
		{"request_bodies", c.RequestBodies != "", tool.Shapes, ""},
		{"stream", c.Stream != "", tool.Streams, ""},
		{"slo", c.SLO != SLO{}, tool.Streams, ""},
		{"retries", c.Retries != 0, tool.Retries, ""},
		{"request_body", c.RequestBody != "", tool.RequestBody, ""},
		{"request_body_file", c.RequestBodyFile != "", tool.RequestBody, ""},
		{"body", c.Body != nil, tool.BodyText, ""},
		{"contains", c.Contains != "", tool.BodyText, ""},
		{"assert", c.Assert != "" && c.Locustfile == "", tool.Assert, ""},
		{"status", !c.Statuses.are(200, 299) && !c.Statuses.are(200, 399), tool.AnyStatus,
			t.Title + " tells no statuses apart: give 2xx or [2xx, 3xx], or use tool: builtin"},
		{"query", len(variablesOf(c.QueryLines())) > 0, tool.Secrets,
			t.Title + " would show a value from the environment in the process list: use tool: builtin"},
		{"headers", len(variablesOf(c.HeaderLines())) > 0, tool.Secrets,
			t.Title + " would show a header from the environment in the process list: use tool: builtin"},
		{"insecure", o.Given["insecure"] && !c.Insecure, tool.CheckedTLS, t.Title + " never checks certificates: use tool: builtin"},
		{"request_timeout", c.RequestTimeout.Std()%time.Second != 0, tool.FractionalTimeout, t.Title + " takes whole seconds only"},
		{"duration", c.Duration != Forever && c.Duration.Std()%time.Second != 0, tool.FractionalDuration, t.Title + " takes whole seconds only"},
		{"locustfile", o.Given["locustfile"], tool.Locustfile, "applies to tool: locust"},
		{"working_dir", o.Given["working_dir"], tool.Locustfile, "applies to tool: locust"},
		{"args", o.Given["args"], tool.Locustfile, "applies to tool: locust"},
		{"workers", o.Given["workers"], tool.Locustfile, "applies to tool: locust"},
		{"binary", c.Binary != "", tool.Binary, "applies to tool: builtin"},
		{"on", c.On == "every_node", tool.OnNodes, t.Title + " runs on the worker or on pods"},
		{"on", c.On == "pod", tool.OnPods, ""},
	} {
		advice := strings.TrimPrefix(t.Instead[f.feature]+", or use tool: builtin", ", or ")
		o.Require(!f.used || t.Has(f.feature), f.field, "%s", cmp.Or(f.why, t.Title+" cannot honour this: "+advice))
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

// refuseHeaders refuses those that the tool would not send as they are given.
func (c *Load) refuseHeaders(o *Outline, t tool.Tool) {
	if t.Has(tool.AnyHeader) {
		return
	}
	refuse := func(refused bool, format string, args ...any) {
		o.Require(!refused, "headers", "%s %s: use tool: builtin", t.Title, fmt.Sprintf(format, args...))
	}
	given := map[string]int{}
	for _, line := range c.HeaderLines() {
		name := textproto.CanonicalMIMEHeaderKey(line.Name)
		given[name]++
		refuse(given[name] == 2, "would send only one value of %s", name)
		refuse(line.Env == "" && strings.TrimSpace(line.Text) == "", "cannot send %s with no value", name)
		refuse(name == "Content-Length" || name == "Transfer-Encoding", "decides %s by itself", name)
		refuse(slices.Contains(t.OwnName, name), "would put its own name into %s", name)
		refuse(t.HeaderName != nil && !t.HeaderName.MatchString(name), "cannot send a header named %s", name)
	}
	if t.ContentType != "" && given["Content-Type"] == 0 {
		const untyped = "%s would call this %s: give a Content-Type in headers"
		o.Require(c.RequestBody == "", "request_body", untyped, t.Title, t.ContentType)
		o.Require(c.RequestBodyFile == "", "request_body_file", untyped, t.Title, t.ContentType)
	}
}

// locustOwnOption matches the options of Locust that longhaul sets, or that would take the test out of its hands.
var locustOwnOption = regexp.MustCompile(`^-[fHurtslhV]|^--(master|worker|expect-workers|web|csv)(-host|-port|-bind-.*|-max-wait.*|-full-history)?(=|$)|` +
	`^--(locustfile|config|host|users|spawn-rate|run-time|stop-timeout|headless|headful|autostart|autoquit|processes|reset-stats|list|help|version)(=|$)`)

func (c *Load) outlineLocustfile(o *Outline) {
	within(o, "workers", c.Workers, 1, 1000)
	o.Require(c.Workers <= c.Users, "workers", "cannot be more than the users")
	if c.Locustfile == "" {
		o.Require(c.WorkingDir == "", "working_dir", "needs a locustfile")
		o.Require(len(c.Args) == 0, "args", "needs a locustfile")
		return
	}
	for _, field := range []string{
		"method", "query", "headers", "request_body", "request_body_file",
		"body", "contains", "assert", "insecure", "rate_per_user", "retries", "retry_backoff",
	} {
		o.Require(!o.Given[field], field, "the locustfile decides this")
	}
	for _, arg := range c.Args {
		o.Require(!locustOwnOption.MatchString(arg), "args", "%s would change how longhaul runs Locust: use the step's fields", arg)
	}
	o.Require(path.Ext(string(c.Locustfile)) == ".py", "locustfile", "must be a Python file")
	o.Require(c.WorkingDir == "" || contains(c.WorkingDir, c.Locustfile), "locustfile", "must lie within the working_dir")
}
