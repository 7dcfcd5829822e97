// Package starter starts runs on a Temporal server, and follows and steers them.
// All that it reads is in the workflow's memo, so it needs no worker and no store.
package starter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"

	"github.com/longhaul-tests/longhaul/internal/base/markdown"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/runinfo"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/spec/bundle"
	"github.com/longhaul-tests/longhaul/result"
)

var (
	// ErrExists says that Temporal holds a run with that id, open or closed.
	ErrExists = errors.New("a run with that id exists")
	// ErrNotFound says that Temporal holds no run with that id.
	ErrNotFound = errors.New("there is no run with that id")
)

// Starter works on the runs in one Temporal namespace.
type Starter struct {
	Client client.Client
	// TaskQueue is where Start puts a run. It defaults to "longhaul".
	TaskQueue string
	// DataConverter must be the client's, if that has one of its own.
	DataConverter converter.DataConverter
	// Store takes a test's files if they are more than 1 MiB as a zip. It must be the store of the
	// run's worker, and worker.OpenStore gives one.
	Store Store
}

// Store is the part of a results store that takes large files.
type Store interface {
	// Create fails with fs.ErrExist if the key has an object.
	Create(ctx context.Context, key string, content []byte) error
	// List gives the names directly under a prefix.
	List(ctx context.Context, prefix string) ([]string, error)
}

// upload sends the files that are too large for Temporal, unless the store has them.
func (s Starter) upload(ctx context.Context, test *Prepared) error {
	for _, blob := range test.request.Blobs() {
		if s.Store == nil {
			return verdict.New(result.ExitUsage, "the test's files are too large to travel through Temporal: set Starter.Store")
		}
		if err := bundle.Upload(ctx, s.Store, blob); err != nil {
			return verdict.Newf(result.ExitStore, "the test's files are too large to travel through Temporal, and this machine cannot put them in the store: %v", err)
		}
	}
	return nil
}

// Start starts a run under an id, unless the error is ErrExists.
func (s Starter) Start(ctx context.Context, id string, test *Prepared) error {
	if id == "" || len(id) > 200 || !utf8.ValidString(id) || slices.ContainsFunc([]rune(id), unicode.IsControl) {
		return verdict.Newf(result.ExitUsage, "%q cannot be a run's id: use 1 to 200 bytes of text on one line", id)
	}
	if err := s.upload(ctx, test); err != nil {
		return err
	}
	record := test.plan.NewRecord(id, 1, test.request.Labels, time.Now())
	return s.execute(ctx, cmp.Or(s.TaskQueue, protocol.DefaultTaskQueue), test.request, record)
}

// execute starts a workflow, with the record that its memo shows until a worker takes it.
func (s Starter) execute(ctx context.Context, queue string, request protocol.Request, record result.Record) error {
	reuse := enumspb.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE
	if request.Retry != nil {
		reuse = enumspb.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE_FAILED_ONLY
	}
	memo := protocol.Memo{Record: record, Progress: "waiting for a worker on the task queue " + queue}.Fields()
	memo[protocol.MemoResults] = request.Results
	_, err := s.Client.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID:                                       record.ID,
		TaskQueue:                                queue,
		WorkflowIDReusePolicy:                    reuse,
		WorkflowExecutionErrorWhenAlreadyStarted: true,
		StaticSummary:                            markdown.Text(strings.TrimSpace(record.Test + " " + record.Size)),
		Memo:                                     memo,
	}, protocol.WorkflowOf(record.Kind), request)
	if _, exists := errors.AsType[*serviceerror.WorkflowExecutionAlreadyStarted](err); exists {
		return ErrExists
	}
	return err
}

// Wait returns once a run has ended, whatever its verdict. An error means that
// it could not be followed, and it may be called again.
func (s Starter) Wait(ctx context.Context, id string) (Status, error) {
	events := s.Client.GetWorkflowHistory(ctx, id, "", true, enumspb.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT)
	for events.HasNext() {
		if _, err := events.Next(); err != nil {
			return Status{}, notFound(err)
		}
	}
	status, err := s.Status(ctx, id)
	if err == nil && status.Open {
		return s.Wait(ctx, id) // It was reset, and goes on.
	}
	return status, err
}

// Cancel asks a run to stop and clean up. A run that has ended is left as it is.
func (s Starter) Cancel(ctx context.Context, id string) error {
	status, err := s.Status(ctx, id)
	if err != nil || !status.Open {
		return err
	}
	return unlessEnded(s.Client.CancelWorkflow(ctx, id, ""))
}

// Finish ends a run's open-ended steps, so that what they measured is judged. It
// refuses a run that has none: a soak cut short must not pass as a whole one.
func (s Starter) Finish(ctx context.Context, id string) error {
	status, err := s.Status(ctx, id)
	if err != nil || !status.Open {
		return err
	}
	if steps := status.Record.Steps; len(steps) > 0 && !slices.ContainsFunc(steps, func(s result.Step) bool { return s.OpenEnded }) {
		return verdict.Newf(result.ExitUsage, "%s has no step that runs forever, so it ends by itself. To stop it now, cancel it", id)
	}
	return unlessEnded(s.Client.SignalWorkflow(ctx, id, "", protocol.FinishSignal, true))
}

func notFound(err error) error {
	if runinfo.IsNotFound(err) {
		return fmt.Errorf("%w: %w", ErrNotFound, err)
	}
	return err
}

// unlessEnded forgives a run that ended just before the call reached it.
func unlessEnded(err error) error {
	if runinfo.IsNotFound(err) {
		return nil
	}
	return err
}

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
		if err != nil || seen[run.Record.ID] || len(runs) >= limit {
			return
		}
		if run.Abridged { // The summary serves if the whole record cannot be had.
			if whole, err := runinfo.Describe(ctx, s.Client, run.Record.ID); err == nil {
				run = whole
			}
		}
		seen[run.Record.ID], runs = true, append(runs, statusOf(run))
	})
	return runs, err
}

func statusOf(run runinfo.Run) Status {
	return Status{Record: run.Record, Open: run.Open, Progress: run.Progress, Results: run.Results, TaskQueue: run.Queue}
}

func (s Starter) converter() converter.DataConverter {
	return cmp.Or(s.DataConverter, converter.GetDefaultDataConverter())
}
