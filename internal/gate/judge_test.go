package gate

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/wire"
	"github.com/longhaul-tests/longhaul/result"
)

func TestAPlanThatWasNotSentNeverPassesAndHidesNoFailure(t *testing.T) {
	steps := []result.Step{{ID: "load", Kind: "load", Metrics: map[string]any{"requests": 1000.0, "generator_unsent": 11.0, "availability": 0.5}}}
	gates, err := Judge(wire.JudgeInput{Gates: []string{"load.availability > 0.9"}, Steps: steps})
	require.NoError(t, err)
	require.Len(t, gates, 2)
	assert.Equal(t, []bool{false, false, false, true}, []bool{gates[0].Passed, gates[0].Inconclusive, gates[1].Passed, gates[1].Inconclusive})
	assert.Contains(t, gates[1].Reason, "left 11 of 1011 requests unsent")
}
