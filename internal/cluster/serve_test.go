package cluster_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/cluster"
	"github.com/longhaul-tests/longhaul/internal/cluster/clustertest"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray/rayjob"
	"github.com/longhaul-tests/longhaul/internal/ray/serveapp"
	"github.com/longhaul-tests/longhaul/internal/ray/serveconfig"
	"github.com/longhaul-tests/longhaul/step"
)

// recording answers as a Ray 2.54 with no GPU did, after the edits. Its app "gpu" needs one, and pip
// could not reach its index for the app "pip" and for a deployment of the app "dep".
type recording struct {
	edits   []string
	refuses bool
}

func (rec recording) RoundTrip(r *http.Request) (*http.Response, error) {
	reply, file := httptest.NewRecorder(), strings.Replace(path.Base(r.URL.Path), "applications", "serve", 1)+".json"
	if r.Method == http.MethodPut && rec.refuses {
		reply.WriteHeader(http.StatusBadRequest)
		file = "refusal.txt"
	}
	content, err := os.ReadFile(filepath.Join("testdata", file))
	if err != nil {
		return nil, err
	}
	_, _ = strings.NewReplacer(rec.edits...).WriteString(reply, string(content))
	return reply.Result(), nil
}

// recorded is a cluster whose dashboard is a recording.
type recorded struct {
	*clustertest.Fake
	recording
	// autoscales has MayGain ask the dashboard, as that of an attached cluster does.
	autoscales bool
}

func (c recorded) Dashboard() rayjob.Access { return rayjob.Access{Transport: c.recording} }

func (c recorded) Build(s step.Serve) (serveapp.App, error) {
	return serveapp.App{Config: serveconfig.Config{Applications: []serveconfig.App{{"name": s.App}}}}, nil
}

func (c recorded) MayGain(ctx context.Context, _ string, _ float64) (bool, error) {
	client, err := c.Dashboard().Client()
	if err != nil || !c.autoscales {
		return false, err
	}
	return client.MayAutoscale(ctx)
}

func serveFor(t *testing.T, limit time.Duration, c cluster.Cluster, app string) (protocol.Waited, error) {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	return cluster.Serve(ctx, c, protocol.Call[step.Serve]{Env: step.Env{Workspace: t.TempDir()}, Config: builtIn(app)})
}

func TestAnAppsRuntimeEnvNamesItsCause(t *testing.T) {
	for _, app := range []string{"pip", "dep"} {
		_, err := serveFor(t, time.Minute, recorded{}, app)
		code, reason := verdict.Of(err)
		assert.Equal(t, 14, code)
		assert.Regexp(t, "^the app "+app+" did not deploy: .*index cannot be reached: .*Connection refused", reason)
	}
	_, err := serveFor(t, time.Minute, recorded{recording: recording{refuses: true}}, "file")
	code, reason := verdict.Of(err)
	assert.Equal(t, 11, code)
	assert.Contains(t, reason, "requirements.txt is not a valid file")
}

func TestAReplicaThatFitsNowhereIsAwaitedOnlyIfANodeCanCome(t *testing.T) {
	for name, c := range map[string]struct {
		autoscales     bool
		edits          []string
		givesUp, lacks bool
	}{
		"no such node can join": {false, nil, true, true},
		"no autoscaler":         {true, nil, true, true},
		"an autoscaler":         {true, []string{`: "node_`, `: "head_`}, false, true},
		"Ray is silent":         {true, []string{"clusterStatus", "other"}, false, true},
		"a node has a GPU":      {false, []string{`"node_0"`, `"GPU"`}, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				waited, err := serveFor(t, 20*time.Second, recorded{recording: recording{edits: c.edits}, autoscales: c.autoscales}, "gpu")
				if code, reason := verdict.Of(err); c.givesUp {
					assert.Equal(t, 33, code, reason)
					assert.Equal(t, 15*time.Second, time.Since(began), "a node that is starting has had the time to join")
				} else {
					require.ErrorIs(t, err, context.DeadlineExceeded)
				}
				assert.Equal(t, c.lacks, waited.Lacking == "a replica of M needs 1 GPU, which no node has", waited.Lacking)
			})
		})
	}
}
