package workflows

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/verdict"
	"github.com/longhaul-tests/longhaul/internal/wire"
	"github.com/longhaul-tests/longhaul/result"
)

func announced(t *testing.T, faults map[string]fault) (h *harness, code int, told []result.Record) {
	h = newHarness(t)
	h.faults = faults
	fake(h, wire.SaveReports, nil)
	fake(h, wire.Notify, func(in wire.NotifyInput) (wire.None, error) {
		told = append(told, in.Record)
		return wire.None{}, nil
	})
	h.ExecuteWorkflow(wire.TestWorkflow, wire.Request{Test: "t.yaml", Source: "steps: [sleep: 1s]", Webhook: wire.NewWebhook("HOOK", "")})
	code, _ = verdict.Of(h.GetWorkflowError())
	return h, code, told
}

func TestReportsAndAWebhookThatKeepFailingLeaveAPass(t *testing.T) {
	always := fault{errors.New("the worker died"), 1000}
	h, code, _ := announced(t, map[string]fault{wire.SaveReports.Name: always, wire.Notify.Name: always})
	assert.Equal(t, result.ExitPassed, code)
	assert.Equal(t, []int{3, 3}, []int{h.calls[wire.SaveReports.Name], h.calls[wire.Notify.Name]})
}

func TestAWebhookHearsOfAResultThatWasNotSaved(t *testing.T) {
	h, code, told := announced(t, map[string]fault{wire.SaveRecord.Name: {verdict.New(result.ExitStore, "the disk is full"), 1000}})
	assert.Equal(t, result.ExitStore, code)
	require.Len(t, told, 1)
	assert.Equal(t, result.InfraError, told[0].Status)
	assert.Zero(t, h.calls[wire.SaveReports.Name])
}
