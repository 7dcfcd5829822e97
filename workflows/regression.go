package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
)

// compare gives the gate no_regression, and puts its comparison in the record.
func (t *testRun) compare(ctx workflow.Context) ([]result.Gate, error) {
	in := protocol.RegressionInput{Env: t.env, Record: t.record, Gate: *t.plan.NoRegression}
	in.Record.Faults, in.Record.MissedFaults = nil, nil
	out, err := call(ctx, protocol.JudgeRegression, in, t.onMachine())
	if err != nil {
		return nil, err
	}
	t.record.Comparison = out.Comparison
	return []result.Gate{out.Gate}, nil
}
