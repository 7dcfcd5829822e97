package cluster_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/cluster"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/step"
)

func scaleTo(ctx context.Context, c cluster.Cluster, goal protocol.ScaleGoal) (protocol.Waited, error) {
	goal.Step, goal.StallTimeout = 1000, step.Duration(time.Minute)
	return cluster.Scale(ctx, c, protocol.Call[protocol.ScaleGoal]{Config: goal})
}

func TestTwentyThousandActorsTakeFourThousandCPUsInStepsOfAThousand(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFake(t)
		waited, err := scaleTo(t.Context(), f, protocol.ScaleGoal{Scale: step.Scale{CPUs: 20_000 * 0.2}, BesideHead: true})
		require.NoError(t, err)
		assert.Equal(t, []cluster.Size{{CPUs: 1008}, {CPUs: 2008}, {CPUs: 3008}, {CPUs: 4008}}, f.Asked)
		assert.Equal(t, map[string]any{"cpus": 4008.0, "nodes": 2001}, waited.Output.Metrics)
		assert.Greater(t, len(f.Ray.Dead), 600)
	})
}

func TestTwoThousandNodesAreLiveOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, goal := newFake(t), protocol.ScaleGoal{Scale: step.Scale{Nodes: 2000}}
		_, err := scaleTo(t.Context(), f, goal)
		require.NoError(t, err)
		assert.Len(t, f.Ray.Live, 2000)

		f.Ray.MostRows = 1500
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		waited, _ := scaleTo(ctx, f, goal)
		assert.Equal(t, "the dashboard lists only 1500 of the live nodes", waited.Lacking)
	})
}

func TestAClusterThatIsNotOursIsNotAsked(t *testing.T) {
	f := newFake(t)
	f.Fixed = true
	_, err := scaleTo(t.Context(), f, protocol.ScaleGoal{Scale: step.Scale{CPUs: 40 * 0.2}, BesideHead: true})
	require.NoError(t, err)
	_, err = scaleTo(t.Context(), f, protocol.ScaleGoal{Scale: step.Scale{CPUs: 9}})
	assert.ErrorContains(t, err, "the cluster has 8 of 9 CPUs, on 1 live nodes, and scaling one that is attached needs allow_scaling")
	assert.Empty(t, f.Asked)
}

func TestAClusterThatStopsGrowingSaysWhatItReached(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFake(t)
		f.MostNodes = 701
		_, err := scaleTo(t.Context(), f, protocol.ScaleGoal{Scale: step.Scale{CPUs: 4000}})
		code, reason := verdict.Of(err)
		assert.Equal(t, 33, code)
		assert.Equal(t, "the cluster stopped growing at 1408 of 4000 CPUs, on 701 live nodes: nothing was added for 1m: no quota", reason)
	})
}
