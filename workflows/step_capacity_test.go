package workflows

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul-tests/longhaul/internal/metrics/gate"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/step"
)

func TestCapacityBlamesWhoReachedTheLimit(t *testing.T) {
	for name, c := range map[string]struct {
		beyond map[string]any
		lasts  bool
		code   int
		says   string
	}{
		"a slow service":          {map[string]any{"latency_p99_ms": 900.0}, false, 0, ""},
		"one that fails quickly":  {map[string]any{"availability": 0.5, "failures": 500.0}, false, 0, ""},
		"one that stays slow":     {map[string]any{"latency_p99_ms": 900.0, "latency_p50_ms": 800.0}, true, 40, "has not recovered"},
		"a generator out of CPU":  {map[string]any{"latency_p99_ms": 900.0, "generator_saturated_s": 30.0}, false, 17, "the generator reached its limit"},
		"one out of connections":  {map[string]any{"latency_p99_ms": 900.0}, false, 17, "all of its 1 connections"},
		"one that leaves out 10%": {map[string]any{"generator_unsent": 100.0}, false, 17, "the generator reached its limit"},
	} {
		t.Run(name, func(t *testing.T) {
			h, overloaded := newHarness(t), false
			fake(h, protocol.JudgeTrial, gate.JudgeTrial)
			fake(h, protocol.CollectLoad, func(in protocol.CollectInput) (protocol.Collected, error) {
				m := map[string]any{
					"requests": 1000.0, "failures": 0.0, "availability": 1.0, "duration_s": 30.0, "latency_p50_ms": 5.0, "latency_p99_ms": 9.0,
					"outage_s": 0.0, "outage_total_s": 0.0, "outage_at_end_s": 0.0,
				}
				if overloaded = in.Config.Rate > 333 || overloaded && c.lasts; overloaded {
					maps.Copy(m, c.beyond)
				}
				return protocol.Collected{Ended: true, Output: step.Output{Metrics: m}}, nil
			})
			pool := map[bool]string{true: ", connections: 1"}[name == "one out of connections"]
			h.run("steps: [capacity: {url: 'http://host/', from: 10, to: 2000, holds: latency_p99_ms < 200"+pool+"}]", c.code)
			assert.Contains(t, h.saved.Reason, c.says)
			if c.code == 0 {
				assert.InDelta(t, 328, h.saved.Steps[0].Metrics["max_rate"], 5)
			}
		})
	}
}
