package clustertest

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/cluster"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Subject is a cluster that has not been started.
type Subject struct {
	Env  step.Env
	Spec cluster.Spec
	// Open opens it anew, as each activity does.
	Open func(step.Env) cluster.Cluster
	// Shared says that it is somebody else's, and outlives the run.
	Shared bool
}

// Contract checks what cluster.Cluster promises, and its optional interfaces if the kind has them.
func Contract(t *testing.T, newSubject func(*testing.T) Subject) {
	t.Run("one that never started is destroyed", func(t *testing.T) {
		s := newSubject(t)
		assert.False(t, verdict.Has(s.open().Health(t.Context())), "it has not died")
		s.destroy(t)
	})
	t.Run("each call may be repeated", func(t *testing.T) {
		s := newSubject(t)
		t.Cleanup(func() { _, _ = s.open().Destroy(context.Background()) })
		dashboard := s.start(t)
		assert.Zero(t, cluster.Inspect(t.Context(), s.open()), "it is healthy, and its logs are saved")
		s.deploy(t, dashboard)
		s.scale(t, dashboard)
		s.destroy(t)
		status, err := dashboard.Serve(t.Context())
		assert.Empty(t, status.Applications)
		assert.Equal(t, s.Shared, err == nil, "only a shared cluster still answers: %v", err)
		assert.Equal(t, s.Shared, !verdict.Has(s.open().Health(t.Context())), "only a shared cluster is still alive")
	})
}

func (s *Subject) open() cluster.Cluster { return s.Open(s.Env) }

func (s *Subject) start(t *testing.T) ray.Client {
	first, err := s.open().Start(t.Context(), s.Spec)
	require.NoError(t, err)
	second, err := s.open().Start(t.Context(), s.Spec)
	require.NoError(t, err)
	require.Equal(t, first, second)
	s.Env.DashboardURL, s.Env.ServeURL = first.DashboardURL, first.ServeURL
	dashboard, err := s.open().Dashboard().Client()
	require.NoError(t, err)
	nodes, err := dashboard.LiveNodes(t.Context())
	require.NoError(t, err)
	require.True(t, slices.ContainsFunc(nodes, func(n ray.Node) bool { return n.IsHead }), "the head is alive")
	return dashboard
}

// deploy sends the first app again after the others, which must all stay.
func (s *Subject) deploy(t *testing.T, dashboard ray.Client) {
	if _, ok := s.open().(cluster.Deployer); !ok {
		return
	}
	for _, app := range append(slices.Clone(s.Spec.Apps), s.Spec.Apps[0]) {
		waited, err := cluster.Serve(t.Context(), s.open(), protocol.Call[step.Serve]{Env: s.Env, StepID: app.App, Config: app})
		require.NoError(t, err)
		assert.Equal(t, app.Replicas, waited.Output.Metrics["replicas"])
	}
	status, err := dashboard.Serve(t.Context())
	require.NoError(t, err)
	assert.Len(t, status.Applications, len(s.Spec.Apps))
}

func (s *Subject) scale(t *testing.T, dashboard ray.Client) {
	scaler, ok := s.open().(cluster.Scaler)
	if !ok {
		return
	}
	possible, err := scaler.MayGain(t.Context(), "unobtainium", 1)
	require.NoError(t, err)
	assert.False(t, possible && !s.Shared, "no node of the run's own has a resource that nobody named")
	nodes, err := dashboard.LiveNodes(t.Context())
	require.NoError(t, err)
	goal := protocol.ScaleGoal{Scale: step.Scale{Nodes: len(nodes) + 1, Step: 1, StallTimeout: step.Duration(5 * time.Minute)}}
	for range 2 {
		waited, err := cluster.Scale(t.Context(), s.open(), protocol.Call[protocol.ScaleGoal]{Env: s.Env, StepID: "scale", Config: goal})
		if code, reason := verdict.Of(err); scaler.Scalable() {
			require.Zero(t, code, reason)
			assert.Equal(t, goal.Nodes, waited.Output.Metrics["nodes"])
		} else {
			assert.Equal(t, result.ExitNodesTimeout, code, reason)
		}
	}
}

func (s *Subject) destroy(t *testing.T) {
	for range 2 {
		end, err := s.open().Destroy(t.Context())
		require.NoError(t, err)
		assert.Zero(t, end, "it had not died, and nothing is left")
	}
}
