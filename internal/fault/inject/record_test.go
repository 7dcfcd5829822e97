package inject

import (
	"bytes"
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

func TestEachFaultIsChargedTheSecondsThatItWasOpen(t *testing.T) {
	in := protocol.FaultsInput{Env: step.Env{RunID: "run", Attempt: 1, Results: t.TempDir()}, Steps: []string{"kills"}, Loads: []string{"load"}}
	s, err := store.Open(in.Env.Results)
	require.NoError(t, err)
	keys, start := store.AttemptOf("run", 1), time.Unix(1000, 0).UTC()

	// A hundred seconds with one failure each, and two before retries.
	var chunk bytes.Buffer
	require.NoError(t, json.NewEncoder(&chunk).Encode(series.Sample{Kind: series.Begin, Start: start}))
	for second := range int64(100) {
		sample := series.Sample{Kind: series.Second, From: 1000 * second, To: 1000 * (second + 1), Counts: series.Counts{Failures: 1, FirstTryFailures: 2}}
		require.NoError(t, json.NewEncoder(&chunk).Encode(sample))
	}
	require.NoError(t, store.Put(t.Context(), s, keys.Series("load").Key(1), chunk.Bytes()))

	kill := func(index int, at float64, recovery *protocol.Recovery) {
		fault := &result.Fault{Index: index, At: start.Add(time.Duration(at * float64(time.Second)))}
		require.NoError(t, store.PutJSON(t.Context(), s, keys.Kills("kills").Key(index), protocol.SlotOutcome{Fault: fault}))
		if recovery != nil {
			require.NoError(t, store.PutJSON(t.Context(), s, keys.Recovery("kills", index), recovery))
		}
	}
	kill(1, 10.5, &protocol.Recovery{AfterS: 30})
	kill(2, 20, &protocol.Recovery{AfterS: 5})
	require.NoError(t, store.PutJSON(t.Context(), s, keys.Kills("kills").Key(3), protocol.SlotOutcome{Missed: &result.MissedFault{Index: 3}}))
	kill(4, 90, &protocol.Recovery{AfterS: 3, Code: 40})
	kill(5, 200, nil)

	all, err := Collect(t.Context(), s, in)
	require.NoError(t, err)
	var failed []*int64
	for _, fault := range all.Faults {
		failed = append(failed, fault.FailedRequests)
	}
	assert.Equal(t, []*int64{new(int64(80)), new(int64(5)), new(int64(10)), nil}, failed, "the first one's outage lasts until the fourth")
	assert.EqualValues(t, 160, *all.Faults[0].FirstTryFailures)
	assert.Nil(t, all.Faults[2].RecoveredAfterS)
	assert.Len(t, all.Missed, 1)

	schedule, err := Resume(t.Context(), s, "run", result.Step{ID: "kills", Attempt: 1}, "kill")
	require.NoError(t, err)
	assert.Equal(t, []any{5, 4, []float64{30, 5}}, []any{schedule.Slots, schedule.Injected, schedule.Recoveries})
	assert.Empty(t, schedule.Open, "a new cluster has nothing to recover from")
}
