package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul-tests/longhaul/result"
)

// stagedStreams are the fields of a load of 12 and then 24 streams, each with as many lines as its body says.
func (u *user) stagedStreams() string {
	return fmt.Sprintf("method: PUT, stream: lines, request_bodies: %s, request_timeout: 1m, max_unmeasured: 5m, "+
		"stages: [{name: low, duration: 2s, rate: 6}, {name: high, duration: 2s, rate: 12}]", u.write("lines.jsonl", "3\n5\n"))
}

func assertStagedStreams(t *testing.T, record result.Record, id string) {
	t.Helper()
	requests := metric(t, record, id, "requests")
	assert.Zero(t, metric(t, record, id, "failures"))
	assert.InEpsilon(t, 4*requests, metric(t, record, id, "tokens"), 0.2, "the two bodies take turns")
	assert.Positive(t, metric(t, record, id, "ttft_p50_ms"))
	stages, _ := stepOf(record, id).Metrics["stages"].(map[string]any)
	assert.Len(t, stages, 2)
}

// liner streams as many lines as a request's body says.
func liner(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var lines int
		_, _ = fmt.Fscan(r.Body, &lines)
		_, _ = fmt.Fprint(w, strings.Repeat("{}\n", lines))
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// The service's limit is one of arithmetic, so it holds on a busy machine too.
func TestCapacityFindsAKnownLimitThroughACrash(t *testing.T) {
	defer heavy(t)()
	const limit, burst = 150, 6
	var mu sync.Mutex
	var requests atomic.Int64
	var busyUntil time.Time
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		requests.Add(1)
		if now := time.Now(); busyUntil.Before(now) {
			busyUntil = now
		} else if busyUntil.Sub(now) > burst*time.Second/limit {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		busyUntil = busyUntil.Add(time.Second / limit)
	}))
	defer service.Close()
	u := newUser(t)
	run := u.start("run", "--id", "limit", "--json", u.write("test.yaml", `
steps: [capacity: {url: %q, from: 110, to: 400, trial: 3s, holds: availability > 0.995}]`, service.URL))
	eventually(t, "the second trial is under way", func() bool { return requests.Load() > 500 })
	u.signal("--embedded-run", syscall.SIGKILL)

	record := run.exits(0).record()
	assert.InEpsilon(t, limit, metric(t, record, "capacity", "max_rate"), 0.05)
	assert.Equal(t, "capacity_max_rate", record.PerfMetrics[0].Name)
	assert.Contains(t, u.expect(0, "report", "limit", "--format", "html").stdout.String(), "Latency against rate")
	t.Logf("%v in %d trials", record.PerfMetrics[0].Value, len(record.Steps[0].Trials))
}

func TestServeStreamSmoke(t *testing.T) {
	defer heavy(t)()
	u := newRayUser(t)
	const body = `{"max_tokens": 5}` + "\n"
	bodies := u.write("bodies.jsonl", "%s", strings.Repeat(body, 30)+`{"max_tokens": 5, "stall_s": 2}`+"\n"+strings.Repeat(body, 69))
	record := u.verdict(0, "run", "serve-stream", "--size", "smoke", "--id", "stream", "--set", "request_bodies="+bodies, "--set", "max_chunk_gap_ms=9000")
	assert.Greater(t, metric(t, record, "traffic", "chunk_gap_max_ms"), 1900.0, "one stream in a hundred stalls")
	assert.Less(t, metric(t, record, "traffic", "chunk_gap_p50_ms"), 1000.0)
	assert.GreaterOrEqual(t, metric(t, record, "traffic", "ttft_p50_ms"), 50.0, "the role comes at once, and is no token")
	assert.Positive(t, metric(t, record, "traffic", "disconnects"))
	assert.Contains(t, u.expect(0, "report", "stream", "--format", "html").stdout.String(), "Tokens a second")
}

func TestServeAutoscaleSmoke(t *testing.T) {
	defer heavy(t)()
	record := newRayUser(t).verdict(0, "run", "serve-autoscale", "--size", "smoke")
	stages, _ := stepOf(record, "traffic").Metrics["stages"].(map[string]any)
	assert.Len(t, stages, 3)
	assert.Positive(t, metric(t, record, "up", "duration_s"))
}
