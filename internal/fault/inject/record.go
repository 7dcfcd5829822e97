package inject

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/longhaul-tests/longhaul/internal/fault"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
)

// Collect joins the faults with their recoveries and with the series of the
// loads, and stores the whole. A second call gives the same.
func Collect(ctx context.Context, s store.Store, in protocol.FaultsInput) (protocol.Faults, error) {
	all := protocol.Faults{Faults: []result.Fault{}}
	keys := store.AttemptOf(in.Env.RunID, in.Env.Attempt)
	for _, stepID := range in.Steps {
		err := readOutcomes(ctx, s, keys, stepID, in.Skipped[stepID], func(outcome protocol.SlotOutcome) {
			if outcome.Fault != nil {
				all.Faults = append(all.Faults, *outcome.Fault)
			} else {
				all.Missed = append(all.Missed, *outcome.Missed)
			}
		})
		if err != nil {
			return all, err
		}
	}
	slices.SortStableFunc(all.Faults, func(a, b result.Fault) int { return a.At.Compare(b.At) })
	for _, stepID := range in.Loads {
		if err := addCosts(ctx, s, keys.Series(stepID), all.Faults); err != nil {
			return all, err
		}
	}
	return all.Latest(), store.PutJSON(ctx, s, keys.Faults(), all)
}

// readOutcomes visits an attempt's slots, which follow those that it skipped.
func readOutcomes(ctx context.Context, s store.Store, keys store.Attempt, stepID string, skipped int,
	visit func(protocol.SlotOutcome),
) error {
	for index := skipped + 1; ; index++ {
		var outcome protocol.SlotOutcome
		if found, err := store.GetJSON(ctx, s, keys.Kills(stepID).Key(index), &outcome); !found {
			return err
		}
		var recovery protocol.Recovery
		if found, err := store.GetJSON(ctx, s, keys.Recovery(stepID, index), &recovery); err != nil {
			return err
		} else if found && recovery.Code == 0 && outcome.Fault != nil {
			outcome.Fault.RecoveredAfterS, outcome.Fault.RecoveryUntimed = &recovery.AfterS, recovery.Untimed
		}
		visit(outcome)
	}
}

// Resume gives a schedule as the attempts up to `before` have left it. Noun is that of [fault.Schedule].
func Resume(ctx context.Context, s store.Store, runID string, before result.Step, noun string) (protocol.Schedule, error) {
	schedule, keys := fault.Schedule{Noun: noun}, store.AttemptOf(runID, before.Attempt)
	if _, err := store.GetJSON(ctx, s, keys.Carried(before.ID), &schedule.Schedule); err != nil {
		return schedule.Schedule, err
	}
	skipped := schedule.Slots
	err := readOutcomes(ctx, s, keys, before.ID, skipped, func(outcome protocol.SlotOutcome) {
		schedule.Count(outcome)
		if f := outcome.Fault; f != nil && f.RecoveredAfterS != nil && !f.RecoveryUntimed {
			schedule.Recoveries = append(schedule.Recoveries, *f.RecoveredAfterS)
		}
	})
	schedule.Open = nil
	if schedule.Slots > skipped {
		schedule.Earlier = schedule.Segments(before.Attempt, before.StartedAt, before.EndedAt)
	}
	return schedule.Schedule, err
}

// addCosts charges each second of a load to the faults that were open in it. One
// that the cluster never recovered from is open to the end.
func addCosts(ctx context.Context, s store.Store, chunks store.Chunks, faults []result.Fault) error {
	type counts struct {
		series.Sample
		Latency json.RawMessage `json:"latency"` // It is not needed, and slow to decode.
	}
	var start time.Time
	closed := 0
	charge := func(sample counts) {
		if sample.Kind == series.Begin {
			start = sample.Start
		}
		// A probe sees too few of the requests to count them.
		if sample.Kind != series.Second || sample.Probe {
			return
		}
		from, to := start.Add(time.Duration(sample.From)*time.Millisecond), start.Add(time.Duration(sample.To)*time.Millisecond)
		for closed < len(faults) && recoveredBy(faults[closed], from) {
			closed++
		}
		for i := closed; i < len(faults) && faults[i].At.Before(to); i++ {
			if !recoveredBy(faults[i], from) {
				add(&faults[i].FailedRequests, sample.Failures)
				add(&faults[i].FirstTryFailures, sample.FirstTryFailures)
			}
		}
	}
	for chunk := 1; ; chunk++ {
		if err := store.EachLine(ctx, s, chunks.Key(chunk), charge); errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func recoveredBy(f result.Fault, at time.Time) bool {
	return f.RecoveredAfterS != nil && at.Sub(f.At).Seconds() >= *f.RecoveredAfterS
}

func add(sum **int64, n int64) {
	if *sum == nil {
		*sum = new(int64)
	}
	**sum += n
}
