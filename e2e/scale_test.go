package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/result"
)

func assertNodesAddUp(t *testing.T, record result.Record) {
	t.Helper()
	nodes := stepOf(record, "traffic").Nodes
	require.Len(t, nodes, 2)
	assert.NotEqual(t, nodes[0].ID, nodes[1].ID)
	assert.Positive(t, min(nodes[0].Metrics["requests"], nodes[1].Metrics["requests"]))
	assert.Equal(t, nodes[0].Metrics["requests"]+nodes[1].Metrics["requests"], metric(t, record, "traffic", "requests"))
	assert.GreaterOrEqual(t, metric(t, record, "traffic", "start_skew_s"), 0.0)
}

func TestALocalClusterGrowsAndSendsFromEveryNode(t *testing.T) {
	defer heavy(t)()
	u, s := newRayUser(t), newService(t, 7)
	run := u.start("run", "--id", "nodes", "--json", u.write("test.yaml", `
cluster: local
steps:
  - actors: {counts: 2, progress_every: 0}
  - serve: {app: hey, replicas: 2}
  - {id: traffic, load: {url: /hey, on: every_node, connections: 2, duration: 2s, max_unmeasured: 1m}}
  - {id: counted, load: {url: %[1]q, on: every_node, connections: 2, duration: forever, max_unmeasured: 1m}}
  - {id: broken, load: {url: /hey, on: every_node, duration: 1h}}
gates: [counted.availability > 0.8]
`, s.URL))
	s.awaitMore(100)
	u.signal("__relay_nodes", syscall.SIGKILL)
	s.awaitMore(100)
	u.start("finish", "nodes")
	eventually(t, "the last load sends", func() bool {
		_, err := os.Stat(filepath.Join(u.home, "results/nodes/attempt-1/steps/broken/series/000001.jsonl"))
		return err == nil && len(u.processes("__generate_in_pod /tmp")) == 2
	})
	u.signal("ray::Sender", syscall.SIGKILL)

	record := run.exits(40).record()
	assert.Regexp(t, `^broken: on the node \w+ \(127.0.0.1\), the sender was lost`, record.Reason)
	assertNodesAddUp(t, record)
	assert.Contains(t, stepOf(record, "traffic").Note, "per generator")
	assert.GreaterOrEqual(t, metric(t, record, "traffic", "latency_p50_ms"), 10.0)
	s.assertCounted(record, "counted")
}

func TestWrkMissingOnANodeShowsBeforeTheLoad(t *testing.T) {
	defer heavy(t)()
	u, s := newRayUser(t), newService(t, 0)
	bin := t.TempDir()
	for _, name := range []string{"sh", "bash", "sleep"} {
		require.NoError(t, os.Symlink("/bin/"+name, filepath.Join(bin, name)))
	}
	u.setenv("PATH=" + bin)
	record := u.verdict(14, "run", u.write("test.yaml", "cluster: local\nsteps: [load: {tool: wrk, url: %q, on: every_node, duration: 1s}]", s.URL))
	assert.Regexp(t, `^load: the node .* cannot send the load: wrk is not on its PATH$`, record.Reason)
	assert.Zero(t, s.served.Load())
}

func TestWrkOnTheWorker(t *testing.T) {
	defer light(t)()
	u, s := newUser(t), newService(t, 7)
	u.setenv("LONGHAUL_WRK=" + need(t, wrk))
	const test = "steps: [load: {tool: wrk, url: %q, connections: 4, duration: 3s, max_unmeasured: 1m}]\ngates: [load.availability > 0.5]"
	record := u.verdict(0, "run", u.write("test.yaml", test, s.URL))
	// wrk does not wait for the requests that are in flight at its end.
	assert.InDelta(t, s.served.Load(), metric(t, record, "load", "requests"), 4)
	assert.InDelta(t, s.failed.Load(), metric(t, record, "load", "failures"), 1)
	assert.GreaterOrEqual(t, metric(t, record, "load", "latency_p50_ms"), 10.0)
	assert.Contains(t, u.verdict(40, "run", u.write("test.yaml", test, deadURL(t))).Reason, "requests failed")
}

func TestManyActorsGrowsAClusterThroughTheAutoscaler(t *testing.T) {
	defer heavy(t)()
	k := newKubeUser(t)
	cluster := k.write("cluster.yaml", "kuberay: {image: %q, autoscaler: true, workers: 0, cpus: 1}", *rayImage)
	run := k.start("run", "many-actors", "--size", "smoke", "--cluster", cluster, "--json")
	k.awaitRunning("ray.io/node-type=worker", 2)

	record := run.exits(0).record()
	for _, name := range []string{"many_nodes_actor_tests_5", "many_nodes_actor_tests_10", "dashboard_p99_latency_ms"} {
		assert.Contains(t, stepOf(record, "actors").Metrics, name)
	}
	assert.True(t, strings.Contains(k.expect(0, "logs", record.ID, "--cluster").stdout.String(), ".autoscaler.log <=="))
}

func TestAKubeRayClusterGrowsWithoutTheAutoscaler(t *testing.T) {
	defer heavy(t)()
	k := newKubeUser(t)
	record := k.verdict(33, "run", k.write("test.yaml", `
cluster:
  kuberay:
    image: %q
    schedule_timeout: 1s
    worker_groups:
      - {name: small, workers: 0, max_workers: 1, cpus: 2}
      - {name: huge, workers: 0, requests: {cpu: 9999}}
steps:
  - scale: {cpus: 2}
  - scale: {nodes: 3, stall_timeout: 8s}
`, *rayImage))
	assert.EqualValues(t, 2, metric(t, record, "scale", "nodes"))
	assert.Regexp(t, "^scale_2: the cluster stopped growing at 2 of 3 live nodes: nothing was added for 8s: .*Insufficient cpu", record.Reason)
}
