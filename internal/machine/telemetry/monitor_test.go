package telemetry

import (
	"context"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/home"
)

func TestItIsAliveBeforeItIsReadyAndTakesAnyTags(t *testing.T) {
	m, err := Listen("127.0.0.1:0", home.Home{Dir: t.TempDir()})
	require.NoError(t, err)
	defer m.Close()
	get := func(path string, status int) string {
		resp, err := http.Get("http://" + m.Address + path)
		require.NoError(t, err)
		defer func() { _ = resp.Body.Close() }()
		body, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		assert.Equal(t, status, resp.StatusCode, path)
		return string(body)
	}
	get("/healthz", http.StatusOK)
	assert.Contains(t, get("/readyz", http.StatusServiceUnavailable), "starting")
	m.SetReadiness(func(context.Context) error { return nil })
	get("/readyz", http.StatusOK)

	tagged := m.Metrics.WithTags(map[string]string{"namespace": "a\"\xff", "unknown": "x"})
	tagged.Counter("calls").Inc(2)
	tagged.WithTags(map[string]string{"status": "ok"}).Counter("calls").Inc(3)
	tagged.Timer("wait").Record(1500 * time.Millisecond)
	tagged.Gauge("calls_total").Update(1) // The name is taken.
	metrics := get("/metrics", http.StatusOK)
	assert.Regexp(t, `(?m)^calls_total\{.*namespace="a\\"\?".*status="".*\} 2$`, metrics)
	assert.Regexp(t, `(?m)^calls_total\{.*namespace="a\\"\?".*status="ok".*\} 3$`, metrics)
	assert.Regexp(t, `(?m)^wait_seconds_sum\{.*\} 1.5$`, metrics)
}

func TestAnAttemptWithTwoWorkspacesCountsOnce(t *testing.T) {
	folders := home.Home{Dir: t.TempDir()}
	root, err := folders.Workspaces()
	require.NoError(t, err)
	for _, id := range []string{"v2.1", "v2.1", "v2.2"} {
		require.NoError(t, machine.NewWorkspace(root, id, 1).Create())
	}
	assert.Equal(t, 2, openRuns(folders))
}
