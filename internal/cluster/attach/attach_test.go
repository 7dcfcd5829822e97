package attach

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/cluster"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
)

func TestAClusterWithTokensOffGetsNone(t *testing.T) {
	dashboard := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header["Authorization"] != nil {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = io.WriteString(w, "{}")
	}))
	defer dashboard.Close()
	t.Setenv("RAY_AUTH_TOKEN", "that-of-another-cluster")
	run := machine.Run{Workspace: machine.Workspace(t.TempDir())}
	c, err := Open(run)
	require.NoError(t, err)
	e, err := c.Start(t.Context(), cluster.Spec{Cluster: protocol.Cluster{Attach: &protocol.AttachCluster{Address: dashboard.URL}}})
	require.NoError(t, err)
	assert.Contains(t, e.Env, "RAY_AUTH_MODE=disabled")

	c, err = Open(run)
	require.NoError(t, err)
	client, err := c.Dashboard().Client()
	require.NoError(t, err)
	assert.Empty(t, client.Token)
}
