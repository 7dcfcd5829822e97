package step

import (
	"cmp"
	"strings"
	"time"
)

// jobStart is how long Ray lets a job wait for its runtime environment.
const jobStart = 15 * time.Minute

// Job is the config of `job`, which runs a script as a Ray job on the head, exactly once. The step
// fails if the script exits with another code than 0, or if Ray loses the job. Without `duration`,
// its default timeout is 24 hours.
//
// The cluster needs Python 3.9 or later on its `PATH`. The dashboard may be unreachable for 15
// minutes with nothing lost.
//
// Metrics of `job`:
//   - `KEY`: Each key that the script writes to `$TEST_OUTPUT_JSON`, as for a `command`. The file
//     is collected whenever it changes.
//   - `last_update_diff`: If the output has a Unix time as `last_update`, the seconds since then.
type Job struct {
	// Run is the shell command. It runs under `bash -eo pipefail`, or `sh -e` if there is no bash.
	Run Shell `json:"run" step:"short"`
	// WorkingDir is a folder to ship, in which the script runs.
	WorkingDir Path `json:"working_dir,omitempty"`
	Filter
	// Artifacts are as for a `command`, and are taken from the head.
	Artifacts []string `json:"artifacts,omitempty"`
	// RuntimeEnv is the job's runtime environment. Its `pip` or `uv` may name a requirements file, in the
	// `working_dir` or else beside the test file. A Ray that the script starts for itself does not get it.
	RuntimeEnv map[string]any `json:"runtime_env,omitempty"`
	// Env has more variables for the script. One that is taken from the worker shows in Ray's own
	// record of the job. A value with `${NAME}` is refused, because Ray would erase that.
	Env map[string]Header `json:"env,omitempty"`
	// Duration is when a script that is still running gets SIGTERM. `forever` waits for `longhaul
	// finish`. The script must then end within 30 s, with the code 0, 15 or 143, and leave a whole
	// output file. A wrapper script must `exec` its program, or that code is lost.
	Duration Duration `json:"duration,omitempty"`
	// Kill ends the script with SIGKILL instead, and so does not judge its exit code.
	Kill bool `json:"kill,omitempty"`
	// Prepare marks a job that sets the test up. If it fails, the run exits 43.
	Prepare bool `json:"prepare,omitempty"`
	// StallTimeout fails a script that neither prints nor changes its output for this long. Without
	// it, a script that had to be stopped still fails if it had ceased to update its output. It may
	// pause for a quarter of its running time (2 s to 10 minutes), or three times its longest earlier
	// pause.
	StallTimeout Duration `json:"stall_timeout,omitempty"`
	// SmokeTest adds `--smoke-test` to the end of `run` and sets `IS_SMOKE_TEST=1`, as Ray's release
	// tooling does. Default: true at the size `smoke`.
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
		if file, isFile := c.RuntimeEnv[installer].(string); isFile && !strings.HasPrefix(file, "/") {
			c.RuntimeEnv[installer] = requirements(o, file, c.WorkingDir)
		}
		if packages, isList := c.RuntimeEnv[installer].([]any); isList && len(packages) == 0 {
			delete(c.RuntimeEnv, installer)
		}
	}
	c.outlineFilter(o, c.WorkingDir)
	outlineArtifacts(o, c.Artifacts)
	o.Require(!c.Kill || c.Duration != 0, "kill", "needs a duration")
	o.Setup = c.Prepare
	_, variables := c.RuntimeEnv["env_vars"].(map[string]any)
	o.Require(variables || c.RuntimeEnv["env_vars"] == nil, "runtime_env", "env_vars must be a mapping")
	o.Require(c.StallTimeout != Forever, "stall_timeout", "cannot be forever")
	c.SmokeTest = cmp.Or(c.SmokeTest, new(o.Size == "smoke"))
	o.NeedsCluster, o.AnyMetrics, o.Duration, o.Timeout = true, true, c.Duration, day
	if c.Duration > 0 && c.Duration != Forever {
		o.Timeout = c.Duration.Std() + jobStart + margin
	}
}
