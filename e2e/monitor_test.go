package e2e

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/result"
)

// sickApp answers every request rightly, whatever is wrong with it.
const sickApp = `
import os, time
from ray import serve

@serve.deployment(ray_actor_options={"num_cpus": 0.1}, max_replicas_per_node=1)
class Model:
    def __init__(self):
        self.kept, self.began = [], None

    async def __call__(self, request):
        self.began = self.began or time.time()
        if "leak" in request.query_params:
            self.kept += [b"x" * 1_000_000, open(__file__)]
        if "crash" in request.query_params and time.time() - self.began > 10:
            os._exit(1)
        if "raise" in request.query_params:
            raise ValueError("no such shelf")
        return "ok"

app = Model.bind()
`

// watched starts a test with no gate, and returns when its load has begun. From then on the cluster is nearly
// idle, so it gives up its turn.
func watched(t *testing.T, nodes int, load string) (*user, *call) {
	defer heavy(t)()
	u := newRayUser(t)
	u.write("app/app.py", sickApp)
	u.write("app/serve.yaml", "applications: [{name: shop, import_path: 'app:app', deployments: [{name: Model, num_replicas: %d}]}]", nodes)
	u.write("test.yaml", `
cluster: {local: {nodes: %d}}
steps:
  - serve: {config: app/serve.yaml}
  - id: traffic
    %s
`, nodes, load)
	run := u.start("run", "test.yaml", "--id", "watched", "--json")
	eventually(t, "the load runs", func() bool {
		steps := u.stored("watched").Steps
		return len(steps) > 1 && !steps[1].StartedAt.IsZero()
	})
	return u, run
}

func findingOf(t *testing.T, record result.Record, is func(result.Finding) bool) result.Finding {
	t.Helper()
	require.NotNil(t, record.Cluster)
	i := slices.IndexFunc(record.Cluster.Findings, is)
	require.GreaterOrEqual(t, i, 0, "%+v", record.Cluster.Findings)
	return record.Cluster.Findings[i]
}

// failsOnASilence allows for a machine so busy that the monitor gives it the blame, which it must then say.
func failsOnASilence(t *testing.T, run *call) result.Record {
	t.Helper()
	record := run.ends().record()
	if strings.Contains(record.Reason, "the machine was starved of CPU") {
		findingOf(t, record, func(f result.Finding) bool { return f.Kind == result.OverloadedHost })
		run.exits(result.ExitUnmeasured)
	} else {
		run.exits(result.ExitGateFailed)
	}
	return record
}

func TestALeakFailsWithNoGate(t *testing.T) {
	u, run := watched(t, 1, `load: {url: "/?leak", rate: 2, duration: 125s, request_timeout: 1m}`)
	u.signal("__monitor", syscall.SIGKILL)

	record := run.exits(result.ExitGateFailed).record()

	assert.Contains(t, record.Reason, "replica of Model on node 0 leaks")
	assert.EqualValues(t, 1, record.Cluster.Metrics["leaks"])
	assert.Equal(t, true, record.Cluster.Metrics["healthy_at_end"])
	for _, quantity := range []string{result.MemoryMB, result.OpenFiles} {
		leak := findingOf(t, record, func(f result.Finding) bool { return !f.Minor && f.Growth != nil && f.Growth.Of == quantity })
		assert.Equal(t, result.Replica, leak.Role)
		assert.InEpsilon(t, 1000, leak.Growth.PerThousandRequests, 0.4)
	}
	for _, role := range []result.Role{result.GCS, result.Raylet, result.Dashboard, result.Agent, result.Controller, result.Proxy, result.Replica} {
		assert.Contains(t, record.Cluster.Metrics[result.MemoryMB], string(role))
	}
	assert.True(t, slices.ContainsFunc(record.PerfMetrics, func(m result.PerfMetric) bool {
		return m.Name == "cluster_memory_growth_mb_replica" && m.Type == result.Cost && m.Value > 50
	}), record.PerfMetrics)
	page, err := os.ReadFile(filepath.Join(u.home, "results", "watched", "report.html"))
	require.NoError(t, err)
	assert.Contains(t, string(page), "replica of Model on node 0 leaks memory")
}

func TestACrashEndsALongTestEarly(t *testing.T) {
	u, run := watched(t, 1, `parallel:
      - {id: hidden, load: {url: "/?crash", rate: 5, duration: 24h, retries: 1}}
      - {id: errors, load: {url: "/?raise", rate: 1, duration: 24h, status: [200, 500, 503]}}`)

	record := run.exits(result.ExitGateFailed).record()

	assert.Regexp(t, `^replica of Model on node 0 crashed`, record.Reason)
	assert.Positive(t, metric(t, record, "hidden", "requests"))
	raised := findingOf(t, record, func(f result.Finding) bool { return f.Name == "ValueError" })
	assert.Greater(t, raised.Count, 1)
	assert.Contains(t, raised.Traceback, "no such shelf")
	assert.Contains(t, u.expect(0, "logs", "watched", "--role", "replica", "--level", "error").stdout.String(), "no such shelf")
	assert.Contains(t, u.expect(0, "logs", "watched", "--stacks").stdout.String(), "==> the controller on node 0 <==")
}

func TestAFrozenNodeEndsALongTestEarly(t *testing.T) {
	u, run := watched(t, 2, "sleep: 24h")
	u.signal("node_1,1", syscall.SIGSTOP)

	record := failsOnASilence(t, run)

	assert.Regexp(t, `^node 1 died at`, record.Reason)
	assert.EqualValues(t, 1, record.Cluster.Metrics["dead_nodes"])
	assert.EqualValues(t, 0, record.Cluster.Metrics["crashes"], "what went with the node is no crash of its own")
}

func TestAControlPlaneThatIsFrozenAtTheEndFails(t *testing.T) {
	u, run := watched(t, 1, "load: {url: /, rate: 5, duration: 15s}")
	u.signal("ray::ServeController", syscall.SIGSTOP)
	u.signal("gcs/gcs_server", syscall.SIGSTOP)

	record := failsOnASilence(t, run)

	assert.Contains(t, record.Reason, "the GCS did not answer")
	assert.Equal(t, false, record.Cluster.Metrics["healthy_at_end"])
	assert.Equal(t, result.Passed, stepOf(record, "traffic").Status)
}

func TestPromQLBecomesMetrics(t *testing.T) {
	defer light(t)()
	u, server := newUser(t), newUser(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	address := listener.Addr().String()
	require.NoError(t, listener.Close())
	server.write("prometheus.yml", "scrape_configs: [{job_name: self, scrape_interval: 1s, static_configs: [{targets: ['%s']}]}]", address)
	prometheus := server.spawn(need(t, func() (string, error) { return exec.LookPath("prometheus") }),
		"--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address="+address)
	defer func() { prometheus.signal(syscall.SIGTERM).exits(0) }()
	eventually(t, "Prometheus has scraped itself", func() bool {
		answer, _ := exec.Command("curl", "--noproxy", "*", "-s", "http://"+address+"/api/v1/query?query=up").Output()
		return strings.Contains(string(answer), `"1"]`)
	})
	test := func(query, gate string) string {
		return u.write("test.yaml", `
monitor: {every: 1s, prometheus: {url: 'http://%s', queries: {up: sum(up), other: '%s'}}}
steps: [sleep: 3s]
gates: [cluster.up.min == 1, '%s']`, address, query, gate)
	}

	record := u.verdict(0, "run", test("time()", "cluster.other.slope_per_h > 1800"))
	assert.Empty(t, record.Cluster.Findings)
	record = u.verdict(result.ExitGateFailed, "run", test("no_such_series", "cluster.other.max < 1"))
	assert.Contains(t, record.Reason, "cluster.other.max was not measured")
	assert.Contains(t, record.Cluster.Note, "The query other was not measured")
	record = u.verdict(result.ExitInvalidInput, "run", test("sum(", "cluster.other.max < 1"))
	assert.Contains(t, record.Reason, "Prometheus refuses the query other")
}
