package step

import (
	"cmp"
	"regexp"
	"time"
)

// Load is the config of `load`: measured traffic against a URL.
type Load struct {
	// Tool is "builtin", "hey", "wrk" or "locust".
	Tool string `json:"tool"`
	Request
	Expect
	// Body is the reply expected, compared without the white space around it.
	Body *string `json:"body,omitempty"`

	Duration Duration `json:"duration,omitempty"`
	// Until names a sibling in the same parallel.
	Until string   `json:"until,omitempty"`
	Round Duration `json:"round,omitempty"`
	Skip  Duration `json:"skip,omitempty"`
	// Continuous, the default, has a retry start the load over if it was cut short.
	// Otherwise it goes on for the time that remains.
	Continuous *bool `json:"continuous,omitempty"`

	// Connections is the size of a closed loop. With Rate, it caps the pool.
	Connections int     `json:"connections,omitempty"`
	Threads     int     `json:"threads,omitempty"`
	Rate        float64 `json:"rate,omitempty"`
	Users       int     `json:"users,omitempty"`
	RatePerUser float64 `json:"rate_per_user,omitempty"`

	Retries int `json:"retries,omitempty"`
	// RetryOn lists causes: timeout, connection, body, stream, a status or a class like 5xx.
	// Empty means all.
	RetryOn      []string `json:"retry_on,omitempty"`
	RetryBackoff Duration `json:"retry_backoff,omitempty"`

	// Locustfile replaces the request by the user's own tasks, with URL as their
	// host. WorkingDir holds it together with the files that it needs.
	Locustfile Path `json:"locustfile,omitempty"`
	WorkingDir Path `json:"working_dir,omitempty"`
	// Args are the locustfile's own options.
	Args []string `json:"args,omitempty"`

	// On is "worker", "every_node" or "pod". Spread applies to the second, and the
	// fields from there to Pod to the last.
	On string `json:"on,omitempty"`
	Spread
	Image Image `json:"image,omitempty"`
	// Workers is the number of Locust's pods beside its master.
	Workers int `json:"workers,omitempty"`
	Pod     Pod `json:"pod,omitzero"`

	StallTimeout Duration `json:"stall_timeout,omitempty"`
	// MaxUnmeasured, if zero, is 1% of the window and at least 5 s.
	MaxUnmeasured Duration `json:"max_unmeasured,omitempty"`
}

var retryCause = regexp.MustCompile(`^(timeout|connection|body|stream|[1-5](xx|\d\d))$`)

// Outline implements [Outliner].
func (c *Load) Outline(o *Outline) {
	c.outline(o, c.On)
	c.outlineReply(o)
	c.Tool, c.On = cmp.Or(c.Tool, "builtin"), cmp.Or(c.On, "worker")
	o.Require(c.On == "worker" || c.On == "pod" || c.On == "every_node", "on", "%q is not available: use worker, every_node or pod", c.On)
	c.outlineTime(o)
	c.outlineLoop(o)
	c.outlineMetrics(o)

	switch c.Tool {
	case "builtin":
		o.Metrics = append(o.Metrics, "retries", "first_try_availability", "generator_saturated_s", "generator_lag_p99_ms", "generator_unsent")
	case "hey", "wrk":
		c.outlineSliced(o)
	case "locust":
		c.outlineLocust(o)
	default:
		o.Require(false, "tool", "%q is not available: use builtin, hey, wrk or locust", c.Tool)
	}
	for _, field := range []string{"locustfile", "working_dir", "args", "workers"} {
		o.Require(c.Tool == "locust" || !o.Given[field], field, "applies to tool: locust")
	}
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
	o.Require(c.Continuous == nil || *c.Continuous || c.Tool != "hey" && c.Tool != "wrk" && c.On != "every_node",
		"continuous", "hey, wrk and a load from several nodes cannot be joined from segments")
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
	if c.Tool == "locust" && c.Rate == 0 && c.Connections == 0 {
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
