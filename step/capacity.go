package step

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Capacity is the config of `capacity`, which finds the highest rate at which a condition holds. It
// doubles the rate from `from` until a trial fails, and then narrows the gap. A trial that is within noise
// of the condition is repeated, and so are the two that bound the answer. After a trial that failed, the
// next waits until the service answers as quickly as it did at first.
//
// The step fails if the condition does not hold at `from`, or if the service has not drained after 5 minutes.
// The run exits 17 if the generator reaches its limit before the service does.
//
// Metrics of `capacity`:
//   - `max_rate`: The highest rate at which the condition held. If that is `to`, the step has a note.
//   - `trials`: How many it took. The result has each, and the report plots their latency against their rate.
type Capacity struct {
	Load
	// From is the lowest rate to try. Default: 1.
	From float64 `json:"from"`
	// To is the highest rate to try.
	To float64 `json:"to"`
	// Trial is how long each rate is tried. Default: 30s.
	Trial Duration `json:"trial"`
	// Holds is an expression over a load's metrics, such as `latency_p99_ms < 200`. The default gates of a load
	// must pass too, unless it reads their metric. Have it read a latency: a queue hides an overload from `availability`.
	Holds string `json:"holds"`
	// Precision is the gap at which the search ends, as a share of the rate. Default: 0.03.
	Precision float64 `json:"precision"`
}

// MostTrials bounds a search.
const MostTrials = 60

// At gives the load of one trial.
func (c Capacity) At(rate float64) Load {
	c.Rate, c.Duration = rate, c.Trial
	return c.Load
}

// OutlineAt gives the outline of that load. Workflows may not call it.
func (c Capacity) OutlineAt(rate float64) (outline Outline) {
	load := c.At(rate)
	load.Outline(&outline)
	return outline
}

var nameOrText = regexp.MustCompile(`"[^"]*"|'[^']*'|[\w.]+`)

// Condition gives Holds as a gate on the step with an id, and those of the step's metrics that it reads.
func (c Capacity) Condition(id string, metrics []string) (gate string, reads []string) {
	gate = nameOrText.ReplaceAllStringFunc(c.Holds, func(name string) string {
		if !slices.Contains(metrics, name) {
			return name
		}
		reads = append(reads, name)
		return id + "." + name
	})
	return gate, reads
}

// Outline implements [Outliner].
func (c *Capacity) Outline(o *Outline) {
	for _, field := range []string{"duration", "until", "rate", "users", "rate_per_user", "stages", "round", "continuous"} {
		o.Require(!o.Given[field], field, "does not apply to capacity")
	}
	within(o, "from", c.From, 0.001, 1e6)
	within(o, "precision", c.Precision, 0.001, 1)
	c.From, c.Trial, c.Precision = cmp.Or(c.From, 1), cmp.Or(c.Trial, Duration(30*time.Second)), cmp.Or(c.Precision, 0.03)
	o.Require(c.To > c.From && c.To <= 1e6, "to", "must be above from, and at most 1000000")
	o.Require(c.Trial.Std() >= time.Second && c.Trial.Std() <= time.Hour, "trial", "must be from 1s to 1h")
	c.Rate, c.Duration = c.From, c.Trial
	c.Load.Outline(o)
	condition, reads := c.Condition("this", o.Metrics)
	o.Require(len(reads) > 0, "holds", "must read one of these: %s", strings.Join(o.Metrics, ", "))
	if len(reads) > 0 {
		o.Conditions = map[string]string{"holds": condition}
	}
	o.Metrics, o.DefaultGates, o.Duration, o.Skip = []string{"max_rate", "trials"}, nil, 0, 0
	o.Timeout *= MostTrials
}
