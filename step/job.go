package step

import (
	"cmp"
	"strings"
	"time"
)

// jobStart is how long Ray lets a job wait for its runtime environment.
const jobStart = 15 * time.Minute

// Job is the config of `job`: a script that runs as a Ray job. What it writes to
// $TEST_OUTPUT_JSON becomes its metrics.
type Job struct {
	Run        Shell             `json:"run" step:"short"`
	WorkingDir Path              `json:"working_dir,omitempty"`
	RuntimeEnv map[string]any    `json:"runtime_env,omitempty"`
	Env        map[string]Header `json:"env,omitempty"`
	// Duration, if set, is when a script that is still running is stopped, and judged.
	Duration Duration `json:"duration,omitempty"`
	// StallTimeout is how long it may neither print nor change its output.
	StallTimeout Duration `json:"stall_timeout,omitempty"`
	// SmokeTest adds --smoke-test and IS_SMOKE_TEST=1. It defaults to whether the size is smoke.
	SmokeTest *bool `json:"smoke_test"`
}

// Outline implements [Outliner].
func (c *Job) Outline(o *Outline) {
	o.Require(strings.TrimSpace(string(c.Run)) != "", "", "run is required")
	for name := range c.Env {
		o.Require(name != "" && !strings.Contains(name, "="), "env", "%q cannot name a variable", name)
	}
	if dir, given := c.RuntimeEnv["working_dir"].(string); given {
		o.Require(c.WorkingDir == "" && strings.Contains(dir, "://"), "runtime_env", "its working_dir must be a URL: a folder is the step's own working_dir")
	}
	// Ray would look for the file on the head, where the working_dir is not unpacked yet.
	for _, installer := range []string{"pip", "uv"} {
		file, isFile := c.RuntimeEnv[installer].(string)
		o.Require(!isFile || strings.HasPrefix(file, "/"), "runtime_env",
			`its %s must be a list of packages: for a file in the working_dir, write ["-r ${RAY_RUNTIME_ENV_CREATE_WORKING_DIR}/%s"]`, installer, file)
	}
	_, variables := c.RuntimeEnv["env_vars"].(map[string]any)
	o.Require(variables || c.RuntimeEnv["env_vars"] == nil, "runtime_env", "env_vars must be a mapping")
	o.Require(c.StallTimeout != Forever, "stall_timeout", "cannot be forever")
	c.SmokeTest = cmp.Or(c.SmokeTest, new(o.Size == "smoke"))
	o.NeedsCluster, o.AnyMetrics, o.Duration, o.Timeout = true, true, c.Duration, day
	if c.Duration > 0 && c.Duration != Forever {
		o.Timeout = c.Duration.Std() + jobStart + margin
	}
}
