package result

import (
	"slices"
	"time"
)

// Attempt is how an earlier attempt of a run ended.
type Attempt struct {
	Attempt   int       `json:"attempt"`
	Status    Status    `json:"status"`
	ExitCode  int       `json:"exit_code"`
	Reason    string    `json:"reason"`
	StartedAt time.Time `json:"started_at,omitzero"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	// FailedGate says that the product failed a gate, although the verdict was another.
	FailedGate bool `json:"failed_gate,omitempty"`
}

// Segment is the part of a step with `continuous: false` that one attempt measured.
type Segment struct {
	Attempt   int                `json:"attempt"`
	StartedAt time.Time          `json:"started_at"`
	EndedAt   time.Time          `json:"ended_at,omitzero"`
	Metrics   map[string]float64 `json:"metrics"`
}

// Kept is a cluster that outlives its run.
type Kept struct {
	Until time.Time `json:"until"`
	// Host is the machine on which the addresses and commands in Reach work.
	Host  string   `json:"host"`
	Reach []string `json:"reach"`
}

// AsEarlier gives the entry that a record has among the Attempts of the next.
func (r Record) AsEarlier() Attempt {
	if r.ExitCode == nil {
		r = r.Ended(ExitError, "it ended before it had a verdict", time.Time{})
	}
	return Attempt{
		Attempt: r.Attempt, Status: r.Status, ExitCode: *r.ExitCode, Reason: r.Reason, StartedAt: r.StartedAt, EndedAt: r.EndedAt,
		FailedGate: r.Status != Failed && slices.ContainsFunc(r.Gates, func(g Gate) bool { return !g.Passed && !g.Inconclusive }),
	}
}

// Ended gives the next revision of a record, with a verdict and no step that is still open.
func (r Record) Ended(code int, reason string, at time.Time) Record {
	r.Status, r.ExitCode, r.Reason, r.EndedAt = StatusOf(code), &code, reason, at.UTC()
	if code == ExitPassed && reason == "" && r.Comparison != nil && len(r.Comparison.BaselineRuns) == 0 {
		r.Reason = NotCompared
	}
	r.Flaky = code == ExitPassed && slices.ContainsFunc(r.Attempts, func(a Attempt) bool { return a.Status == Failed || a.Status == Timeout || a.FailedGate })
	r.Revision++
	closed := func(status *Status) {
		switch *status {
		case Running:
			*status = Cancelled
		case Pending:
			*status = Skipped
		}
	}
	r.Steps, r.Runs = slices.Clone(r.Steps), slices.Clone(r.Runs)
	for i := range r.Steps {
		closed(&r.Steps[i].Status)
	}
	for i := range r.Runs {
		closed(&r.Runs[i].Status)
	}
	return r
}
