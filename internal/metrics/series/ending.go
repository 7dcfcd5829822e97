package series

import "math"

const (
	// chance is how unlikely the last failures must be, at the rate of those before,
	// to show a service that is down and not one that fails now and then.
	chance = 1e-4
	// A wait is unusual from unusualWait times the longest of at least usualReplies others.
	unusualWait  = 3
	usualReplies = 20
)

// Ending is how the service stood at the latest sample.
type Ending struct {
	// Failures and SinceMS are a Sample's TrailingFailures and FailingSinceMS.
	Failures int64 `json:"failures,omitempty"`
	SinceMS  int64 `json:"since_ms,omitempty"`
	// WaitingMS is the wait for a good reply that is going on, and LongestMS the longest that has ended.
	WaitingMS int64 `json:"waiting_ms,omitempty"`
	LongestMS int64 `json:"longest_ms,omitempty"`
}

func (e *Ending) add(s Sample) {
	e.Failures, e.SinceMS = s.TrailingFailures, s.FailingSinceMS
	if s.Drain {
		return
	}
	e.WaitingMS = s.WaitingMS
	if s.OutageMS > s.WaitingMS {
		e.LongestMS = max(e.LongestMS, s.OutageMS)
	}
}

// outageMS is how long the service had been down or frozen when its window ended at
// endMS, or 0 if it was as well as before.
func (e Ending) outageMS(window Counts, endMS int64) (ms int64) {
	before := float64(max(window.Failures-e.Failures, 0)) / float64(max(window.Requests-e.Failures, 1))
	if e.Failures > 0 && math.Pow(before, float64(e.Failures)) < chance {
		ms = max(endMS-e.SinceMS, 1)
	}
	if window.good() >= usualReplies && e.WaitingMS > max(ShortestOutage.Milliseconds(), unusualWait*e.LongestMS) {
		ms = max(ms, e.WaitingMS)
	}
	return ms
}
