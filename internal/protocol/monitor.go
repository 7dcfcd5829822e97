package protocol

import (
	"time"

	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// The activities of the monitor. They run on the run's machine.
var (
	StartMonitor = Activity[MonitorInput, None]{"longhaul.monitor.Start"}
	NoteSteps    = Activity[MonitorInput, None]{"longhaul.monitor.NoteSteps"}
	AwaitFinding = Activity[MonitorInput, Monitored]{"longhaul.monitor.AwaitFinding"}
	StopMonitor  = Activity[MonitorInput, Monitored]{"longhaul.monitor.Stop"}
)

// MonitorFields is the config of `monitor`, which watches the inside of the cluster while the steps
// run. It is on for every test with a cluster, and `monitor: false` turns it off.
type MonitorFields struct {
	// Every is the time between two samples, from 1s to 1m. Default: 5s.
	Every step.Duration `json:"every"`
	// Prometheus adds series of your own. It needs no cluster.
	Prometheus *Prometheus `json:"prometheus,omitempty"`
}

// Prometheus is a server whose answers become series of the monitor.
type Prometheus struct {
	// URL is the server's, as the worker's machine reaches it.
	URL string `json:"url"`
	// Headers go with each query.
	Headers map[string]step.Header `json:"headers,omitempty"`
	// Queries has PromQL by name. Each must give one number, and gates read it as `cluster.NAME`.
	Queries map[string]string `json:"queries"`
}

// Monitor is the monitor of a plan.
type Monitor struct {
	MonitorFields
	// Gated has the metrics whose default gate the test has replaced by its own.
	Gated []string `json:"gated,omitempty"`
	// Wanted has the series of the cluster that the test's gates read, such as memory_mb.proxy.
	Wanted []string `json:"wanted,omitempty"`
}

// The monitor's metrics that are not series. Those of its series are in package result.
//
// Metrics of `cluster`:
//   - `crashes`, `dead_nodes`, `oom_kills`: How many the [monitor](../guides/monitor.md) has found that the
//     test did not plan. A gate reads them as `cluster.crashes`, unless a step has that id.
//   - `leaks`: How many processes leak memory or open files.
//   - `healthy_at_end`: Whether every node is alive, the GCS and the controller answer, and the run's apps run.
//   - `unhealthy_s`: The time for which that was not so, apart from dead nodes and planned faults.
//   - `unmeasured_s`: The time for which the cluster could not be reached, or the monitor was not running.
//   - `memory_mb.ROLE`, `open_files.ROLE`, `cpu.ROLE`: The series of a role's largest process: its unshared
//     memory, its open files, and its percentage of a core. A series has `first`, `last`, `min`, `max`, `mean`,
//     `turns` (how often it changed direction) and `slope_per_h`. For memory and files, that slope is the fastest process's after its warm-up. A role is
//     `gcs`, `raylet`, `dashboard`, `agent`, `controller`, `proxy`, `replica` or `worker`. `raylet` is
//     measured only on a local cluster on Linux, and `gcs` not on Ray 2.39. On an attached cluster, `dashboard` is measured only if
//     its address leads straight to the head.
//   - `replicas`, `nodes`: The series of the run's running replicas, and of the live nodes.
//   - `object_store_mb`, `disk_mb`: The series of what all object stores hold, and of the fullest disk.
//   - `object_store_percent`, `spilled_mb`: The series of how full the object stores are together, and of what they have spilled so far.
//   - `worker_crashes`: The series of the workers that have died without a word so far. It is measured only if a gate reads it.
//   - `NAME`: The series of the Prometheus query of that name.
const (
	Crashes      = "crashes"
	DeadNodes    = "dead_nodes"
	OOMKills     = "oom_kills"
	Leaks        = "leaks"
	HealthyAtEnd = "healthy_at_end"
	UnhealthyS   = "unhealthy_s"
	UnmeasuredS  = "unmeasured_s"
)

// MonitorInput is the input of each of the monitor's activities.
type MonitorInput struct {
	Env     step.Env `json:"env"`
	Monitor Monitor  `json:"monitor,omitzero"`
	Course
	// Seen is the Digest of the findings that the workflow has.
	Seen string `json:"seen,omitempty"`
}

// Course is what the monitor must know of the run.
type Course struct {
	// Steps are those that have started or ended since the monitor was last told. Set-up is left out.
	Steps []StepSpan `json:"steps,omitempty"`
	// Outlook is set when the steps are over.
	Outlook Outlook `json:"outlook,omitempty"`
	// Death is how the cluster itself has ended, if it has.
	Death *result.Finding `json:"death,omitempty"`
}

// Outlook is how a run stands when its steps are over.
type Outlook string

// A run that may pass gets a patient last look, a failed one a brief look and its evidence, and any other neither.
const (
	MayPass   Outlook = "may_pass"
	HasFailed Outlook = "failed"
	Abandoned Outlook = "abandoned"
)

// StepSpan is when a step ran.
type StepSpan struct {
	ID     string      `json:"id"`
	Traits step.Traits `json:"traits,omitzero"`
	From   time.Time   `json:"from"`
	To     time.Time   `json:"to,omitzero"`
	// Rate is the requests a second of a load that has ended.
	Rate float64 `json:"rate,omitempty"`
}

// Monitored is what the monitor has seen.
type Monitored struct {
	Cluster result.Cluster `json:"cluster"`
	// Digest changes with each new finding.
	Digest string `json:"digest,omitempty"`
	// Gates are the default gates that have failed. Before the end, they are those beyond doubt.
	Gates       []result.Gate       `json:"gates,omitempty"`
	PerfMetrics []result.PerfMetric `json:"perf_metrics,omitempty"`
}
