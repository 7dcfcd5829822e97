package series

import (
	"math"
	"time"

	"github.com/longhaul-tests/longhaul/step"
)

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

// CutAt gives the CutMS for a window that should have ended at a time, or 0 if it
// went on for too short a while to matter. Samples end on whole seconds, and so does the cut.
func (t *Aggregator) CutAt(config step.Load, end time.Time) int64 {
	endMS, slackMS := max(end.Sub(t.Start).Milliseconds(), 1), time.Second.Milliseconds()
	if Probed(config) { // A cut costs the tool's whole last slice, so a slow worker must not cause one.
		slackMS = max(5*slackMS, endMS/100)
	}
	if end.IsZero() || t.HorizonMS-endMS <= slackMS {
		return 0
	}
	return (endMS + 999) / 1000 * 1000
}

// beforeTheCut gives what a sample says about the time before CutMS, if anything.
func (t *Aggregator) beforeTheCut(config step.Load, s Sample) (Sample, bool) {
	switch {
	case t.CutMS == 0 || s.To <= t.CutMS && s.From < t.CutMS:
		return s, true
	case s.Kind == End:
		t.loseSlice() // A tool's report cannot be divided.
		return Sample{Kind: End, From: t.CutMS, To: t.CutMS}, true
	case s.Kind != Second:
		return s, false
	}
	if s.TrailingFailures > 0 && s.FailingSinceMS < t.CutMS && t.Ending.Failures == 0 {
		t.Ending.Failures, t.Ending.SinceMS = s.TrailingFailures, s.FailingSinceMS // They were in flight.
	}
	// A request that has timed out so soon was sent before the cut.
	late := s.Errors[CauseTimeout]
	return Sample{
		Kind: Second, Drain: true, Probe: s.Probe, From: t.CutMS, To: t.CutMS, Examples: s.Examples,
		Counts:           Counts{Requests: late, Failures: late, FirstTryFailures: late, Errors: map[string]int64{CauseTimeout: late}},
		TrailingFailures: t.Ending.Failures, FailingSinceMS: t.Ending.SinceMS,
	}, late > 0 && s.To <= t.CutMS+config.Drain().Milliseconds()
}
