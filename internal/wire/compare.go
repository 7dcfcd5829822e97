package wire

// NoRegression is the gate of that name.
type NoRegression struct{}

// BisectRequest is the part of a Request that is for BisectWorkflow.
type BisectRequest struct{}
