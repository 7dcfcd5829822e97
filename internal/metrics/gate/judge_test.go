package gate

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

func TestAPlanThatWasNotSentNeverPassesAndHidesNoFailure(t *testing.T) {
	steps := []result.Step{{ID: "load", Kind: "load", Metrics: map[string]any{"requests": 1000.0, "generator_unsent": 11.0, "availability": 0.5}}}
	gates, err := Judge(protocol.JudgeInput{Gates: []string{"load.availability > 0.9"}, Steps: steps})
	require.NoError(t, err)
	require.Len(t, gates, 2)
	assert.Equal(t, []bool{false, false, false, true}, []bool{gates[0].Passed, gates[0].Inconclusive, gates[1].Passed, gates[1].Inconclusive})
	assert.Contains(t, gates[1].Reason, "left 11 of 1011 requests unsent")
}

func TestTheDefaultGatesOfALoad(t *testing.T) {
	var outline step.Outline
	(&step.Load{Duration: step.Forever}).Outline(&outline)
	in := protocol.JudgeInput{Guards: protocol.GuardsOf("my-load", outline.DefaultGates)}
	for name, c := range map[string]struct {
		metrics      map[string]any
		reason       string
		inconclusive bool
	}{
		"healthy":     {metrics: map[string]any{"availability": 0.99, "outage_s": 7.0, "outage_total_s": 7.0}},
		"always slow": {metrics: map[string]any{"outage_s": 2.1, "outage_total_s": 3.0, "duration_s": 3.0, "latency_p50_ms": 2000.0}},
		"failing": {
			metrics: map[string]any{"availability": 0.9899},
			reason:  `my-load: availability was 0.9899, and with no gate on availability or failures a load needs 0.99 (986 requests failed with status 503, "busy")`,
		},
		"frozen":      {metrics: map[string]any{"outage_s": 10.0, "outage_total_s": 10.0}, reason: "no good reply for 10 s, and with no gate on outages the limit is 7.5 s"},
		"stuttering":  {metrics: map[string]any{"outage_s": 4.0, "outage_total_s": 8.0}, reason: "outages add up to 8 s"},
		"down at end": {metrics: map[string]any{"outage_at_end_s": 0.2}, reason: "down or frozen when the load ended"},
		"short":       {metrics: map[string]any{"duration_s": 0.5}, reason: "ended after 0.5 s", inconclusive: true},
		"few":         {metrics: map[string]any{"requests": 6.0}, reason: "ended after 6 requests", inconclusive: true},
		"few and bad": {metrics: map[string]any{"requests": 6.0, "availability": 0.5}, reason: "availability was 0.5"},
	} {
		metrics := map[string]any{
			"requests": 1e5, "availability": 1.0, "duration_s": 30.0, "latency_p50_ms": 10.0, "outage_s": 0.0, "outage_total_s": 0.0, "outage_at_end_s": 0.0,
		}
		maps.Copy(metrics, c.metrics)
		in.Steps = []result.Step{{
			ID: "my-load", Metrics: metrics, Errors: map[string]int64{"status 503": 986, "timeout": 1},
			ErrorExamples: map[string]string{"status 503": `status 503, "busy"`, "timeout": "no reply"},
		}}
		gates, err := Judge(in)
		require.NoError(t, err)
		if c.reason == "" {
			assert.Empty(t, gates, name)
		} else if assert.Len(t, gates, 1, name) {
			assert.Contains(t, gates[0].Reason, c.reason, name)
			assert.Equal(t, c.inconclusive, gates[0].Inconclusive, name)
		}
	}
}

func TestAGateOnDecayWithNothingToCompareIsInconclusive(t *testing.T) {
	gates, err := Judge(protocol.JudgeInput{
		Gates: []string{"load.last_round_throughput >= load.first_round_throughput"},
		Steps: []result.Step{{ID: "load", Kind: "load", Metrics: map[string]any{"rounds": 1.0}}},
	})
	require.NoError(t, err)
	assert.False(t, gates[0].Passed)
	assert.True(t, gates[0].Inconclusive)
}

func TestAFailedRunShowsTheGatesThatCanBeJudged(t *testing.T) {
	n := map[string]any{"n": 1.0}
	gates, err := Judge(protocol.JudgeInput{
		Unfinished: true, Gates: []string{"done.n == 1", "broken.n == 2", "broken.absent == 1", "cut.n == 1", "(never.n ?? 0) == 0"},
		Steps: []result.Step{
			{ID: "done", Status: result.Passed, Metrics: n}, {ID: "broken", Status: result.Failed, Metrics: n},
			{ID: "cut", Status: result.Cancelled, Metrics: n}, {ID: "never", Status: result.Pending},
		},
	})
	require.NoError(t, err)
	passed := map[string]bool{}
	for _, g := range gates {
		passed[g.Expr] = g.Passed
	}
	assert.Equal(t, map[string]bool{"done.n == 1": true, "broken.n == 2": false}, passed)
}
