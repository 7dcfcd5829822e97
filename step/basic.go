package step

import (
	"strings"
	"time"
)

// margin is added to the time that a step needs, to give its default timeout.
const margin = 5 * time.Minute

// Sleep is the config of `sleep`, which waits.
type Sleep struct {
	// Duration is how long. `forever` waits until `longhaul finish`.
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

// Command is the config of `command`, which runs a script on the worker's machine, exactly once.
// Its default timeout is 24 hours. On a cancel it gets SIGTERM, and SIGKILL 10 s later. What it
// starts in the background runs until the run ends.
//
// The script sees `LONGHAUL_RUN_ID` and `LONGHAUL_ATTEMPT`. With a cluster it also sees
// `LONGHAUL_SERVE_URL`, and `ray job` uses that cluster. With a `local` one, so do `python` and
// `ray.init()`. With `kuberay` it also sees `LONGHAUL_KUBE_CONTEXT`, `LONGHAUL_KUBE_NAMESPACE` and
// `LONGHAUL_KUBE_NAME`.
//
// Metrics of `command`:
//   - `KEY`: Each key of the JSON object that the script writes to the file `$TEST_OUTPUT_JSON`. A
//     gate reads a nested one as `step.a.b`. NaN counts as not measured. The step fails if a key is
//     given twice, or if `success` is false or 0.
type Command struct {
	// Run is the script. It runs under `bash -eo pipefail`, or `sh -e` if there is no bash, so the
	// first command that fails also fails the step. Write `|| true` after one that may fail.
	Run Shell `json:"run" step:"short"`
	// WorkingDir is a folder to ship, and the script runs in the copy. Without it, the script runs in
	// the test file's folder, or in a scratch folder if the worker is on another machine.
	WorkingDir Path `json:"working_dir,omitempty"`
	Filter
	// Artifacts are patterns of files to keep in the store, also if the script fails. A folder stands for
	// all below it. Only files that were written while the script ran are kept, up to 200 and 32 MiB.
	Artifacts []string `json:"artifacts,omitempty"`
	// Env has more variables for the script.
	Env map[string]string `json:"env,omitempty"`
}

// Outline implements [Outliner].
func (c *Command) Outline(o *Outline) {
	o.Require(strings.TrimSpace(string(c.Run)) != "", "", "run is required")
	for name := range c.Env {
		o.Require(name != "" && !strings.Contains(name, "="), "env", "%q cannot name a variable", name)
	}
	c.outlineFilter(o, c.WorkingDir)
	outlineArtifacts(o, c.Artifacts)
	o.AnyMetrics = true
	o.Timeout = day
}
