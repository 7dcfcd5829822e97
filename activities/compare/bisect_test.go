package compare

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/step"
	"github.com/longhaul-tests/longhaul/workflows"
)

func TestARunOfATagThatMayHaveMovedIsNotReused(t *testing.T) {
	kinds, err := workflows.Kinds()
	require.NoError(t, err)
	// reused stores a run of each value, as of the bisect "earlier", and gives the values that a bisect takes.
	reused := func(id, source string, asked protocol.BisectRequest) (values []string) {
		asked.Param = "v"
		in := protocol.StoredTrialsInput{
			Env:     step.Env{RunID: id, Results: t.TempDir()},
			Request: protocol.Request{Test: "t.yaml", Source: "steps: [sleep: 1s]\n" + source, Bisect: &asked},
		}
		s, err := store.Open(in.Env.Results)
		require.NoError(t, err)
		plans, err := bisector{kinds: kinds}.plans(t.Context(), in.Request)
		require.NoError(t, err)
		for i, plan := range plans {
			at := time.Unix(int64(i+1), 0)
			record := plan.NewRecord("run-"+asked.Values[i], 1, map[string]string{protocol.BisectLabel: "earlier"}, at).Ended(0, "", at)
			require.NoError(t, store.PutJSON(t.Context(), s, store.RecordKey(record.ID), record))
		}
		trials, err := bisector{kinds: kinds}.stored(t.Context(), in)
		require.NoError(t, err)
		for _, trial := range trials {
			values = append(values, asked.Values[trial.Index])
		}
		return values
	}
	const plain = "params: {v: ''}"
	fixed := []string{"41", "20ms", "2.54.0", "2.55.0rc1", "6fa1b2c", "rayproject/ray:2.54.0-py312", "app@sha256:" + strings.Repeat("a", 64)}
	all := append([]string{"main", "v1", "rayproject/ray:nightly", "app:1.2"}, fixed...)
	assert.Equal(t, fixed, reused("new", plain, protocol.BisectRequest{Values: all}))
	assert.Equal(t, all, reused("new", plain, protocol.BisectRequest{Values: all, TrustTags: true}))
	assert.Equal(t, all, reused("earlier", plain, protocol.BisectRequest{Values: all}), "a retry keeps its own runs")

	numbers := protocol.BisectRequest{Values: []string{"1", "2"}}
	assert.Empty(t, reused("new", "params: {v: '', branch: main}\nunder_test: [branch]", numbers))
	assert.Empty(t, reused("new", plain+"\ncluster: {kuberay: {image: 'app:${{ v }}'}}", numbers))
	assert.Len(t, reused("new", plain+"\ncluster: {kuberay: {ray_version: 2.54.0}}", numbers), 2)
}
