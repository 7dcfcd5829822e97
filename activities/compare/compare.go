// Package compare has the activities that compare a run with earlier ones, and those of a bisect.
package compare

import (
	"context"

	"github.com/longhaul-tests/longhaul/internal/bisect"
	"github.com/longhaul-tests/longhaul/internal/compare"
	"github.com/longhaul-tests/longhaul/internal/host"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/internal/wire"
	"github.com/longhaul-tests/longhaul/step"
)

// Register adds the activities to the worker of the shared queue, and to the machine's.
func Register(shared, machine host.Registry, _ host.Host, kinds *step.Registry) {
	host.Register(machine, wire.JudgeRegression, host.Patient(judge))
	host.Register(shared, wire.PlanBisect, bisector{kinds}.plan)
	host.Register(shared, wire.NextProbe, func(_ context.Context, in wire.Search) (wire.Probe, error) { return bisect.Next(in), nil })
	host.Register(machine, wire.StoredTrials, host.Patient(bisector{kinds}.stored))
	host.Register(machine, wire.ReadTrial, host.Patient(read))
}

// judge only reads, so it is safe to run twice.
func judge(ctx context.Context, in wire.RegressionInput) (wire.RegressionOutcome, error) {
	s, err := store.Open(in.Env.Results)
	if err != nil {
		return wire.RegressionOutcome{}, err
	}
	return compare.Gate(ctx, s, in.Record, in.Gate)
}
