package workflows

import (
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

// showGates judges what it still can of a run that cannot pass. That changes no verdict.
func (t *testRun) showGates(ctx workflow.Context) {
	code, _ := verdict.Of(t.cause)
	if t.phase >= judged || code == result.ExitCancelled || len(t.plan.Gates)+len(t.plan.Guards)+len(t.failedGates) == 0 ||
		workflow.GetVersion(ctx, "gates-of-a-failure", workflow.DefaultVersion, 1) != 1 {
		return
	}
	t.phase = judged
	in := protocol.JudgeInput{Gates: t.plan.Gates, Guards: t.plan.Guards, Params: t.plan.Params, Steps: t.record.GateSources(), Unfinished: true}
	gates, _ := call(ctx, protocol.Judge, in, activityOpts{attempt: time.Minute}) // Without them, the cause stands alone.
	t.record.Gates = append(append([]result.Gate{}, t.failedGates...), gates...)
}

// judge does nothing a second time, or if the run cannot pass.
func (t *testRun) judge(ctx workflow.Context) {
	if t.phase >= judged || t.cause != nil {
		return
	}
	t.phase = judged
	if len(t.plan.Gates)+len(t.plan.Guards)+len(t.failedGates) == 0 && t.plan.NoRegression == nil {
		return
	}
	in := protocol.JudgeInput{Gates: t.plan.Gates, Guards: t.plan.Guards, Params: t.plan.Params, Steps: t.record.GateSources()}
	gates, err := call(ctx, protocol.Judge, in, activityOpts{attempt: time.Minute})
	gates = append(append([]result.Gate{}, t.failedGates...), gates...) // What happened in the cluster explains the rest.
	if err == nil && t.plan.NoRegression != nil {
		var compared []result.Gate
		compared, err = t.compare(ctx)
		gates = append(gates, compared...)
	}
	// A gate that has failed stands, whatever becomes of the comparison.
	if err != nil && !slices.ContainsFunc(gates, func(g result.Gate) bool { return !g.Passed && !g.Inconclusive }) {
		t.fail(err)
		return
	}
	t.record.Gates = gates
	t.fail(verdict.OfGates(gates))
}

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
