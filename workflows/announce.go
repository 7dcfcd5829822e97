package workflows

import (
	"errors"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
)

// announcing gives the options of an activity that only passes a verdict on. It is tried
// again if a worker dies under it, but not for long: whoever waits for the run waits for it.
func announcing(l activityOpts, summary string) workflow.ActivityOptions {
	options := l.options()
	options.Summary, options.ScheduleToCloseTimeout, options.RetryPolicy.MaximumAttempts = summary, 0, 3
	return options
}

// saveReports follows the save of an attempt's verdict.
func (l *runState) saveReports(ctx workflow.Context) {
	ctx = workflow.WithActivityOptions(ctx, announcing(activityOpts{queue: l.env.MachineQueue, attempt: 2 * time.Minute, impatient: true}, "Save the reports"))
	err := workflow.ExecuteActivity(ctx, protocol.SaveReports.Name, l.env).Get(ctx, nil)
	// The machine may have been away together with every workflow worker, and be back now.
	if timeout, ok := errors.AsType[*temporal.TimeoutError](err); ok && timeout.TimeoutType() == enumspb.TIMEOUT_TYPE_SCHEDULE_TO_START {
		err = workflow.ExecuteActivity(ctx, protocol.SaveReports.Name, l.env).Get(ctx, nil)
	}
	if err != nil {
		workflow.GetLogger(ctx).Warn("The reports were not saved. `longhaul report` can still make them.", "error", err)
	}
}

// notify follows the run's last verdict, saved or not.
func (l *runState) notify(ctx workflow.Context) {
	if l.request.Webhook == nil {
		return
	}
	in := protocol.NotifyInput{
		Webhook: *l.request.Webhook, Record: l.record,
		Links: protocol.Links{Report: l.resolved.ReportLink, Result: l.resolved.Link, Logs: l.resolved.LogsLink, UI: l.resolved.UILink},
	}
	in.Record.Steps, in.Record.Faults, in.Record.MissedFaults = nil, nil, nil
	ctx = workflow.WithActivityOptions(ctx, announcing(activityOpts{attempt: time.Minute}, "Send the verdict to the webhook"))
	outcome := protocol.Delivered
	if err := workflow.ExecuteActivity(ctx, protocol.Notify.Name, in).Get(ctx, nil); err != nil {
		_, why := verdict.Of(err)
		outcome = "not delivered: " + why
		workflow.GetLogger(ctx).Warn("The webhook did not get the verdict.", "error", why)
	}
	upsertMemo(ctx, map[string]any{protocol.MemoWebhook: outcome})
}
