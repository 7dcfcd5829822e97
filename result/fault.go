package result

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Fault is something that the run broke or upgraded on purpose, and what that cost.
type Fault struct {
	Step string `json:"step"`
	// Index is its place in the step's schedule, from 1.
	Index int `json:"index"`
	// Kind is kill, freeze, drain, partition, upgrade or the name of a team's own fault. The first
	// release, which only killed pods, left it and Target empty.
	Kind string `json:"kind,omitempty"`
	// Role is the target's word in a chaos step, and config or image for an upgrade. For a pod
	// it is head, worker or, if a selector chose it, pod.
	Role string `json:"role"`
	// Target names what was hit.
	Target string `json:"target,omitempty"`
	// RevertedAt is when a fault that lasts was undone.
	RevertedAt time.Time `json:"reverted_at,omitzero"`
	// Namespace and Pod are set by kill_pods. The UID of a process is its pid with its start time.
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
	// FailedRequests and FirstTryFailures count from the fault to the recovery or, if requests still
	// failed then, to the end of that outage. They are after and before retries, and are set when the run ends, if a load measured that time.
	FailedRequests   *int64 `json:"failed_requests,omitempty"`
	FirstTryFailures *int64 `json:"first_try_failures,omitempty"`
}

// Noun is what people call it.
func (f Fault) Noun() string {
	switch {
	case f.Pod != "":
		return "kill"
	case f.Kind == "upgrade":
		return f.Kind
	default:
		return "fault"
	}
}

// What says what was hit, and how unless the Noun does.
func (f Fault) What() string {
	switch f.Noun() {
	case "kill":
		return "the " + f.Role + " " + f.Pod
	case "upgrade":
		return "to " + f.Target
	}
	if f.Role == "replica" || f.Role == "worker" {
		return "a " + f.Kind + " of the " + f.Role + " " + f.Target
	}
	return "a " + f.Kind + " of " + f.Target
}

// RepeatFaults gives the fields with which a chaos step repeats the likeliest causes of a failure: the
// fault that the cluster did not recover from, or else the costliest, and the one before it. It is
// empty unless the product has failed after such faults.
func (r Record) RepeatFaults() string {
	var worst *Fault
	weight := func(f *Fault) int64 {
		if f.RecoveredAfterS == nil {
			return math.MaxInt64
		}
		return *cmp.Or(f.FailedRequests, new(int64))
	}
	var only, previous []string
	for i := range r.Faults {
		f := &r.Faults[i]
		if f.Noun() != "fault" {
			continue
		}
		if i == 0 || r.Faults[i-1].Step != f.Step {
			previous = nil
		}
		if worst == nil || weight(f) > weight(worst) || weight(worst) == 0 {
			worst, only = f, slices.Concat(previous, []string{strconv.Itoa(f.Index)})
		}
		previous = []string{strconv.Itoa(f.Index)}
	}
	for _, s := range r.Steps {
		if seed, ok := s.Metrics["seed"].(float64); ok && worst != nil && s.ID == worst.Step && (r.Status == Failed || r.Status == Timeout) {
			return fmt.Sprintf("seed: %.0f, only: [%s]", seed, strings.Join(only, ", "))
		}
	}
	return ""
}

// MissedFault is one that was planned and did not happen.
type MissedFault struct {
	Step   string    `json:"step"`
	Index  int       `json:"index"`
	Kind   string    `json:"kind,omitempty"`
	Role   string    `json:"role"`
	Due    time.Time `json:"due"`
	Reason string    `json:"reason"`
}
