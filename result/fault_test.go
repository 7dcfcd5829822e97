package result

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAFailedRunNamesTheFaultsToRepeat(t *testing.T) {
	r := Record{Status: Failed, Steps: []Step{{ID: "chaos", Metrics: map[string]any{"seed": 1928093137.0}}}}
	for i, cost := range []int64{0, 3, 90, 1} {
		r.Faults = append(r.Faults, Fault{Step: "chaos", Index: 16 + i, Kind: "kill", RecoveredAfterS: new(1.0), FailedRequests: &cost})
	}
	assert.Equal(t, "seed: 1928093137, only: [17, 18]", r.RepeatFaults())
	r.Faults[3].RecoveredAfterS = nil
	assert.Equal(t, "seed: 1928093137, only: [18, 19]", r.RepeatFaults())
	r.Status = Passed
	assert.Empty(t, r.RepeatFaults())
}
