package wire

// SuiteRequest is the part of a Request that is for SuiteWorkflow.
type SuiteRequest struct{}
