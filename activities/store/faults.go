package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/longhaul-tests/longhaul/internal/series"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/internal/wire"
	"github.com/longhaul-tests/longhaul/result"
)

// recordedFaults keeps a record, at about 300 bytes a fault, within Temporal's payload limit.
const recordedFaults = 1000

// collectFaults joins the kills with their recoveries and with the series of the
// loads, and stores the whole. A second call gives the same.
func collectFaults(ctx context.Context, in wire.FaultsInput) (wire.Faults, error) {
	all := wire.Faults{Faults: []result.Fault{}}
	s, err := store.Open(in.Env.Results)
	if err != nil {
		return all, err
	}
	keys := store.AttemptOf(in.Env.RunID, in.Env.Attempt)
	for _, stepID := range in.Steps {
		if err := readKills(ctx, s, keys, stepID, &all); err != nil {
			return all, err
		}
	}
	slices.SortStableFunc(all.Faults, func(a, b result.Fault) int { return a.At.Compare(b.At) })
	for _, stepID := range in.Loads {
		if err := addCosts(ctx, s, keys.Series(stepID), all.Faults); err != nil {
			return all, err
		}
	}
	err = store.PutJSON(ctx, s, keys.Faults(), all)
	all.Omitted = max(len(all.Faults)-recordedFaults, 0) + max(len(all.Missed)-recordedFaults, 0)
	all.Faults, all.Missed = all.Faults[max(len(all.Faults)-recordedFaults, 0):], all.Missed[max(len(all.Missed)-recordedFaults, 0):]
	return all, err
}

func readKills(ctx context.Context, s store.Store, keys store.Attempt, stepID string, into *wire.Faults) error {
	for index := 1; ; index++ {
		var outcome wire.KillOutcome
		if found, err := store.GetJSON(ctx, s, keys.Kills(stepID).Key(index), &outcome); !found {
			return err
		}
		if outcome.Fault == nil {
			into.Missed = append(into.Missed, *outcome.Missed)
			continue
		}
		var recovery wire.Recovery
		if found, err := store.GetJSON(ctx, s, keys.Recovery(stepID, index), &recovery); err != nil {
			return err
		} else if found && recovery.Code == 0 {
			outcome.Fault.RecoveredAfterS, outcome.Fault.RecoveryUntimed = &recovery.AfterS, recovery.Untimed
		}
		into.Faults = append(into.Faults, *outcome.Fault)
	}
}

// addCosts charges each second of a load to the faults that were open in it. One
// that the cluster never recovered from is open to the end.
func addCosts(ctx context.Context, s store.Store, chunks store.Chunks, faults []result.Fault) error {
	var start time.Time
	closed := 0
	for chunk := 1; ; chunk++ {
		content, err := s.Get(ctx, chunks.Key(chunk))
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		for line := range bytes.Lines(content) {
			var sample struct {
				series.Sample
				Latency json.RawMessage `json:"latency"` // It is not needed, and slow to decode.
			}
			if json.Unmarshal(line, &sample) == nil && sample.Kind == series.Begin {
				start = sample.Start
			}
			// A probe sees too few of the requests to count them.
			if sample.Kind != series.Second || sample.Probe {
				continue
			}
			from, to := start.Add(time.Duration(sample.From)*time.Millisecond), start.Add(time.Duration(sample.To)*time.Millisecond)
			for ; closed < len(faults) && recoveredBy(faults[closed], from); closed++ {
			}
			for i := closed; i < len(faults) && faults[i].At.Before(to); i++ {
				if !recoveredBy(faults[i], from) {
					add(&faults[i].FailedRequests, sample.Failures)
					add(&faults[i].FirstTryFailures, sample.FirstTryFailures)
				}
			}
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
