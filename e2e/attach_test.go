package e2e

import (
	"encoding/json"
	"flag"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/ray"
)

var outage = flag.Duration("outage", 8*time.Second, "how long the dashboard answers 502 in the middle of a job")

// hosted is somebody else's Ray: two nodes with a token, an app and a job of theirs, behind
// a proxy that asks for a header.
type hosted struct {
	owner  *user
	direct ray.Client
}

const ownersJob = `python -c "import ray, time; from ray.autoscaler.sdk import request_resources as r; ray.init(); r(bundles=[{'theirs': 1}]); print('asked'); time.sleep(3600)"`

func newHosted(t *testing.T) *hosted {
	h := &hosted{owner: newRayUser(t)}
	need(t, wrk)
	h.owner.setenv(`TOKEN=PLANTED$a "b"/PLANTED`)
	run := h.owner.start("run", "--id", "theirs", h.owner.write("test.yaml", `
cluster: {local: {nodes: 2}}
steps:
  - serve: echo
  - job: {run: printenv T, env: {T: {env: TOKEN}}}
  - command: echo "$RAY_API_SERVER_ADDRESS $(cat "$RAY_AUTH_TOKEN_PATH")" | tee cluster
  - sleep: 1h
`))
	t.Cleanup(func() {
		run.signal(syscall.SIGINT).exits(130)
		assert.Contains(t, h.owner.expect(0, "logs", "theirs", "--cluster").stdout.String(), `"T": "***"`, "Ray logs a job's variables")
		assertNowhereIn(t, filepath.Join(h.owner.home, "results"), "PLANTED", h.direct.Token)
	})
	eventually(t, "the cluster is up", func() bool { return strings.HasSuffix(h.owner.read("cluster"), "\n") })
	words := strings.Fields(h.owner.read("cluster"))
	h.direct = ray.Client{URL: words[0], Token: words[1]}
	require.NoError(t, h.direct.Submit(t.Context(), ray.Submission{ID: "theirs", Entrypoint: ownersJob}))
	eventually(t, "their job runs", func() bool {
		text, _ := h.direct.JobLog(t.Context(), "theirs")
		return strings.Contains(text, "\nasked")
	})
	return h
}

// guest is a user of that cluster. When the test ends, it must be as it was.
type guest struct {
	*user
	url  string
	hook atomic.Pointer[func(w http.ResponseWriter, r *http.Request, pass http.Handler)]
	// cut drops the connections that are open.
	cut func()
}

func (h *hosted) newGuest(t *testing.T) *guest {
	g := &guest{user: newUser(t)}
	target, _ := url.Parse(h.direct.URL)
	pass := httputil.NewSingleHostReverseProxy(target)
	pass.ErrorLog = log.New(io.Discard, "", 0)
	streams := &connections{}
	proxy := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if hook := g.hook.Load(); r.Header.Get("Tenant") != "guest" {
			http.Error(w, "which tenant?", http.StatusForbidden)
		} else if hook != nil {
			(*hook)(w, r, pass)
		} else {
			pass.ServeHTTP(w, r)
		}
	}))
	proxy.Config.ConnState, g.cut = streams.note, streams.closeAll
	proxy.Start()
	t.Cleanup(proxy.Close)
	g.url = proxy.URL
	g.setenv("RAY_AUTH_TOKEN="+h.direct.Token, `RAY_JOB_HEADERS={"Tenant": "guest"}`)
	return g
}

func (h *hosted) assertUntouched(t *testing.T) {
	ctx := t.Context()
	jobs, err := h.direct.Drivers(ctx, "lh-")
	require.NoError(t, err)
	owners, err := h.direct.Drivers(ctx, "lh-theirs-")
	require.NoError(t, err)
	assert.Len(t, owners, 1)
	assert.Equal(t, owners, jobs, "no guest's job is left")
	theirs, err := h.direct.Job(ctx, "theirs")
	require.NoError(t, err)
	assert.Equal(t, "RUNNING", theirs.Status)
	status, err := h.direct.Serve(ctx)
	require.NoError(t, err)
	assert.Len(t, status.Applications, 1)
	assert.Equal(t, "RUNNING", status.Applications["echo"].Status)
}

// python runs a program on the cluster, and gives what it prints after "=".
func (h *hosted) python(t *testing.T, id, program string) string {
	require.NoError(t, h.direct.Submit(t.Context(), ray.Submission{ID: id, Entrypoint: `python -c "import ray; ray.init(); ` + program + `"`}))
	eventually(t, "the program ends", func() bool { job, _ := h.direct.Job(t.Context(), id); return job != nil && job.Ended() })
	text, err := h.direct.JobLog(t.Context(), id)
	require.NoError(t, err)
	_, printed, _ := strings.Cut(text, "\n=")
	return strings.TrimSpace(printed)
}

func TestAnAttachedCluster(t *testing.T) {
	defer heaviest(t)()
	h := newHosted(t)
	t.Run("many-actors", h.manyActors)
	t.Run("serve-scale", h.serveScale)
	t.Run("a body file", h.bodyFile)
	t.Run("signals", h.signals)
	t.Run("a large app", h.largeApp)
	t.Run("at once", func(t *testing.T) {
		for name, test := range map[string]func(*testing.T){
			"a release script": h.releaseScript, "an outage": h.jobThroughAnOutage, "bad ends": h.jobsThatEndBadly,
			"endless jobs": h.endlessJobs, "own app": h.ownApp, "refusals": h.refusals, "a log": h.logContract,
		} {
			t.Run(name, func(t *testing.T) { t.Parallel(); test(t) })
		}
	})
	h.assertUntouched(t)
	assert.Equal(t, `[{"theirs": 1}] [] []`, h.python(t, "look", "from ray.experimental.internal_kv import _internal_kv_get as get; "+
		"print('=' + get(b'autoscaler_resource_request').decode(), [g for g in ray.util.placement_group_table().values() if g['state'] != 'REMOVED'], "+
		"[a for a in ray.util.list_named_actors(True) if a['name'] == 'left-behind'])"))
}

func (h *hosted) manyActors(t *testing.T) {
	g := h.newGuest(t)
	g.setenv("TEST_OUTPUT_JSON=out.json")
	// The second count does not fit, and the cluster has no autoscaler to answer the request.
	record := g.verdict(33, "run", "many-actors", "--size", "smoke", "--ray-address", g.url, "--allow-scaling",
		"--set", "total_actors=1000,5", "--set", "stall_timeout=1s")
	assert.Equal(t, "actors: the cluster stopped growing at 16 of 208 CPUs, on 2 live nodes: nothing was added for 1s", record.Reason)
	assert.Empty(t, record.CleanupError)

	var report struct {
		First   map[string]float64 `json:"many_nodes_actor_tests_5"`
		Success bool               `json:"_dashboard_test_success"`
		Memory  float64            `json:"_dashboard_memory_usage_mb"`
		Perf    []map[string]any   `json:"perf_metrics"`
	}
	require.NoError(t, json.Unmarshal([]byte(g.read("out.json")), &report))
	assert.InDelta(t, 5/report.First["total_time"], report.First["throughput"], 1e-9)
	assert.InDelta(t, report.First["actor_launch_time"]+report.First["actor_ready_time"], report.First["total_time"], 1e-9)
	assert.True(t, report.Success)
	assert.Greater(t, report.Memory, 10.0)
	var names []string
	for _, perf := range report.Perf {
		names = append(names, perf["perf_metric_name"].(string)+" "+perf["perf_metric_type"].(string))
	}
	assert.Equal(t, []string{
		"many_nodes_actor_tests_5 THROUGHPUT", "dashboard_p50_latency_ms LATENCY", "dashboard_p95_latency_ms LATENCY", "dashboard_p99_latency_ms LATENCY",
	}, names)
}

func (h *hosted) serveScale(t *testing.T) {
	g := h.newGuest(t)
	record := g.verdict(0, "run", "serve-scale", "--size", "smoke", "--id", "wrk", "--ray-address", g.url, "--set", "duration=3s", "--set", "tool=wrk")
	assertNodesAddUp(t, record)
	assert.Empty(t, record.CleanupError)
	assert.NotContains(t, stepOf(record, "traffic").Metrics, "latency_p99_ms", "wrk's percentiles cannot be merged")
	logs := g.expect(0, "logs", "wrk", "--step", "traffic").stdout.String()
	for _, node := range stepOf(record, "traffic").Nodes {
		assert.Contains(t, logs, "node "+node.ID[:8]+": Running 3s test @ http://127.0.0.1:")
		assert.Positive(t, node.Metrics["latency_p99_ms"])
	}
}

func (h *hosted) ownApp(t *testing.T) {
	g := h.newGuest(t)
	g.write("app/hello.py", helloApp, "json")
	g.write("app/greeting.txt", "hello")
	g.write("app/serve.yaml", helloConfig+"    deployments: [{name: Hello, num_replicas: 2}]\n")
	file := g.write("test.yaml", "steps:\n  - serve: {config: app/serve.yaml}\n  - check: {url: /hello, body: hello}\n  - check: /echo\ngates: [serve.replicas == 2]")
	assert.Empty(t, g.verdict(0, "run", file, "--ray-address", g.url).CleanupError)

	g.write("app/serve.yaml", helloConfig+"    deployments: [{name: Hello, ray_actor_options: {resources: {accelerator: 1}}}]\n")
	record := g.verdict(33, "run", file, "--ray-address", g.url)
	assert.Contains(t, record.Reason, "a replica of Hello needs 1 accelerator, which no node has")
	assert.Empty(t, record.CleanupError)
}

func (h *hosted) refusals(t *testing.T) {
	g := h.newGuest(t)
	run := func(code int, steps string) string {
		return g.verdict(code, "run", g.write("test.yaml", "steps: [%s]", steps), "--ray-address", g.url).Reason
	}
	assert.Contains(t, run(15, "serve: echo"), "the cluster's app echo, at /echo, is not this run's")
	assert.Contains(t, run(33, "scale: {cpus: 17}"), "needs allow_scaling")
	g.setenv("RAY_AUTH_TOKEN=wrong")
	assert.Contains(t, run(15, "sleep: 1s"), "refuses the run; check RAY_AUTH_TOKEN")
}
