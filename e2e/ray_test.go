package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func newRayUser(t *testing.T) *user {
	u := newUser(t)
	u.setenv("LONGHAUL_PYTHON="+need(t, rayPython), "RAY_worker_niceness=0") // At Ray's own 15, the other tests would starve its replicas.
	return u
}

// isolate runs the user's commands in a network namespace with loopback only.
// There the kernel counts each attempt to reach any other address.
func isolate(u *user) (attempts func() string) {
	if err := exec.Command("unshare", "--net", "ip", "link", "set", "lo", "up").Run(); err != nil {
		if os.Getenv("CI") != "" && os.Geteuid() == 0 {
			u.t.Fatalf("unshare and ip are needed: %v", err)
		}
		u.t.Log("outside contacts are not checked, which needs root, unshare and ip")
		return nil
	}
	const script = `ip link set lo up; "$@"; code=$?; nstat -asz IpOutNoRoutes Ip6OutNoRoutes > no-routes; exit $code`
	u.prefix = []string{"unshare", "--net", "sh", "-c", script, "sh"}
	return func() string { return strings.Join(strings.Fields(u.read("no-routes"))[1:], " ") }
}

func TestServeSoakSmoke(t *testing.T) {
	u := newRayUser(t)
	attempts := isolate(u)
	// What the user's own Ray would read and write.
	own := t.TempDir()
	u.setenv("HOME="+own, "RAY_TMPDIR="+own, "RAY_ADDRESS=127.0.0.1:1")

	record := u.verdict(0, "run", "serve-soak", "--size", "smoke", "--id", "smoke")

	if u.prefix = nil; attempts != nil {
		assert.Equal(t, "IpOutNoRoutes 0 0.0 Ip6OutNoRoutes 0 0.0", attempts())
	}
	assert.EqualValues(t, 2, metric(t, record, "wait_nodes", "nodes"))
	assert.EqualValues(t, 2, metric(t, record, "serve", "proxies"))
	assert.EqualValues(t, 4, metric(t, record, "serve", "replicas"))
	assert.EqualValues(t, 3, metric(t, record, "traffic", "rounds"))
	assert.Greater(t, metric(t, record, "batching", "mean_batch_size"), 1.0)
	assert.Len(t, record.Gates, 5)
	assert.NotEmpty(t, record.Environment["ray_version"])
	assert.NotEmpty(t, record.Environment["ray_commit"])
	logs := u.expect(0, "logs", "smoke", "--cluster").stdout.String()
	assert.True(t, strings.Contains(logs, "==> gcs_server.out <=="))
	assert.False(t, strings.Contains(logs, "GET /echo 200"), "a line for each request would be gigabytes a day")
	touched, _ := os.ReadDir(own)
	assert.Empty(t, touched)
}

const helloApp = `
from pathlib import Path
from ray import serve
import %s

@serve.deployment
class Hello:
    def __call__(self, request):
        return Path("greeting.txt").read_text()

app = Hello.bind()
`

const helloConfig = `
http_options: {host: 0.0.0.0, port: 8000}
applications:
  - name: hello
    route_prefix: /hello
    import_path: hello:app
`

func TestTwoClustersAtOnce(t *testing.T) {
	u := newRayUser(t)
	for folder, imports := range map[string]string{"good": "json", "broken": "no_such_module"} {
		u.write(folder+"/app/hello.py", helloApp, imports)
		u.write(folder+"/app/greeting.txt", "hello from %s", folder)
		u.write(folder+"/app/serve.yaml", helloConfig)
		u.write(folder+"/test.yaml", `
cluster: {local: {resources: {widget: 2}}}
steps:
  - serve: {config: app/serve.yaml}
  - serve: {app: echo, batch: 16, batch_wait: 2s}
  - check: {url: /hello, body: hello from good}
  - load: {url: /echo, connections: 48, duration: 5s, max_unmeasured: 1m}
  - {id: batching, check: {url: /echo/stats, metrics: true}}
  - command: |
      python -c '
      import json, os, ray
      ray.init()
      json.dump(ray.cluster_resources(), open(os.environ["TEST_OUTPUT_JSON"], "w"))'
gates:
  - load.outage_s < 4 # A batch that is not full waits for 2 s, which the default gate takes for an outage.
  - batching.mean_batch_size > 12
  - command.widget == 2 && command.node_0 == 1 && command.CPU == 8
  - command.object_store_memory == 100 * 1024 * 1024
`)
	}
	good, broken := u.start("run", "good/test.yaml"), u.start("run", "broken/test.yaml", "--json")

	record := broken.exits(40).record()
	assert.Equal(t, "serve: the app hello did not deploy: ModuleNotFoundError: No module named 'no_such_module'", record.Reason)
	good.exits(0)
}

func TestARayCrashIsTheProductsFailure(t *testing.T) {
	defer heavy(t)()
	u := newRayUser(t)
	run := u.start("run", "--id", "crash", "--json", u.write("test.yaml", `
cluster: local
steps:
  - command: echo "$RAY_API_SERVER_ADDRESS $RAY_TMPDIR" > cluster
  - sleep: 1h
`))
	eventually(t, "the cluster is up", func() bool { return strings.HasSuffix(u.read("cluster"), "\n") })
	dashboard, temp, _ := strings.Cut(strings.TrimSpace(u.read("cluster")), " ")
	resp, err := http.Get(dashboard + "/api/jobs/")
	require.NoError(t, err)
	require.NoError(t, resp.Body.Close())
	assert.Equal(t, http.StatusUnauthorized, resp.StatusCode)
	eventually(t, "Ray's logs are saved as the run goes", func() bool {
		_, err := os.Stat(filepath.Join(u.home, "results/crash/attempt-1/cluster/log/000001.log"))
		return err == nil
	})

	u.signal("--embedded-run", syscall.SIGKILL)
	u.signal("raylet/raylet ", syscall.SIGKILL)

	record := run.exits(40).record()
	assert.Equal(t, "Ray's raylet process was killed by signal 9", record.Reason)
	assert.NoDirExists(t, temp)
}

func TestClustersThatDoNotComeUp(t *testing.T) {
	defer heavy(t)()
	u := newRayUser(t)
	file := u.write("test.yaml", `
params: {python: ""}
cluster: {local: {python: "${{ python }}"}}
steps:
  - {wait_nodes: 2, timeout: 5s}
`)
	assert.Equal(t, "wait_nodes: it ran past its timeout of 5s: 1 of 2 nodes are alive", u.verdict(33, "run", file).Reason)
	assert.Contains(t, u.verdict(14, "run", file, "--set", "python=/no/such/python").Reason, "/no/such/python")

	run := u.start("run", file, "--json")
	eventually(t, "Ray is half started", func() bool { return len(u.processes("gcs_server")) > 0 })
	assert.Equal(t, "cancelled at starting the cluster", run.signal(syscall.SIGINT).exits(130).record().Reason)
	assert.Empty(t, u.processes("gcs_server"))

	u.setenv("PATH=" + t.TempDir())
	assert.Equal(t, "Ray needs bash, which is not on the worker's PATH", u.verdict(14, "run", file).Reason)
}
