package result

// Status is the state of a run or a step.
type Status string

// The statuses. Pending and Skipped apply to steps only: one that has not
// started yet, and one that never will.
const (
	Running    Status = "running"
	Passed     Status = "passed"
	Failed     Status = "failed"
	InfraError Status = "infra_error"
	Timeout    Status = "timeout"
	Cancelled  Status = "cancelled"
	Error      Status = "error"
	Pending    Status = "pending"
	Skipped    Status = "skipped"
)

// Exit codes, in the bands of Ray's release tooling.
const (
	ExitPassed = 0
	// ExitError is for an unknown cause, or a fault of longhaul's.
	ExitError        = 1
	ExitUsage        = 10
	ExitInvalidInput = 11

	// ExitInfra is for infrastructure errors that have no code of their own.
	ExitInfra      = 12
	ExitTemporal   = 13
	ExitTool       = 14
	ExitCluster    = 15
	ExitLost       = 16
	ExitUnmeasured = 17
	ExitStore      = 18

	ExitInfraTimeout   = 30
	ExitClusterTimeout = 32
	ExitNodesTimeout   = 33

	ExitStepFailed = 40
	ExitGateFailed = 41
	ExitTimeout    = 42
	// ExitPrepareFailed is for a job that prepares the test.
	ExitPrepareFailed = 43
	ExitCancelled     = 130
)

// StatusOf gives the status that an exit code stands for.
func StatusOf(code int) Status {
	switch {
	case code == ExitPassed:
		return Passed
	case code >= 12 && code <= 19, code >= 30 && code <= 33:
		return InfraError
	case code == ExitStepFailed, code == ExitGateFailed, code == ExitPrepareFailed:
		return Failed
	case code == ExitTimeout:
		return Timeout
	case code == ExitCancelled:
		return Cancelled
	default:
		return Error
	}
}
