package sweep

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/analysis/report"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/runinfo"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// planOf gives the plan of a run's latest attempt, if this machine reaches the store that has it.
func (s *sweep) planOf(ctx context.Context, run runinfo.Run) (plan protocol.StoredPlan, from store.Store, ok bool) {
	if run.Results == "" || s.Host.Policy.PermitInput(step.Env{Results: run.Results}) != nil {
		return plan, nil, false
	}
	from, err := store.Open(run.Results)
	if err == nil {
		ok, err = store.GetJSON(ctx, from, store.AttemptOf(run.Record.ID, run.Record.Attempt).Plan(), &plan)
	}
	if err != nil && !slices.ContainsFunc(s.Problems, func(problem string) bool { return strings.HasPrefix(problem, run.Results+": ") }) {
		s.complain(run.Results, err)
	}
	return plan, from, ok && (plan.Execution == run.Info.GetExecution().GetRunId() || plan.Execution == run.Info.GetFirstRunId())
}

// endResults saves the verdicts that only Temporal has, after all that waited for the store.
func (s *sweep) endResults(ctx context.Context) error {
	if !s.request.DryRun {
		err := s.Host.FlushAbandoned(ctx, func(id string, _ int) bool {
			run, err := s.look(ctx, id)
			return err != nil || !s.concerns(id) || run != nil && run.Open || run == nil && (s.own || s.Host.HasWorkspaceOf(id))
		})
		if err != nil {
			s.complain("results that wait for the store", err)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(s.closed)) {
		record := s.closed[id].Record
		if _, from, ok := s.planOf(ctx, s.closed[id]); ok {
			stored, err := store.LoadRecord(ctx, from, id)
			behind := stored.Attempt < record.Attempt || stored.Attempt == record.Attempt && stored.ExitCode == nil
			if s.closed[id].Abridged && err == nil && stored.Attempt == record.Attempt {
				record = stored.Ended(*record.ExitCode, record.Reason, record.EndedAt) // The store has more than Temporal.
			}
			if errors.Is(err, fs.ErrNotExist) || err == nil && behind {
				s.save(ctx, from, s.closed[id].Results, record)
			}
		}
	}
	if s.request.Expired {
		return s.endExpired(ctx)
	}
	return nil
}

// endExpired finds the results whose workflow and machine are both gone.
func (s *sweep) endExpired(ctx context.Context) error {
	location := cmp.Or(s.request.Results, s.Host.Results, s.Host.Home.Results())
	from, err := store.Open(location)
	if err != nil {
		return err
	}
	records, err := store.Records(ctx, from)
	if err != nil {
		s.complain(location, err)
	}
	for _, record := range records {
		if record.ExitCode != nil || record.Kind != "" || !s.concerns(record.ID) {
			continue
		}
		var plan protocol.StoredPlan
		_, _ = store.GetJSON(ctx, from, store.AttemptOf(record.ID, record.Attempt).Plan(), &plan) // Without it, no expiry is known.
		if run, err := s.look(ctx, record.ID); err != nil {
			return err
		} else if run == nil && !plan.Env.Deadline.IsZero() && time.Now().After(plan.Env.Deadline) {
			plan.Env.Results = location
			s.endForgotten(ctx, plan.Env)
		}
	}
	return nil
}

// endForgotten ends the result of an attempt that Temporal does not hold.
func (s *sweep) endForgotten(ctx context.Context, env step.Env) {
	from, err := store.Open(env.Results)
	if err != nil {
		return
	}
	if record, err := store.LoadRecord(ctx, from, env.RunID); err == nil && record.ExitCode == nil && record.Attempt == env.Attempt {
		const reason = "the workflow ended before it had a verdict, and Temporal no longer holds it"
		s.save(ctx, from, env.Results, record.Ended(result.ExitError, reason, time.Now()))
	}
}

func (s *sweep) save(ctx context.Context, to store.Store, location string, record result.Record) {
	item := protocol.SweptItem{Run: record.ID, Kind: "result", Name: store.Link(location, store.RecordKey(record.ID))}
	if !slices.Contains(s.Items, item) {
		s.act(item, func() error {
			err := store.SaveRecord(ctx, to, record)
			if err == nil {
				_ = report.Save(ctx, to, record) // `longhaul report` can still make them.
			}
			return err
		})
	}
}
