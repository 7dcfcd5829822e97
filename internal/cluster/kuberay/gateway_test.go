package kuberay

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/step"
)

func clusterAt(t *testing.T, api *httptest.Server) Cluster {
	kubeconfig := filepath.Join(t.TempDir(), "config")
	const settings = "current-context: c\ncontexts: [{name: c, context: {cluster: c}}]\nclusters: [{name: c, cluster: {server: %q}}]"
	require.NoError(t, os.WriteFile(kubeconfig, fmt.Appendf(nil, settings, api.URL), 0o600))
	pin, err := kube.Pin(step.Kubernetes{Kubeconfig: kubeconfig})
	require.NoError(t, err)
	client, err := kube.Connect(kube.Site{Pin: pin})
	require.NoError(t, err)
	return Cluster{client}
}

func TestTheGatewayTellsALostAPIServerFromALostHead(t *testing.T) {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"kind": "PodList", "apiVersion": "v1"}`)
	}))
	defer api.Close()
	gateway := httptest.NewServer(clusterAt(t, api).guardedDashboard("token"))
	defer gateway.Close()
	dashboard := ray.Client{URL: gateway.URL, Token: "token"}

	_, err := dashboard.Job(t.Context(), "job")
	require.ErrorContains(t, err, "no head pod is running")
	assert.False(t, ray.LostKubernetes(err))
	api.Close()
	_, err = dashboard.Job(t.Context(), "job")
	assert.True(t, ray.LostKubernetes(err), err)
}
