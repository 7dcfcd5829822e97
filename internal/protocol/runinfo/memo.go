// Package runinfo reads what Temporal holds of a run. It needs no worker and no store.
package runinfo

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

// Run is one execution of a workflow that keeps a record.
type Run struct {
	// Record has a verdict once the run is not Open.
	Record result.Record
	Open   bool
	// Abandoned says that the workflow closed without giving that verdict, as a terminated one does.
	Abandoned bool
	// Resolved says that it got as far as a plan, and so may have made something.
	Resolved                          bool
	Progress, Results, Queue, Machine string
	Info                              *workflowpb.WorkflowExecutionInfo
}

// Describe gives the latest execution under an id, or Temporal's own error.
func Describe(ctx context.Context, c client.Client, id string) (Run, error) {
	description, err := c.DescribeWorkflow(ctx, id, "")
	if err != nil {
		return Run{}, err
	}
	info := description.RawResponse.GetWorkflowExecutionInfo()
	if name := info.GetType().GetName(); !slices.Contains(protocol.RunWorkflows, name) {
		return Run{}, verdict.Newf(result.ExitUsage, "the id %s belongs to a workflow of the type %s", id, name)
	}
	return read(info, description.GetMemoValue)
}

// List calls visit with up to limit executions, open ones first and then the latest. The
// error that visit gets says that the converter cannot read that memo.
func List(ctx context.Context, c client.Client, decoder converter.DataConverter, limit int, visit func(Run, error)) error {
	request := &workflowservice.ListWorkflowExecutionsRequest{
		Query: "WorkflowType IN ('" + strings.Join(protocol.RunWorkflows, "', '") + "')", PageSize: int32(min(limit, 100)),
	}
	for {
		page, err := c.ListWorkflow(ctx, request)
		if err != nil {
			return err
		}
		for _, info := range page.GetExecutions() {
			if limit--; limit >= 0 {
				visit(read(info, func(key string, into any) error { return decoder.FromPayload(info.GetMemo().GetFields()[key], into) }))
			}
		}
		if request.NextPageToken = page.GetNextPageToken(); len(request.NextPageToken) == 0 || limit <= 0 {
			return nil
		}
	}
}

func read(info *workflowpb.WorkflowExecutionInfo, decode func(key string, into any) error) (Run, error) {
	id, fields := info.GetExecution().GetWorkflowId(), info.GetMemo().GetFields()
	// A run that was started without a memo has none until a worker takes it.
	run := Run{
		Record:   protocol.Plan{}.NewRecord(id, 1, nil, info.GetStartTime().AsTime()),
		Open:     info.GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING,
		Resolved: fields[protocol.MemoLink] != nil,
		Progress: "waiting for a worker", Queue: info.GetTaskQueue(), Info: info,
	}
	code, reason := result.ExitError, ""
	for key, into := range map[string]any{
		protocol.MemoRecord: &run.Record, protocol.MemoProgress: &run.Progress, protocol.MemoResults: &run.Results,
		protocol.MemoMachine: &run.Machine, protocol.MemoExitCode: &code, protocol.MemoReason: &reason,
	} {
		if fields[key] == nil {
			continue
		}
		if err := decode(key, into); err != nil {
			return run, verdict.Newf(result.ExitUsage, "the memo of the workflow %s cannot be read: %v", id, err)
		}
	}
	if run.Abandoned = !run.Open && run.Record.ExitCode == nil; run.Abandoned {
		how := strings.ToLower(info.GetStatus().String())
		run.Record = run.Record.Ended(code, cmp.Or(reason, "the workflow ended ("+how+") before it had a verdict"), info.GetCloseTime().AsTime())
	}
	return run, nil
}

// IsNotFound says whether Temporal does not hold a workflow, or no longer.
func IsNotFound(err error) bool {
	_, missing := errors.AsType[*serviceerror.NotFound](err)
	return missing
}

// Namespace gives the unique id of a client's namespace, or "" if the server does not tell.
func Namespace(ctx context.Context, c client.Client, name string) string {
	described, _ := c.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: cmp.Or(name, client.DefaultNamespace)})
	return described.GetNamespaceInfo().GetId()
}

// Link gives a run's page in the Temporal UI at base, or with no id the list of workflows.
func Link(base, namespace, id string) string {
	if base == "" {
		return ""
	}
	link := strings.TrimSuffix(base, "/") + "/namespaces/" + url.PathEscape(cmp.Or(namespace, client.DefaultNamespace)) + "/workflows"
	if id != "" {
		link += "/" + url.PathEscape(id)
	}
	return link
}
