package result

import "time"

// Attempt is how an earlier attempt of a run ended.
type Attempt struct {
	Attempt   int       `json:"attempt"`
	Status    Status    `json:"status"`
	ExitCode  int       `json:"exit_code"`
	Reason    string    `json:"reason"`
	StartedAt time.Time `json:"started_at,omitzero"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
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
