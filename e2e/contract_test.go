package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/catalog"
	"github.com/longhaul-tests/longhaul/internal/cluster"
	"github.com/longhaul-tests/longhaul/internal/cluster/cleanup"
	"github.com/longhaul-tests/longhaul/internal/cluster/clustertest"
	"github.com/longhaul-tests/longhaul/internal/cluster/kinds"
	"github.com/longhaul-tests/longhaul/internal/cluster/kuberay"
	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/kube/manifest"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/home"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/step"
	"github.com/longhaul-tests/longhaul/workflows"
)

// These tests hold each kind of cluster to the contract that the fake keeps. They call the
// kinds in this process, whose binary then serves as the helpers.

// newSubject does for a test file what a run does before it starts its cluster.
func newSubject(t *testing.T, clusterField string) clustertest.Subject {
	kindsOfStep, err := workflows.Kinds()
	require.NoError(t, err)
	source := "cluster: " + clusterField + "\nsteps: [serve: {app: echo, replicas: 1}, serve: {app: hey, replicas: 1}]"
	plan, err := catalog.Resolve(protocol.Request{Source: source}, kindsOfStep)
	require.NoError(t, err)

	h := machine.Host{Home: home.Home{Dir: t.TempDir(), Cache: cache}}
	root, err := h.Home.Workspaces()
	require.NoError(t, err)
	w := machine.NewWorkspace(root, "contract", 1)
	env := step.Env{RunID: "contract", Attempt: 1, Workspace: string(w), Results: h.Home.Results(), Deadline: time.Now().Add(time.Hour)}
	if plan.Kubernetes {
		ref, err := kube.Pin(manifest.Destination(plan, manifest.NameOf(env)))
		require.NoError(t, err)
		env.Kubernetes = &ref
	}
	claim := machine.Claim{Env: env, Cluster: plan.Cluster.Kind()}
	require.NoError(t, w.Create())
	require.NoError(t, w.ChangeClaim(t.Context(), func(c *machine.Claim) error { *c = claim; return nil }))
	t.Cleanup(func() { assert.NoError(t, cleanup.Teardown(context.Background(), h, claim)) })

	open := func(env step.Env) machine.Run {
		run, err := h.Open(env)
		require.NoError(t, err)
		return run
	}
	if plan.Kubernetes {
		_, err := kuberay.NewTarget(open(env)).Prepare(t.Context(), plan, "machine")
		require.NoError(t, err)
	}
	return clustertest.Subject{
		Env:  env,
		Spec: cluster.Spec{Cluster: *plan.Cluster, Apps: protocol.ConfigsOf[step.Serve](plan, "serve")},
		Open: func(env step.Env) cluster.Cluster {
			c, err := kinds.Open(open(env))
			require.NoError(t, err)
			return c
		},
	}
}

func newLocalSubject(t *testing.T) clustertest.Subject {
	return newSubject(t, fmt.Sprintf("{local: {python: %q, cpus: 16}}", need(t, rayPython)))
}

func TestALocalClusterKeepsTheContract(t *testing.T) {
	defer heavy(t)()
	clustertest.Contract(t, newLocalSubject)
}

func TestAnAttachedClusterKeepsTheContract(t *testing.T) {
	defer heavy(t)()
	owner := newLocalSubject(t)
	theirs, err := owner.Open(owner.Env).Start(t.Context(), owner.Spec)
	require.NoError(t, err)
	token, err := os.ReadFile(owner.Open(owner.Env).Dashboard().TokenPath)
	require.NoError(t, err)
	clustertest.Contract(t, func(t *testing.T) clustertest.Subject {
		const field = "{attach: {address: %q, serve_url: %q, headers: {Authorization: Bearer %s}}}"
		s := newSubject(t, fmt.Sprintf(field, theirs.DashboardURL, theirs.ServeURL, token))
		s.Shared = true
		return s
	})
}

func TestAKubeRayClusterKeepsTheContract(t *testing.T) {
	defer heavy(t)()
	k := newKubeUser(t)
	clustertest.Contract(t, func(t *testing.T) clustertest.Subject {
		return newSubject(t, fmt.Sprintf("{kuberay: {kubeconfig: %q, image: %q, cpus: 16}}", filepath.Join(k.dir, "kubeconfig"), *rayImage))
	})
}
