package result

import (
	"cmp"
	"slices"
	"time"
)

// Cluster is what the monitor saw. While the run is open, it is what has been seen so far.
type Cluster struct {
	// Attempt is earlier than the record's if a retry had no step to run.
	Attempt int `json:"attempt"`
	// Metrics are what gates read as `cluster`.
	Metrics map[string]any `json:"metrics"`
	// Findings are the deaths in their order, the leaks, what was sick at the end, and then the minor ones.
	Findings []Finding `json:"findings"`
	// Note says what the monitor could not tell.
	Note string `json:"note,omitempty"`
	// PerfMetricNames says which of the record's perf metrics are the monitor's.
	PerfMetricNames []string `json:"perf_metric_names,omitempty"`
}

// ClusterID is the name by which gates read the monitor's metrics, unless a step or a mapping among the params has it.
const ClusterID = "cluster"

// GateSources gives the steps, and after them the monitor as one.
func (r Record) GateSources() []Step {
	if _, isParam := r.Params[ClusterID].(map[string]any); isParam {
		return r.Steps
	}
	return append(slices.Clone(r.Steps), Step{ID: ClusterID, Status: Passed, Metrics: cmp.Or(r.Cluster, new(Cluster)).Metrics})
}

// Serious gives the findings that are not minor. The receiver may be nil.
func (c *Cluster) Serious() []Finding {
	if c == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(c.Findings), func(f Finding) bool { return f.Minor })
}

// Finding is something wrong inside the cluster.
type Finding struct {
	Kind FindingKind `json:"kind"`
	// Role is empty for a node, an app or the machine.
	Role Role `json:"role,omitempty"`
	// Name is that of the deployment, actor, app or exception.
	Name string `json:"name,omitempty"`
	Node string `json:"node,omitempty"`
	// At is when it first happened, and Count how often.
	At    time.Time `json:"at"`
	Count int       `json:"count"`
	// Reason is a sentence that names the process or node.
	Reason string `json:"reason"`
	// Minor says that no default gate counts it, as with an exception or slow growth.
	Minor bool `json:"minor,omitempty"`
	// Infra says that the evidence points to the machine, and not to Ray.
	Infra bool `json:"infra,omitempty"`
	// Traceback is one of an exception's.
	Traceback string `json:"traceback,omitempty"`
	// Growth is set for a leak.
	Growth *Growth `json:"growth,omitempty"`
}

// FindingKind says what happened.
type FindingKind string

// The kinds of finding.
const (
	Crash          FindingKind = "crash"
	DeadNode       FindingKind = "dead_node"
	OOMKill        FindingKind = "oom_kill"
	Unhealthy      FindingKind = "unhealthy"
	Leak           FindingKind = "leak"
	Exception      FindingKind = "exception"
	OverloadedHost FindingKind = "overloaded_host"
)

// Role is what a process does in Ray.
type Role string

// The roles. A worker runs a task or an actor that is not Serve's.
const (
	GCS        Role = "gcs"
	Raylet     Role = "raylet"
	Dashboard  Role = "dashboard"
	Agent      Role = "agent"
	Controller Role = "controller"
	Proxy      Role = "proxy"
	Replica    Role = "replica"
	Worker     Role = "worker"
)

// Roles lists them all.
var Roles = []Role{GCS, Raylet, Dashboard, Agent, Controller, Proxy, Replica, Worker}

// Growth is how fast one process leaked.
type Growth struct {
	// Of is memory_mb or open_files, the unit of the figures.
	Of string `json:"of"`
	// Process tells it from others of its name, and is the key of its trace in the store.
	Process string  `json:"process"`
	From    float64 `json:"from"`
	To      float64 `json:"to"`
	PerHour float64 `json:"per_h"`
	// PerThousandRequests is zero if no load counted requests meanwhile.
	PerThousandRequests float64 `json:"per_1000_requests,omitempty"`
	// FullInS is the time until its node's or pod's memory is full, or zero if that is not known.
	FullInS float64 `json:"full_in_s,omitempty"`
}

// What the monitor measures of each process. In a series' name, a role follows.
const (
	MemoryMB  = "memory_mb"
	OpenFiles = "open_files"
	CPU       = "cpu"
)

// The monitor's series of the whole cluster. Any other is a PromQL query.
const (
	Replicas      = "replicas"
	Nodes         = "nodes"
	ObjectStoreMB = "object_store_mb"
	DiskMB        = "disk_mb"

	ObjectStorePercent = "object_store_percent"
	SpilledMB          = "spilled_mb"
	WorkerCrashes      = "worker_crashes"
)
