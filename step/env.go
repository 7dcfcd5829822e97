package step

import "time"

// Env describes the run that a step belongs to.
type Env struct {
	RunID   string `json:"run_id"`
	Attempt int    `json:"attempt"`
	// Execution is Temporal's run id of the workflow that began the attempt.
	Execution string `json:"execution,omitempty"`
	// Results is the location of the store.
	Results string `json:"results" policy:"store"`
	// MachineQueue is the task queue of the machine that holds the run's
	// processes and its Workspace.
	MachineQueue string `json:"machine_queue"`
	// Patience is how long that queue may go unpolled. Zero means the default.
	Patience Duration `json:"patience,omitempty"`
	// Workspace is the run's private folder on that machine. It is removed at the end.
	Workspace string `json:"workspace"`
	// Reused says that it is an earlier attempt's, with the cluster that --keep left.
	Reused bool `json:"reused,omitempty"`
	// Dir is the folder of the test file, if that lies on the same machine.
	Dir string `json:"dir,omitempty"`
	// Deadline is when the run's processes stop by themselves. It is zero for an
	// open-ended run with no timeout.
	Deadline time.Time `json:"deadline,omitzero"`
	// Kubernetes is nil in a test that does not use it.
	Kubernetes *Kubernetes `json:"kubernetes,omitempty"`
	// ServeURL and DashboardURL are empty in a test with no cluster.
	ServeURL     string `json:"serve_url,omitempty"`
	DashboardURL string `json:"dashboard_url,omitempty"`
}
