package workflows

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

func announced(t *testing.T, faults map[string]outage) (h *harness, code int, told []result.Record) {
	h = newHarness(t)
	h.faults = faults
	fake(h, protocol.SaveReports, nil)
	fake(h, protocol.Notify, func(in protocol.NotifyInput) (protocol.None, error) {
		told = append(told, in.Record)
		return protocol.None{}, nil
	})
	h.ExecuteWorkflow(protocol.TestWorkflow, protocol.Request{Test: "t.yaml", Source: "steps: [sleep: 1s]", Webhook: protocol.NewWebhook("HOOK", "")})
	code, _ = verdict.Of(h.GetWorkflowError())
	return h, code, told
}

func TestReportsAndAWebhookThatKeepFailingLeaveAPass(t *testing.T) {
	always := outage{errors.New("the worker died"), 1000}
	h, code, _ := announced(t, map[string]outage{protocol.SaveReports.Name: always, protocol.Notify.Name: always})
	assert.Equal(t, result.ExitPassed, code)
	assert.Equal(t, []int{3, 3}, []int{h.calls[protocol.SaveReports.Name], h.calls[protocol.Notify.Name]})
}

func TestAWebhookHearsOfAResultThatWasNotSaved(t *testing.T) {
	h, code, told := announced(t, map[string]outage{protocol.SaveRecord.Name: {verdict.New(result.ExitStore, "the disk is full"), 1000}})
	assert.Equal(t, result.ExitStore, code)
	require.Len(t, told, 1)
	assert.Equal(t, result.InfraError, told[0].Status)
	assert.Zero(t, h.calls[protocol.SaveReports.Name])
}
