package protocol

import (
	"slices"
	"time"

	"github.com/longhaul-tests/longhaul/result"
)

// reportedFaults bounds the faults that travel in each report.
const reportedFaults = 20

// Schedule is the kills of a step so far. Kill n, from 1, is due at Start + (n-1) × every.
type Schedule struct {
	Start time.Time `json:"start"`
	Ticks int       `json:"ticks"`
	Kills int       `json:"kills"`
	Heads int       `json:"heads"`
	// Excused counts the misses that were the infrastructure's, and ExcusedHeads
	// those of them that were to hit the head.
	Excused      int `json:"excused"`
	ExcusedHeads int `json:"excused_heads"`

	// Open are the kills that the cluster has not yet recovered from.
	Open       []int                `json:"open"`
	Recoveries []float64            `json:"recoveries"`
	Faults     []result.Fault       `json:"faults"`
	Missed     []result.MissedFault `json:"missed"`

	// Earlier are the segments of earlier attempts, which the figures above include.
	Earlier []result.Segment `json:"earlier,omitempty"`
}

// Count adds the outcome of the next tick.
func (s *Schedule) Count(outcome KillOutcome) {
	heads := 0
	if s.Ticks++; outcome.Fault != nil && outcome.Fault.Role == RoleHead || outcome.Missed != nil && outcome.Missed.Role == RoleHead {
		heads = 1
	}
	if outcome.Fault != nil {
		s.Kills, s.Heads, s.Open = s.Kills+1, s.Heads+heads, append(s.Open, outcome.Fault.Index)
		s.Faults = appendLatest(s.Faults, *outcome.Fault)
		return
	}
	if s.Missed = appendLatest(s.Missed, *outcome.Missed); outcome.Infra {
		s.Excused, s.ExcusedHeads = s.Excused+1, s.ExcusedHeads+heads
	}
}

// Segments adds to Earlier the one that has the ticks since.
func (s *Schedule) Segments(attempt int, start, end time.Time) []result.Segment {
	own := map[string]float64{"planned": float64(s.Ticks), "kills": float64(s.Kills)}
	for _, earlier := range s.Earlier {
		own["planned"] -= earlier.Metrics["planned"]
		own["kills"] -= earlier.Metrics["kills"]
	}
	return append(slices.Clone(s.Earlier), result.Segment{Attempt: attempt, StartedAt: start.UTC(), EndedAt: end.UTC(), Metrics: own})
}

func appendLatest[T any](list []T, item T) []T {
	return append(list[max(len(list)+1-reportedFaults, 0):], item)
}
