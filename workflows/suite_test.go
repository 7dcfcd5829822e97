package workflows

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

func TestTheGravestStableRunDecidesASuitesVerdict(t *testing.T) {
	const skipped, unstable = -1, 1000
	cancel, timeout := verdict.New(result.ExitCancelled, "cancelled"), verdict.New(result.ExitTimeout, "late")
	for _, c := range []struct {
		codes []int
		cut   error
		want  int
	}{
		{[]int{0, unstable + 40, unstable + 15, unstable + 130}, nil, 0},
		{[]int{0, 40, unstable + 40}, nil, 41},
		{[]int{15, 42}, nil, 41},
		{[]int{0, 32, 15, unstable + 41}, nil, 32},
		{[]int{15, 11}, nil, 1},
		{[]int{15, 130}, nil, 130},
		{[]int{41, 130, skipped}, cancel, 41},
		{[]int{0, unstable + 130}, cancel, 130},
		{[]int{0, 0}, cancel, 0},
		{[]int{15, 130, skipped}, timeout, 42},
		{[]int{0, unstable + 130}, timeout, 0},
	} {
		var runs []result.Member
		for _, code := range c.codes {
			member := result.Member{Name: "t", Status: result.Skipped, Unstable: code >= unstable}
			if code %= unstable; code != skipped {
				member.Status, member.ExitCode = result.StatusOf(code), &code
			}
			runs = append(runs, member)
		}
		got, _ := verdict.Of(suiteVerdict(runs, c.cut))
		assert.Equal(t, c.want, got, "%v %v", c.codes, c.cut)
	}
}

// runSuite runs a test with one `act` step for each config. Those that fail are unstable.
// It is finished after an hour.
func (h *harness) runSuite(maxParallel int, timeout time.Duration, acts ...act) (record result.Record, err error) {
	plan := protocol.SuitePlan{Plan: protocol.Plan{Test: "suite", Kind: result.KindSuite, Timeout: step.Duration(timeout)}, MaxParallel: maxParallel}
	for i, a := range acts {
		source := fmt.Sprintf("steps: [{id: s%d, act: {lasts: %s, fails: %q}}]", i, a.Lasts, a.Fails)
		if a.Lasts == step.Forever {
			source = fmt.Sprintf("steps: [{id: s%d, sleep: forever}]", i)
		}
		plan.Add(protocol.SuiteMember{Name: fmt.Sprint("t", i), Unstable: a.Fails != "", Request: protocol.Request{Test: "t.yaml", Source: source}}, nil)
	}
	fake(h, protocol.PlanSuite, func(protocol.Request) (protocol.SuitePlan, error) { return plan, nil })
	fake(h, protocol.ClaimGroup, func(in protocol.GroupInput) (protocol.Resolved, error) {
		return protocol.Resolved{Plan: in.Plan, Env: step.Env{RunID: "suite", Attempt: 1, MachineQueue: "machine"}}, nil
	})
	h.RegisterDelayedCallback(func() { h.SignalWorkflow(protocol.FinishSignal, true) }, time.Hour)
	h.ExecuteWorkflow(protocol.SuiteWorkflow, protocol.Request{Test: "suite"})
	err = h.GetWorkflowResult(&record)
	return record, err
}

func minutes(n time.Duration) step.Duration { return step.Duration(n * time.Minute) }

func TestASuiteFillsItsPlacesAndOutlastsFailures(t *testing.T) {
	record, err := newHarness(t).runSuite(2, 0, act{Lasts: minutes(5)}, act{Lasts: minutes(1), Fails: "product"}, act{Lasts: minutes(2), Fails: "infra"}, act{Lasts: minutes(1)})
	require.NoError(t, err)
	var timeline []string
	for _, m := range record.Runs {
		timeline = append(timeline, fmt.Sprintf("%s %s at %.0f", m.Name, m.Status, m.EndedAt.Sub(record.StartedAt).Minutes()))
	}
	assert.Equal(t, []string{"t0 passed at 5", "t1 failed at 1", "t2 infra_error at 3", "t3 passed at 4"}, timeline)
}

func TestASuitesTimeoutCancelsOneRunAndSkipsTheRest(t *testing.T) {
	_, err := newHarness(t).runSuite(1, 150*time.Second, act{Lasts: minutes(1)}, act{Lasts: minutes(5)}, act{Lasts: minutes(1)})
	code, reason := verdict.Of(err)
	assert.Equal(t, result.ExitTimeout, code)
	assert.Regexp(t, `^the suite ran past its timeout of 2m30s: t1 cancelled.*; t2 skipped$`, reason)
}

func TestAFinishHoldsForTheTestsThatBeginLater(t *testing.T) {
	record, err := newHarness(t).runSuite(1, 9*time.Hour, act{Lasts: step.Forever}, act{Lasts: minutes(5)}, act{Lasts: step.Forever})
	require.NoError(t, err)
	assert.Equal(t, 65*time.Minute, record.EndedAt.Sub(record.StartedAt).Round(time.Minute))
}

func TestUnstableTestsDecideASuiteThatHasNoOthers(t *testing.T) {
	_, err := newHarness(t).runSuite(1, 0, act{Fails: "infra"}, act{Fails: "product"})
	code, _ := verdict.Of(err)
	assert.Equal(t, result.ExitGateFailed, code)
}

func TestASuitesTimeoutIsNotTheProductsIfARunHadNoWorker(t *testing.T) {
	h := newHarness(t)
	h.absent = time.Minute
	_, err := h.runSuite(1, 150*time.Second, act{Lasts: minutes(1)}, act{Lasts: minutes(2)})
	code, _ := verdict.Of(err)
	assert.Equal(t, result.ExitInfraTimeout, code)
}
