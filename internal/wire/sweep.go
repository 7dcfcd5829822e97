package wire

// SweepRequest is the input of SweepWorkflow.
type SweepRequest struct {
	DryRun bool `json:"dry_run,omitempty"`
	// Expired also takes what other installations have left past its expiry.
	Expired bool `json:"expired,omitempty"`
	// Context and Namespaces say where in Kubernetes to look, beside where closed runs were.
	Context    string   `json:"context,omitempty"`
	Namespaces []string `json:"namespaces,omitempty"`
}
