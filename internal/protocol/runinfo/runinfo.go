// Package runinfo reads what Temporal holds of a run. It needs no worker and no store.
package runinfo

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"

	commonpb "go.temporal.io/api/common/v1"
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
	Resolved bool
	// Abridged says that Record is only a summary, as in a list. Unsaved says that the store lacks its verdict.
	Abridged, Unsaved                 bool
	Progress, Results, Queue, Machine string
	Info                              *workflowpb.WorkflowExecutionInfo

	// code and reason are those of a run that was refused.
	code                          int
	reason, whyUnsaved, namespace string
}

// Describe gives the latest execution under an id, or Temporal's own error.
func Describe(ctx context.Context, c client.Client, id string) (Run, error) {
	return DescribeExecution(ctx, c, protocol.Execution{WorkflowID: id})
}

// DescribeExecution is Describe for one that may not be the latest.
func DescribeExecution(ctx context.Context, c client.Client, execution protocol.Execution) (Run, error) {
	id := execution.WorkflowID
	description, err := c.DescribeWorkflow(ctx, id, execution.RunID)
	if err != nil {
		return Run{}, err
	}
	info := description.RawResponse.GetWorkflowExecutionInfo()
	if name := info.GetType().GetName(); !slices.Contains(protocol.RunWorkflows, name) {
		return Run{}, verdict.Newf(result.ExitUsage, "the id %s belongs to a workflow of the type %s", id, name)
	}
	run, err := read(info, description.GetMemoValue)
	if err == nil && run.Abridged && run.namespace != "" {
		err = run.complete(ctx, c, description)
	}
	return run.closed(), err
}

// List calls visit with up to limit executions, open ones first and then the latest. The
// error that visit gets says that the converter cannot read that memo. A nil one means the client's.
func List(ctx context.Context, c client.Client, decoder converter.DataConverter, limit int, visit func(Run, error)) error {
	request := &workflowservice.ListWorkflowExecutionsRequest{
		Query: "WorkflowType IN ('" + strings.Join(protocol.RunWorkflows, "', '") + "')", PageSize: int32(min(limit, 100)),
	}
	var decode func(*commonpb.Payload, any) error
	if decoder != nil {
		decode = decoder.FromPayload
	}
	for {
		page, err := c.ListWorkflow(ctx, request)
		if err != nil {
			return err
		}
		for _, info := range page.GetExecutions() {
			if decode == nil {
				description, err := c.DescribeWorkflow(ctx, info.GetExecution().GetWorkflowId(), info.GetExecution().GetRunId())
				if IsNotFound(err) {
					continue
				} else if err != nil {
					return err
				}
				decode = decoderOf(description)
			}
			limit--
			if limit >= 0 {
				run, err := read(info, func(key string, into any) error { return decode(info.GetMemo().GetFields()[key], into) })
				visit(run.closed(), err)
			}
		}
		request.NextPageToken = page.GetNextPageToken()
		if len(request.NextPageToken) == 0 || limit <= 0 {
			return nil
		}
	}
}

// decoderOf borrows a client's converter, which it lends only through a description.
func decoderOf(description *client.WorkflowExecutionDescription) func(*commonpb.Payload, any) error {
	return func(payload *commonpb.Payload, into any) error {
		description.Memo = &commonpb.Memo{Fields: map[string]*commonpb.Payload{"": payload}}
		return description.GetMemoValue("", into)
	}
}

func read(info *workflowpb.WorkflowExecutionInfo, decode func(key string, into any) error) (Run, error) {
	id, fields := info.GetExecution().GetWorkflowId(), info.GetMemo().GetFields()
	// A run that was started without a memo has none until a worker takes it.
	run := Run{
		Record:   protocol.Plan{}.NewRecord(id, 1, nil, info.GetStartTime().AsTime()),
		Open:     info.GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING,
		Resolved: fields[protocol.MemoLink] != nil,
		Progress: "waiting for a worker", Queue: info.GetTaskQueue(), Info: info, code: result.ExitError,
	}
	for key, into := range map[string]any{
		protocol.MemoRecord: &run.Record, protocol.MemoProgress: &run.Progress, protocol.MemoResults: &run.Results,
		protocol.MemoMachine: &run.Machine, protocol.MemoExitCode: &run.code, protocol.MemoReason: &run.reason,
		protocol.MemoAbridged: &run.Abridged, protocol.MemoUnsaved: &run.whyUnsaved, protocol.MemoNamespace: &run.namespace,
	} {
		if fields[key] == nil {
			continue
		}
		err := decode(key, into)
		if _, away := errors.AsType[*serviceerror.Unavailable](err); away {
			return run, err // The codec server may come back.
		} else if errors.Is(err, converter.ErrEncodingIsNotSupported) {
			return run, verdict.Newf(result.ExitUsage, "the workflow %s is encoded by a codec: name its server in TEMPORAL_CODEC_ENDPOINT", id)
		} else if err != nil {
			return run, verdict.Newf(result.ExitUsage, "the memo of the workflow %s cannot be read: %v", id, err)
		}
	}
	// The first release said so only in the reason.
	run.Unsaved = run.whyUnsaved != "" || fields[protocol.MemoUnsaved] == nil && strings.Contains(run.reason, protocol.NotSaved)
	return run, nil
}

// closed gives a verdict to a run that has ended without one.
func (r Run) closed() Run {
	r.Abandoned = !r.Open && r.Record.ExitCode == nil
	if r.Abandoned {
		reason := "the workflow ended (" + strings.ToLower(r.Info.GetStatus().String()) + ") before it had a verdict"
		r.Record = r.Record.Ended(r.code, cmp.Or(r.reason, reason), r.Info.GetCloseTime().AsTime())
	}
	return r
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

// lastSave gives the input of an execution's latest SaveRecord, or nil if there is none.
func lastSave(ctx context.Context, c client.Client, namespace string, execution *commonpb.WorkflowExecution) (*commonpb.Payload, error) {
	// Small pages, since the save is seldom far back and each may have a megabyte.
	request := &workflowservice.GetWorkflowExecutionHistoryReverseRequest{Namespace: namespace, Execution: execution, MaximumPageSize: 10}
	for {
		page, err := c.WorkflowService().GetWorkflowExecutionHistoryReverse(ctx, request)
		if err != nil {
			return nil, err
		}
		for _, event := range page.GetHistory().GetEvents() {
			scheduled := event.GetActivityTaskScheduledEventAttributes()
			if inputs := scheduled.GetInput().GetPayloads(); scheduled.GetActivityType().GetName() == protocol.SaveRecord.Name && len(inputs) > 0 {
				return inputs[0], nil
			}
		}
		request.NextPageToken = page.GetNextPageToken()
		if len(request.NextPageToken) == 0 {
			return nil, nil
		}
	}
}

// complete puts the record that was last saved in the place of the memo's summary. The memo
// alone says whether there is a verdict, since a pass counts only once its save has succeeded.
func (r *Run) complete(ctx context.Context, c client.Client, description *client.WorkflowExecutionDescription) error {
	input, err := lastSave(ctx, c, r.namespace, r.Info.GetExecution())
	if input == nil {
		return err
	}
	var save protocol.SaveInput
	if err := decoderOf(description)(input, &save); err != nil {
		return err
	}
	summary, saved := r.Record, save.Record
	switch {
	case summary.ExitCode == nil:
		saved.Status, saved.ExitCode, saved.Reason, saved.EndedAt, saved.Flaky = summary.Status, nil, "", summary.EndedAt, false
	case saved.ExitCode == nil:
		return nil
	case r.Unsaved:
		saved = protocol.Unsaved(saved, r.whyUnsaved, summary.EndedAt)
	}
	saved.Revision = summary.Revision
	r.Record, r.Abridged = saved, false
	return nil
}
