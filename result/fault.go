package result

import "time"

// Fault is a pod that the run deleted, and what that cost.
type Fault struct {
	Step string `json:"step"`
	// Index is the kill's place in the step's schedule, from 1.
	Index int `json:"index"`
	// Role is head, worker or, for a pod chosen by a selector, pod.
	Role      string    `json:"role"`
	Namespace string    `json:"namespace"`
	Pod       string    `json:"pod"`
	UID       string    `json:"uid"`
	Node      string    `json:"node,omitempty"`
	At        time.Time `json:"at"`
	// RecoveredAfterS is the time until the cluster was whole again. It is nil if
	// that was not seen.
	RecoveredAfterS *float64 `json:"recovered_after_s,omitempty"`
	// RecoveryUntimed makes that an upper bound: the worker's machine was away when the
	// cluster became whole. The step's metrics leave it out.
	RecoveryUntimed bool `json:"recovery_untimed,omitempty"`
	// FailedRequests and FirstTryFailures count from the kill to the recovery, after
	// and before retries. They are set when the run ends, if a load measured that time.
	FailedRequests   *int64 `json:"failed_requests,omitempty"`
	FirstTryFailures *int64 `json:"first_try_failures,omitempty"`
}

// MissedFault is a kill that was planned and did not happen.
type MissedFault struct {
	Step   string    `json:"step"`
	Index  int       `json:"index"`
	Role   string    `json:"role"`
	Due    time.Time `json:"due"`
	Reason string    `json:"reason"`
}
