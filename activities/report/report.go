// Package report has the activities that pass a verdict on: to the reports in the store, and to a webhook.
package report

import (
	"context"

	"github.com/longhaul-tests/longhaul/internal/host"
	"github.com/longhaul-tests/longhaul/internal/report"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/internal/webhook"
	"github.com/longhaul-tests/longhaul/internal/wire"
	"github.com/longhaul-tests/longhaul/step"
)

// Register adds the activities to the worker of the shared queue, and to the machine's.
func Register(shared, machine host.Registry, _ host.Host, _ *step.Registry) {
	host.Register(machine, wire.SaveReports, saveReports)
	host.Register(shared, wire.Notify, notify)
}

// saveReports works from the attempt's stored record, so a second call writes the same again.
func saveReports(ctx context.Context, env step.Env) (wire.None, error) {
	s, err := store.Open(env.Results)
	if err != nil {
		return wire.None{}, err
	}
	record, err := report.LoadAttempt(ctx, s, env.RunID, env.Attempt)
	if err != nil {
		return wire.None{}, err
	}
	return wire.None{}, report.Save(ctx, s, record)
}

// notify sends the message again on a second call, with the same Idempotency-Key.
func notify(ctx context.Context, in wire.NotifyInput) (wire.None, error) {
	return wire.None{}, webhook.Send(ctx, in)
}
