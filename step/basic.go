package step

import (
	"strings"
	"time"
)

// margin is added to the time that a step needs, to give its default timeout.
const margin = 5 * time.Minute

// Sleep is the config of `sleep`.
type Sleep struct {
	Duration Duration `json:"duration" step:"short"`
}

// Outline implements [Outliner].
func (c *Sleep) Outline(o *Outline) {
	o.Require(o.Given["duration"], "", "give a duration, or forever")
	o.Duration = c.Duration
	if c.Duration != Forever {
		o.Timeout = c.Duration.Std() + margin
	}
}

// Command is the config of `command`: a script on the worker's machine. What it
// writes to $TEST_OUTPUT_JSON becomes its metrics.
type Command struct {
	Run Shell `json:"run" step:"short"`
	// WorkingDir is shipped, and the script runs in the copy.
	WorkingDir Path              `json:"working_dir,omitempty"`
	Env        map[string]string `json:"env,omitempty"`
}

// Outline implements [Outliner].
func (c *Command) Outline(o *Outline) {
	o.Require(strings.TrimSpace(string(c.Run)) != "", "", "run is required")
	for name := range c.Env {
		o.Require(name != "" && !strings.Contains(name, "="), "env", "%q cannot name a variable", name)
	}
	o.AnyMetrics = true
	o.Timeout = day
}
