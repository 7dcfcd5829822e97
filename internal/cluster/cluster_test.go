package cluster_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/cluster"
	"github.com/longhaul-tests/longhaul/internal/cluster/clustertest"
	"github.com/longhaul-tests/longhaul/step"
)

func newFake(t *testing.T) *clustertest.Fake {
	f := &clustertest.Fake{CodeDir: t.TempDir()}
	_, err := f.Start(t.Context(), cluster.Spec{})
	require.NoError(t, err)
	return f
}

func builtIn(app string) step.Serve {
	return step.Serve{App: app, Replicas: 1, Sleep: new(step.Duration), BatchWait: new(step.Duration)}
}

func TestTheFakeKeepsTheContract(t *testing.T) {
	clustertest.Contract(t, func(t *testing.T) clustertest.Subject {
		f := &clustertest.Fake{CodeDir: t.TempDir()}
		return clustertest.Subject{
			Env:  step.Env{Workspace: t.TempDir()},
			Spec: cluster.Spec{Apps: []step.Serve{builtIn("echo"), builtIn("hey")}},
			Open: func(step.Env) cluster.Cluster { return f },
		}
	})
}
