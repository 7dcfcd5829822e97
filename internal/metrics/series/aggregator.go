package series

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/longhaul-tests/longhaul/internal/load/tool"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// keptRounds bounds the rounds that travel through workflow histories.
const keptRounds = 25

// Aggregator folds samples into the figures of a load. It survives a trip through
// JSON, so folding can stop and go on anywhere. The zero value is ready.
type Aggregator struct {
	Start time.Time `json:"start"`
	// HorizonMS is how far the window has come.
	HorizonMS int64 `json:"horizon_ms"`
	Ended     bool  `json:"ended,omitempty"`
	Window    Stats `json:"window"`
	// LongestWaitMS is like the window's outage, but counts the skipped start too.
	LongestWaitMS int64 `json:"longest_wait_ms"`
	// ReachedMS is how far the samples have come, with the drain.
	ReachedMS int64 `json:"reached_ms,omitempty"`
	// CutMS, if set, ends the window there, although the generator went on.
	CutMS  int64  `json:"cut_ms,omitempty"`
	Ending Ending `json:"ending,omitzero"`
	// OutageAtEndMS is known once the load has ended.
	OutageAtEndMS int64 `json:"outage_at_end_ms,omitempty"`
	// Examples has the latest error of each cause.
	Examples map[string]string `json:"examples,omitempty"`
	// Fatal is the first that a sample gave.
	Fatal string `json:"fatal,omitempty"`

	// Round is the open round, and RoundIndex its number from 0.
	Round      Stats `json:"round"`
	RoundIndex int64 `json:"round_index"`
	// Rounds holds the first round that ended, and the latest ones.
	Rounds []result.Round `json:"rounds,omitempty"`
	// Last is the last round, which began as the one with LastIndex.
	Last      Stats `json:"last,omitzero"`
	LastIndex int   `json:"last_index,omitempty"`
	// Stages has those that have begun.
	Stages []Stats `json:"stages,omitempty"`
	// Parts are kept until there are two rounds to compare.
	Parts Parts `json:"parts,omitzero"`
}

// Add folds in the next sample, and returns the rounds that it ended.
func (t *Aggregator) Add(config step.Load, s Sample) (ended []result.Round) {
	t.Fatal = cmp.Or(t.Fatal, s.Fatal)
	s, counts := t.beforeTheCut(config, s)
	if !counts {
		return nil
	}
	skip, length := config.Skip.Std().Milliseconds(), config.Round.Std().Milliseconds()
	roundStart := func() int64 { return skip + t.RoundIndex*length }
	endRound := func() {
		if t.Round.MeasuredMS > 0 {
			ended = append(ended, t.endRound(roundStart(), length))
		}
		t.Round = Stats{}
		t.RoundIndex++
	}
	if !s.Drain {
		t.HorizonMS = max(t.HorizonMS, s.To)
		t.LongestWaitMS = max(t.LongestWaitMS, s.OutageMS)
	}
	t.ReachedMS = max(t.ReachedMS, s.To)
	t.addExamples(s.Examples, s.Kind != Slice) // The probe says more than a tool's report.

	switch {
	case s.Kind == Begin:
		t.Start = s.Start
		t.loseSlice()
	case s.Kind == End:
		t.Ended, t.OutageAtEndMS = true, t.Ending.outageMS(t.counted(), s.To)
		if length > 0 {
			endRound()
		}
	case s.From >= skip && t.HorizonMS > skip:
		t.Window.add(s, skip)
		t.addToStage(config, s)
		if s.Kind == Second {
			t.Ending.add(s)
		}
		if length == 0 {
			break
		}
		if t.LastIndex <= 1 {
			t.Parts.add(s)
		}
		// Beside a tool it is the slices that end rounds, since they report late.
		for !s.Probe && !s.Drain && s.From >= roundStart()+length && s.Kind != Slice {
			endRound()
		}
		t.Round.add(s, roundStart())
		for !s.Probe && !s.Drain && !s.Final && s.To >= roundStart()+length {
			endRound()
		}
	}
	return ended
}

// counted gives the requests that the samples of seconds have: beside a tool, as many as the probe's.
func (t *Aggregator) counted() Counts {
	if t.Window.Slices == 0 {
		return t.Window.Counts
	}
	return Counts{Requests: t.Window.ProbeRequests, Failures: t.Window.ProbeFailures}
}

func (t *Aggregator) loseSlice() {
	t.Window.loseSlice()
	t.Round.loseSlice()
	t.Parts.Open.loseSlice()
}

// endRound gives rates over the time that was measured: a gap that is within
// max_unmeasured must not look like decay.
func (t *Aggregator) endRound(startMS, length int64) result.Round {
	round := result.Round{
		Index:     1,
		StartedAt: t.Start.Add(time.Duration(startMS) * time.Millisecond).UTC(),
		Metrics:   t.Round.metrics(t.Round.MeasuredMS),
	}
	if len(t.Rounds) > 0 {
		round.Index = t.Rounds[len(t.Rounds)-1].Index + 1
	}
	t.Rounds = append(t.Rounds, round)
	if len(t.Rounds) > keptRounds {
		t.Rounds = slices.Delete(t.Rounds, 1, 2)
	}
	// A stub of a round is too noisy to stand alone, so it extends the one before.
	if t.Round.MeasuredMS >= length/2 || t.LastIndex == 0 {
		t.Last, t.LastIndex = Stats{}, round.Index
	}
	t.Last = t.Last.joined(t.Round)
	if t.LastIndex > 1 {
		t.Parts = Parts{}
	}
	return round
}

// WindowMS is the length of the window so far.
func (t *Aggregator) WindowMS(config step.Load) int64 {
	return max(t.HorizonMS-config.Skip.Std().Milliseconds(), 0)
}

// UnmeasuredMS is the time in the window with no generator running.
func (t *Aggregator) UnmeasuredMS(config step.Load) int64 {
	return max(t.WindowMS(config)-t.Window.MeasuredMS, 0)
}

// Metrics gives the load metrics so far.
func (t *Aggregator) Metrics(config step.Load) map[string]float64 {
	m := t.Window.metrics(t.WindowMS(config))
	m["unmeasured_s"] = seconds(t.UnmeasuredMS(config))
	if Probed(config) {
		m["probe_requests"] = float64(t.Window.ProbeRequests)
	} else if requests := float64(t.Window.Requests); requests > 0 && config.Locustfile == "" {
		m["retries"] = float64(t.Window.Retries)
		m["first_try_availability"] = (requests - float64(t.Window.FirstTryFailures)) / requests
	}
	if tool.Named(config.Tool).Gauged && t.Window.Requests > 0 {
		t.Window.addSaturationMetrics(m)
	}
	if len(t.Rounds) > 0 {
		m["rounds"] = float64(t.Rounds[len(t.Rounds)-1].Index)
		t.addDecayMetrics(m, Probed(config))
	}
	if t.Ended && t.WindowMS(config) > 0 {
		m["outage_at_end_s"] = seconds(t.OutageAtEndMS)
	}
	return m
}

// mostExamples bounds what travels through workflow histories.
const mostExamples = 20

// addExamples takes the later ones if `replace` is set.
func (t *Aggregator) addExamples(examples map[string]string, replace bool) {
	for _, cause := range slices.Sorted(maps.Keys(examples)) {
		if t.Examples == nil {
			t.Examples = map[string]string{}
		}
		if _, known := t.Examples[cause]; known && replace || !known && len(t.Examples) < mostExamples {
			t.Examples[cause] = examples[cause]
		}
	}
}
