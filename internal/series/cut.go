package series

import "time"

// CutAt gives the CutMS for a window that should have ended at a time, or 0 if it
// went on for too short a while to matter. Samples end on whole seconds, and so does the cut.
func (t *Tally) CutAt(end time.Time) int64 {
	endMS := max(end.Sub(t.Start).Milliseconds(), 1)
	if end.IsZero() || t.HorizonMS-endMS <= time.Second.Milliseconds() {
		return 0
	}
	return (endMS + 999) / 1000 * 1000
}

// beforeTheCut gives what a sample says about the time before CutMS, if anything.
func (t *Tally) beforeTheCut(s Sample) (Sample, bool) {
	switch {
	case t.CutMS == 0 || s.To <= t.CutMS && s.From < t.CutMS:
		return s, true
	case s.Kind == End:
		t.loseSlice() // A tool's report cannot be divided.
		return Sample{Kind: End, From: t.CutMS, To: t.CutMS}, true
	case s.Kind == Second && s.TrailingFailures > 0 && s.FailingSinceMS < t.CutMS && t.Ending.Failures == 0:
		// The requests that were in flight have failed.
		t.Ending.Failures, t.Ending.SinceMS = s.TrailingFailures, s.FailingSinceMS
	}
	return s, false
}
