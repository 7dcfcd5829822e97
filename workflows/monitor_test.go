package workflows

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/metrics/gate"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

func monitored(t *testing.T, findings ...result.Finding) *harness {
	h := newHarness(t)
	fake(h, protocol.Judge, gate.Judge)
	h.conclusion = protocol.Monitored{Digest: "1", Cluster: result.Cluster{Metrics: map[string]any{"crashes": len(findings)}, Findings: findings}}
	for _, f := range h.conclusion.Cluster.Serious() {
		h.conclusion.Gates = append(h.conclusion.Gates, result.Gate{Expr: "cluster.crashes == 0", Reason: f.Reason, Inconclusive: f.Infra})
	}
	return h
}

var crash = result.Finding{Kind: result.Crash, Reason: "the proxy crashed"}

func TestAFindingFailsATestWithNoGate(t *testing.T) {
	h := monitored(t, crash)
	h.run("{cluster: local, steps: [act: {lasts: 5m}]}", result.ExitGateFailed)
	assert.Equal(t, crash.Reason, h.saved.Reason)
	assert.Equal(t, protocol.MayPass, h.course.Outlook)
	require.NotEmpty(t, h.told)
	assert.Zero(t, h.told[0].To, "it hears of a step while that runs")
	assert.Equal(t, 5*time.Minute, h.course.Steps[0].To.Sub(h.course.Steps[0].From).Round(time.Minute))
}

func TestAFindingBeyondDoubtEndsATestEarly(t *testing.T) {
	for infra, code := range map[bool]int{false: result.ExitGateFailed, true: result.ExitUnmeasured} {
		finding := crash
		finding.Infra = infra
		h := monitored(t, finding)
		h.news = h.conclusion
		statuses := h.run("{cluster: local, steps: [act: {lasts: 24h}]}", code)
		assert.NotEqual(t, result.Passed, statuses["act"])
		assert.Equal(t, protocol.HasFailed, h.course.Outlook, "the evidence is saved")
		assert.Len(t, h.saved.Gates, 1)
	}
}

func TestALostClusterExplainsAnEarlyFinding(t *testing.T) {
	h := monitored(t, crash)
	h.news, h.end = h.conclusion, protocol.ClusterEnd{Code: result.ExitLost, Reason: "its pod was evicted"}
	h.run("{cluster: local, steps: [act: {lasts: 24h}]}", result.ExitLost)
}

func TestAFailureNamesItsFirstCause(t *testing.T) {
	h := monitored(t,
		result.Finding{Kind: result.Exception, Role: result.Raylet, Minor: true, Reason: "noise"},
		result.Finding{Kind: result.Exception, Role: result.Replica, Minor: true, Reason: "replica of Model raised KeyError"})
	h.run("{cluster: local, steps: [act: {fails: product}]}", result.ExitStepFailed)
	assert.Equal(t, "act: it broke; in the cluster, replica of Model raised KeyError", h.saved.Reason)
}

func TestGatesReadTheMonitor(t *testing.T) {
	h := monitored(t, result.Finding{Minor: true})
	h.run("{cluster: local, steps: [act: {}], gates: [cluster.crashes == 1]}", result.ExitPassed)
	h = monitored(t)
	h.run("{cluster: local, steps: [act: {}], gates: [cluster.memory_mb.proxy.max < 500]}", result.ExitGateFailed)
	assert.Contains(t, h.saved.Reason, "was not measured")
}

func TestNoPassWithoutTheMonitorsConclusion(t *testing.T) {
	h := monitored(t)
	h.faults = map[string]outage{protocol.StopMonitor.Name: {verdict.New(result.ExitLost, "the monitor was lost"), 1}}
	h.run("{cluster: local, steps: [act: {}]}", result.ExitLost)
}

func TestTheMonitorCanBeTurnedOff(t *testing.T) {
	h := monitored(t, crash)
	h.run("{cluster: local, monitor: false, steps: [act: {}]}", result.ExitPassed)
	assert.Nil(t, h.saved.Cluster)
	assert.Zero(t, h.calls[protocol.StartMonitor.Name])
}
