package starter

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	enumspb "go.temporal.io/api/enums/v1"

	"github.com/longhaul-tests/longhaul/internal/base/suggest"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/runinfo"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// RetryOptions adjust a retry.
type RetryOptions struct {
	// From names a step from which everything runs again.
	From string
	// Keep and Results, if set, replace the run's own.
	Keep    time.Duration
	Results string
	// Record and Request stand in for a run that Temporal no longer holds: its result.json,
	// and the content of the request.json of that attempt. A record with no verdict is taken
	// as ended, so be sure that it is not open on another server.
	Record  result.Record
	Request json.RawMessage
}

// Retry starts the next attempt of a run. The error is ErrExists if the run is open or
// has passed, and ErrNotFound if neither Temporal nor the options have it.
func (s Starter) Retry(ctx context.Context, id string, options RetryOptions) error {
	var request protocol.Request
	retry := &protocol.Retry{From: options.From}
	run, err := runinfo.Describe(ctx, s.Client, id)
	switch {
	case runinfo.IsNotFound(err) && options.Request != nil:
		run.Record, run.Resolved, err = options.Record, true, json.Unmarshal(options.Request, &request)
	case err == nil:
		request, err = s.requestOf(ctx, run)
	}
	if err != nil {
		return notFound(err)
	}
	if run.Open || run.Record.Status == result.Passed {
		return ErrExists
	}
	queue := cmp.Or(s.TaskQueue, run.Queue, protocol.DefaultTaskQueue)
	if run.Resolved {
		retry.Previous, retry.Machine = &run.Record, run.Machine
	} else if request.Retry != nil { // That retry never began, so this one takes its place.
		retry.Previous, retry.Machine = request.Retry.Previous, request.Retry.Machine
	}
	if !strings.HasPrefix(retry.Machine, queue+"@") {
		retry.Machine = ""
	}
	if err := checkFrom(run.Record, options.From); err != nil {
		return err
	}
	record := nextRecord(run.Record, retry.Previous)
	request.Retry, request.Keep, request.Results = retry, cmp.Or(step.Duration(options.Keep), request.Keep), cmp.Or(options.Results, request.Results)
	return s.execute(ctx, queue, request.Fitted(), record)
}

// requestOf reads an execution's input.
func (s Starter) requestOf(ctx context.Context, run runinfo.Run) (request protocol.Request, err error) {
	execution := run.Info.GetExecution()
	events := s.Client.GetWorkflowHistory(ctx, execution.GetWorkflowId(), execution.GetRunId(), false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	if !events.HasNext() {
		return request, errors.New("the run has no history")
	}
	first, err := events.Next()
	if err == nil {
		err = s.converter().FromPayloads(first.GetWorkflowExecutionStartedEventAttributes().GetInput(), &request)
	}
	return request, err
}

func checkFrom(record result.Record, from string) error {
	var ids []string
	for _, s := range record.Steps {
		ids = append(ids, s.ID)
	}
	switch {
	case from == "" || slices.Contains(ids, from):
		return nil
	case record.Kind != "":
		return verdict.Newf(result.ExitUsage, "a %s has no steps to start from: retry one of its runs", record.Kind)
	default:
		return verdict.Newf(result.ExitUsage, "the run has no step %s: %s", from, suggest.Hint(from, ids))
	}
}

// nextRecord is what a retry shows until a worker has chosen the steps to keep.
func nextRecord(last result.Record, previous *result.Record) result.Record {
	plan := protocol.Plan{Test: last.Test, Team: last.Team, Size: last.Size, Params: last.Params, UnderTest: last.UnderTest, TestDigest: last.TestDigest, Kind: last.Kind}
	for _, s := range last.Steps {
		plan.Steps = append(plan.Steps, protocol.Step{ID: s.ID, Kind: s.Kind, Setup: s.Setup, DeclaredTraits: s.DeclaredTraits, OpenEnded: s.OpenEnded})
	}
	if previous == nil {
		return plan.NewRecord(last.ID, 1, last.Labels, time.Now())
	}
	record := plan.NewRecord(last.ID, previous.Attempt+1, last.Labels, time.Now())
	record.Attempts = append(slices.Clone(previous.Attempts), previous.AsEarlier())
	return record
}
