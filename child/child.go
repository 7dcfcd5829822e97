// Package child runs longhaul's tests, suites and single steps from a team's own
// workflow, as child workflows. A worker with longhaul's plugin must poll their queue.
//
// Each call makes a run like any other: `longhaul status`, `logs` and `retry` take its
// id. It returns when the run has cleaned up, also after ctx is cancelled. The error is nil
// only for a pass; beside it, the record has the verdict and the figures.
package child

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"path"
	"strings"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/base/markdown"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Options apply to a run. The zero value is a good one.
type Options struct {
	// ID must be new to the store. It defaults to the caller's workflow id, the test's
	// name and a random suffix.
	ID string
	// TaskQueue defaults to the caller's.
	TaskQueue string

	// Source is the text of a test file or suite file, which then takes the place of the
	// built-in one. It cannot name other files.
	Source string
	Size   string
	// Params are values of any type that JSON has. Text is read as `--set` reads it.
	Params map[string]any
	// Cluster replaces the test's. It is written as in a test file: "local", or
	// `attach: {address: "http://head:8265"}`.
	Cluster string

	Labels map[string]string
	// Results is the store. It defaults to the worker's.
	Results string

	// Only and Teams choose among the tests of a suite.
	Only, Teams []string
	// Kinds are the team's own kinds whose configs are given to [Step] or [Steps].
	Kinds []step.Kind
}

// Test runs a built-in test, or under that name the one in options.Source.
func Test(ctx workflow.Context, name string, options Options) (result.Record, error) {
	return run(ctx, protocol.TestWorkflow, protocol.Request{Test: name, Source: options.Source}, options)
}

// Suite runs a built-in suite, or under that name the one in options.Source.
func Suite(ctx workflow.Context, name string, options Options) (result.Record, error) {
	return run(ctx, protocol.SuiteWorkflow, protocol.Request{Test: name, Source: options.Source}, options)
}

func run(ctx workflow.Context, workflowType string, req protocol.Request, options Options) (result.Record, error) {
	return start(ctx, workflowType, req, options).await(ctx)
}

// started is a run that has been asked for.
type started struct {
	id, queue string
	request   protocol.Request
	// future is nil if the request could not be made, for the reason in err.
	future workflow.ChildWorkflowFuture
	err    error
}

func start(ctx workflow.Context, workflowType string, req protocol.Request, options Options) started {
	id := options.ID
	if id == "" {
		var suffix string
		_ = workflow.SideEffect(ctx, func(workflow.Context) any { return strings.ToLower(rand.Text()[:6]) }).Get(&suffix) // It is only text.
		id = protocol.MemberID(workflow.GetInfo(ctx).WorkflowExecution.ID, strings.TrimSuffix(req.Test, path.Ext(req.Test))+"-"+suffix)
	}
	if err := options.apply(&req); err != nil {
		return started{id: id, request: req, err: err}
	}
	// The caller's own options, a timeout above all, would end the run with no cleanup.
	future := workflow.ExecuteChildWorkflow(workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID:          id,
		TaskQueue:           options.queue(ctx),
		WaitForCancellation: true,
		ParentClosePolicy:   enumspb.PARENT_CLOSE_POLICY_REQUEST_CANCEL,
		StaticSummary:       markdown.Text(req.Test),
	}), workflowType, req)
	return started{id: id, queue: options.queue(ctx), request: req, future: future}
}

// await returns when the run has cleaned up.
func (s started) await(ctx workflow.Context) (record result.Record, err error) {
	if s.future == nil {
		return ended(ctx, s.id, s.request, s.err), s.err
	}
	if err = s.future.Get(ctx, &record); err == nil {
		return record, nil
	}
	// A failed workflow has no result, so the record comes from its memo.
	steady, _ := workflow.NewDisconnectedContext(ctx)
	var execution workflow.Execution
	if began := s.future.GetChildWorkflowExecution(); began.IsReady() && began.Get(steady, &execution) == nil {
		read := workflow.WithActivityOptions(steady, workflow.ActivityOptions{
			TaskQueue: s.queue, StartToCloseTimeout: time.Minute, ScheduleToCloseTimeout: 10 * time.Minute,
			RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: 5}, Summary: "read the record of " + s.id,
		})
		_ = workflow.ExecuteActivity(read, protocol.ReadRecord.Name, protocol.Execution{WorkflowID: execution.ID, RunID: execution.RunID}).Get(read, &record)
	}
	if record.ExitCode == nil {
		record = ended(ctx, s.id, s.request, err)
	}
	return record, err
}

func (o Options) queue(ctx workflow.Context) string {
	return cmp.Or(o.TaskQueue, workflow.GetInfo(ctx).TaskQueueName)
}

func (o Options) apply(req *protocol.Request) (err error) {
	req.Size, req.Labels, req.Results, req.Params = o.Size, o.Labels, o.Results, map[string]json.RawMessage{}
	for _, name := range workflow.DeterministicKeys(o.Params) {
		if req.Params[name], err = json.Marshal(o.Params[name]); err != nil {
			return verdict.Newf(result.ExitUsage, "the param %s cannot be written as JSON: %v", name, err)
		}
	}
	if o.Cluster != "" {
		req.Cluster = &protocol.ClusterFile{Name: "Options.Cluster", Source: o.Cluster}
	}
	if len(o.Only)+len(o.Teams) > 0 {
		req.Suite = &protocol.SuiteRequest{Only: o.Only, Teams: o.Teams}
	}
	return nil
}

// ended gives the record of a run that left none with a verdict.
func ended(ctx workflow.Context, id string, req protocol.Request, cause error) result.Record {
	code, reason := verdict.Of(cause)
	record := protocol.Plan{Test: req.Test, Size: req.Size}.NewRecord(id, 1, req.Labels, workflow.Now(ctx))
	record.Status, record.ExitCode, record.Reason, record.EndedAt = result.StatusOf(code), &code, reason, record.StartedAt
	return record
}
