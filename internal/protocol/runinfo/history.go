package runinfo

import (
	"context"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/longhaul-tests/longhaul/internal/protocol"
)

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
	// A client lends its converter only through a description.
	var save protocol.SaveInput
	description.Memo = &commonpb.Memo{Fields: map[string]*commonpb.Payload{"save": input}}
	if err := description.GetMemoValue("save", &save); err != nil {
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
