// Package report has the activities that pass a verdict on: to the reports in the store, and to a webhook.
package report

import (
	"context"

	"github.com/longhaul-tests/longhaul/internal/analysis/report"
	"github.com/longhaul-tests/longhaul/internal/analysis/webhook"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/step"
)

// Register adds the activities to the worker of the shared queue, and to the machine's.
func Register(shared, own machine.Registry, _ machine.Host, _ *step.Registry) {
	machine.Register(own, protocol.SaveReports, saveReports)
	machine.Register(shared, protocol.Notify, notify)
}

// saveReports works from the attempt's stored record, so a second call writes the same again.
func saveReports(ctx context.Context, env step.Env) (protocol.None, error) {
	s, err := store.Open(env.Results)
	if err != nil {
		return protocol.None{}, err
	}
	record, err := report.LoadAttempt(ctx, s, env.RunID, env.Attempt)
	if err != nil {
		return protocol.None{}, err
	}
	return protocol.None{}, report.Save(ctx, s, record)
}

// notify sends the message again on a second call, with the same Idempotency-Key.
func notify(ctx context.Context, in protocol.NotifyInput) (protocol.None, error) {
	return protocol.None{}, webhook.Send(ctx, in)
}
