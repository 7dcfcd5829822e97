package inject

import (
	"context"
	"slices"

	"github.com/longhaul-tests/longhaul/internal/fault"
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
	var stored protocol.StoredPlan
	if _, err := store.GetJSON(ctx, s, keys.Plan(), &stored); err != nil {
		return all, err
	}
	for _, stepID := range in.Loads {
		if err := addCosts(ctx, s, keys.Series(stepID), all.Faults, requestTimeout(stored.Plan, stepID)); err != nil {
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
		if f := outcome.Fault; f != nil {
			var recovery protocol.Recovery
			found, err := store.GetJSON(ctx, s, keys.Recovery(stepID, f.Index), &recovery)
			if err != nil {
				return err
			}
			if f.RevertedAt = recovery.RevertedAt; found && recovery.Code == 0 {
				f.RecoveredAfterS, f.RecoveryUntimed = &recovery.AfterS, recovery.Untimed
			}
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
