package series

import (
	"time"

	"github.com/longhaul-tests/longhaul/step"
)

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
