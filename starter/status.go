package starter

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	enumspb "go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/converter"

	"github.com/longhaul-tests/longhaul/internal/verdict"
	"github.com/longhaul-tests/longhaul/internal/wire"
	"github.com/longhaul-tests/longhaul/result"
)

// runWorkflows are those that keep a record.
var runWorkflows = []string{wire.TestWorkflow, wire.SuiteWorkflow, wire.BisectWorkflow}

// Status is what Temporal knows of a run.
type Status struct {
	// Record is what result.json holds. Once the run is not Open, it has a verdict.
	Record result.Record
	Open   bool
	// Progress says where an open run stands.
	Progress string
	// Results is the location of the store, on the run's machine.
	Results string
}

// Status fails with ErrNotFound if Temporal does not hold the run, or no longer.
func (s Starter) Status(ctx context.Context, id string) (Status, error) {
	description, err := s.Client.DescribeWorkflow(ctx, id, "")
	if err != nil {
		return Status{}, notFound(err)
	}
	info := description.RawResponse.GetWorkflowExecutionInfo()
	if name := info.GetType().GetName(); !slices.Contains(runWorkflows, name) {
		return Status{}, verdict.Newf(result.ExitUsage, "the id %s belongs to a workflow of the type %s", id, name)
	}
	return s.statusOf(info)
}

// List gives up to limit runs: open ones first, then the latest. It leaves out
// those whose memo it cannot decode, which are another installation's.
func (s Starter) List(ctx context.Context, limit int) ([]Status, error) {
	request := &workflowservice.ListWorkflowExecutionsRequest{Query: "WorkflowType IN ('" + strings.Join(runWorkflows, "', '") + "')", PageSize: int32(min(limit, 100))}
	var runs []Status
	for {
		page, err := s.Client.ListWorkflow(ctx, request)
		if err != nil {
			return runs, err
		}
		for _, info := range page.GetExecutions() {
			if status, err := s.statusOf(info); err == nil && len(runs) < limit {
				runs = append(runs, status)
			}
		}
		if request.NextPageToken = page.GetNextPageToken(); len(request.NextPageToken) == 0 || len(runs) >= limit {
			return runs, nil
		}
	}
}

func (s Starter) statusOf(info *workflowpb.WorkflowExecutionInfo) (Status, error) {
	id, decoder := info.GetExecution().GetWorkflowId(), s.DataConverter
	if decoder == nil {
		decoder = converter.GetDefaultDataConverter()
	}
	// A run that was started without a memo has none until a worker takes it.
	status := Status{
		Record:   wire.Plan{}.NewRecord(id, 1, nil, info.GetStartTime().AsTime()),
		Open:     info.GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING,
		Progress: "waiting for a worker",
	}
	code, reason := result.ExitError, ""
	for key, into := range map[string]any{
		wire.MemoRecord: &status.Record, wire.MemoProgress: &status.Progress, wire.MemoResults: &status.Results,
		wire.MemoExitCode: &code, wire.MemoReason: &reason,
	} {
		if payload := info.GetMemo().GetFields()[key]; payload != nil {
			if err := decoder.FromPayload(payload, into); err != nil {
				return Status{}, verdict.Newf(result.ExitUsage, "the memo of the workflow %s cannot be read: %v", id, err)
			}
		}
	}
	if record := &status.Record; !status.Open && record.ExitCode == nil {
		how := strings.ToLower(info.GetStatus().String())
		record.Status, record.ExitCode = result.StatusOf(code), &code
		record.Reason = cmp.Or(reason, fmt.Sprintf("the workflow ended (%s) before it had a verdict", how))
		record.EndedAt = info.GetCloseTime().AsTime()
		record.Revision++
		for i, entry := range record.Steps {
			switch entry.Status {
			case result.Running:
				record.Steps[i].Status = result.Cancelled
			case result.Pending:
				record.Steps[i].Status = result.Skipped
			}
		}
	}
	return status, nil
}
