package protocol

// SweepRequest is the input of SweepWorkflow.
type SweepRequest struct {
	DryRun bool `json:"dry_run,omitempty"`
	// Run limits the sweep to one run, and takes its cluster although --keep left it.
	Run string `json:"run,omitempty"`
	// Expired also takes what other installations have left past its expiry.
	Expired bool `json:"expired,omitempty"`
	// Context and Namespaces say where in Kubernetes to look, beside where closed runs were.
	Context    string   `json:"context,omitempty"`
	Namespaces []string `json:"namespaces,omitempty" policy:"namespace"`
	// Results is the store in which Expired looks for results that never ended.
	Results string `json:"results,omitempty" policy:"store"`
}

// Sweep runs on any worker, and then on each machine that this one names.
var Sweep = Activity[SweepRequest, Swept]{"longhaul.Sweep"}

// Swept is what a sweep did, or with DryRun would do.
type Swept struct {
	Items    []SweptItem `json:"items"`
	Problems []string    `json:"problems"`
	// Machines are the queues of other machines on which closed runs may have left something.
	Machines []string `json:"machines,omitempty"`
	// Unreached are those of them that no worker polls.
	Unreached []string `json:"unreached,omitempty"`
}

// SweptItem is one thing of a run's.
type SweptItem struct {
	Run string `json:"run"`
	// Kind is workspace, kubernetes or result.
	Kind string `json:"kind"`
	Name string `json:"name"`
}
