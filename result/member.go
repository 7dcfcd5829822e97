package result

import "time"

// Kind says what a record is of, other than a test.
type Kind string

// A suite and a bisect are made of runs of tests.
const (
	KindSuite  Kind = "suite"
	KindBisect Kind = "bisect"
)

// Member is a run that belongs to a suite or a bisect. Its own record has the same ID.
type Member struct {
	ID string `json:"id"`
	// Name tells it from the others.
	Name    string `json:"name,omitempty"`
	Test    string `json:"test"`
	Team    string `json:"team,omitempty"`
	Size    string `json:"size,omitempty"`
	Attempt int    `json:"attempt,omitempty"`
	// Unstable marks a run that reports and does not block.
	Unstable bool `json:"unstable,omitempty"`

	Status   Status `json:"status"`
	ExitCode *int   `json:"exit_code"`
	Reason   string `json:"reason,omitempty"`
	Flaky    bool   `json:"flaky,omitempty"`
	// NoWorkerS is that of its record.
	NoWorkerS float64   `json:"no_worker_s,omitempty"`
	StartedAt time.Time `json:"started_at,omitzero"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
}
