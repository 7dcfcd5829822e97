package starter

import (
	"cmp"
	"context"

	"go.temporal.io/sdk/converter"

	"github.com/longhaul-tests/longhaul/internal/protocol/runinfo"
	"github.com/longhaul-tests/longhaul/result"
)

// Status is what Temporal knows of a run.
type Status struct {
	// Record is what result.json holds. Once the run is not Open, it has a verdict.
	Record result.Record
	Open   bool
	// Progress says where an open run stands.
	Progress string
	// Results is the location of the store, on the run's machine.
	Results string
	// TaskQueue is where the run was started.
	TaskQueue string
}

// Status fails with ErrNotFound if Temporal does not hold the run, or no longer.
func (s Starter) Status(ctx context.Context, id string) (Status, error) {
	run, err := runinfo.Describe(ctx, s.Client, id)
	if err != nil {
		return Status{}, notFound(err)
	}
	return statusOf(run), nil
}

// List gives up to limit runs: open ones first, then the latest. It leaves out
// those whose memo it cannot decode, which are another installation's.
func (s Starter) List(ctx context.Context, limit int) (runs []Status, err error) {
	// A run that was retried has an execution for each time, the latest first.
	const executionsPerRun = 3
	seen := map[string]bool{}
	err = runinfo.List(ctx, s.Client, s.converter(), limit*executionsPerRun, func(run runinfo.Run, err error) {
		if err == nil && !seen[run.Record.ID] && len(runs) < limit {
			seen[run.Record.ID], runs = true, append(runs, s.whole(ctx, run))
		}
	})
	return runs, err
}

// whole gives a listed run with all of its record, or with the summary if that cannot be had.
func (s Starter) whole(ctx context.Context, listed runinfo.Run) Status {
	if listed.Abridged {
		if status, err := s.Status(ctx, listed.Record.ID); err == nil {
			return status
		}
	}
	return statusOf(listed)
}

func statusOf(run runinfo.Run) Status {
	return Status{Record: run.Record, Open: run.Open, Progress: run.Progress, Results: run.Results, TaskQueue: run.Queue}
}

func (s Starter) converter() converter.DataConverter {
	return cmp.Or(s.DataConverter, converter.GetDefaultDataConverter())
}
