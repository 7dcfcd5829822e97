package workflows

import "go.temporal.io/sdk/workflow"

// saveReports follows the save of an attempt's verdict.
func (l *ledger) saveReports(ctx workflow.Context) {}

// notify follows the run's last verdict, saved or not.
func (l *ledger) notify(ctx workflow.Context) {}
