// Package compare has the activities that compare a run with earlier ones, and those of a bisect.
package compare

import (
	"context"

	"github.com/longhaul-tests/longhaul/internal/analysis/bisect"
	"github.com/longhaul-tests/longhaul/internal/analysis/compare"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/step"
)

// Register adds the activities to the worker of the shared queue, and to the machine's.
func Register(shared, own machine.Registry, _ machine.Host, kinds *step.Registry) {
	machine.Register(own, protocol.JudgeRegression, machine.RetryStore(judge))
	machine.Register(shared, protocol.PlanBisect, bisector{kinds}.plan)
	machine.Register(shared, protocol.NextProbe, func(_ context.Context, in protocol.Search) (protocol.Probe, error) { return bisect.Next(in), nil })
	machine.Register(own, protocol.StoredTrials, machine.RetryStore(bisector{kinds}.stored))
	machine.Register(own, protocol.ReadTrial, machine.RetryStore(read))
}

// judge only reads, so it is safe to run twice.
func judge(ctx context.Context, in protocol.RegressionInput) (protocol.RegressionOutcome, error) {
	s, err := store.Open(in.Env.Results)
	if err != nil {
		return protocol.RegressionOutcome{}, err
	}
	return compare.Gate(ctx, s, in.Record, in.Gate)
}
