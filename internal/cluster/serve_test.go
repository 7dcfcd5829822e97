package cluster

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/internal/ray/serveconfig"
)

// recordedRay answers as a Ray 2.54 with no GPU did, after the edits. Its app "gpu" needs one, and pip
// could not reach its index for the app "pip" and for a deployment of the app "dep".
func recordedRay(t *testing.T, edits ...string) (ray.Client, ray.ServeStatus) {
	dashboard := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		file := strings.Replace(path.Base(r.URL.Path), "applications", "serve", 1) + ".json"
		if r.Method == http.MethodPut {
			w.WriteHeader(http.StatusBadRequest)
			file = "refusal.txt"
		}
		content, err := os.ReadFile(filepath.Join("testdata", file))
		assert.NoError(t, err)
		_, _ = strings.NewReplacer(edits...).WriteString(w, string(content))
	}))
	t.Cleanup(dashboard.Close)
	client := ray.Client{URL: dashboard.URL}
	status, err := client.Serve(t.Context())
	require.NoError(t, err)
	return client, status
}

func configOf(app string) serveconfig.Config {
	return serveconfig.Config{Applications: []serveconfig.App{{"name": app}}}
}

func TestAnAppsRuntimeEnvNamesItsCause(t *testing.T) {
	client, status := recordedRay(t)
	for _, app := range []string{"pip", "dep"} {
		_, err := readiness(status, configOf(app))
		code, reason := verdict.Of(err)
		assert.Equal(t, 14, code)
		assert.Regexp(t, "^the app "+app+" did not deploy: .*index cannot be reached: .*Connection refused", reason)
	}
	code, reason := verdict.Of(replaceApps(t.Context(), client, configOf("file"), func(context.Context, map[string]any) error { return nil }))
	assert.Equal(t, 11, code)
	assert.Contains(t, reason, "requirements.txt is not a valid file")
}

func TestAReplicaThatFitsNowhereIsAwaitedOnlyIfANodeCanCome(t *testing.T) {
	for name, c := range map[string]struct {
		cluster target
		edits   []string
		code    int
		lacks   bool
	}{
		"local":                       {localCluster{}, nil, 33, true},
		"attached":                    {attachedCluster{}, nil, 33, true},
		"attached with an autoscaler": {attachedCluster{}, []string{`: "node_`, `: "head_`}, 0, true},
		"attached, and Ray is silent": {attachedCluster{}, []string{"clusterStatus", "other"}, 0, true},
		"a node has a GPU":            {localCluster{}, []string{`"node_0"`, `"GPU"`}, 0, false},
	} {
		t.Run(name, func(t *testing.T) {
			client, status := recordedRay(t, c.edits...)
			room, now := placement{cluster: c.cluster, client: client}, time.Now()
			require.NoError(t, room.check(t.Context(), status, configOf("gpu"), now))
			code, reason := verdict.Of(room.check(t.Context(), status, configOf("gpu"), now.Add(joinWithin)))
			assert.Equal(t, c.code, code, reason)
			assert.Equal(t, c.lacks, room.lack == "a replica of M needs 1 GPU, which no node has", room.lack)
		})
	}
}
