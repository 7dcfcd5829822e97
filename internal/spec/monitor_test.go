package spec_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const queried = "monitor: {prometheus: {url: 'http://127.0.0.1:9090', queries: {queued: sum(q)}}}\n"

func TestWhichTestsHaveAMonitor(t *testing.T) {
	for top, has := range map[string]bool{
		"": false, "monitor: true\n": false, queried: true,
		"cluster: local\n": true, "cluster: kuberay\nmonitor:\n": true, "cluster: {attach: 'head:8265'}\nmonitor: {every: 1s}\n": true,
		"cluster: local\nmonitor: false\n": false, "cluster: local\nparams: {m: false}\nmonitor: ${{ m }}\n": false,
	} {
		plan, err := resolve(top+"steps: [sleep: 1s]", "")
		require.NoError(t, err, top)
		assert.Equal(t, has, plan.Monitor != nil, top)
	}
}

func TestAGateOnTheMonitorReplacesItsDefault(t *testing.T) {
	plan, err := resolve("cluster: local\nsteps: [sleep: 1s]\ngates: [cluster.crashes < 3, cluster.healthy_at_end]", "")
	require.NoError(t, err)
	assert.Equal(t, []string{"crashes", "healthy_at_end"}, plan.Monitor.Gated)

	plan, err = resolve("cluster: local\nsteps: [{id: cluster, command: 'true'}]\ngates: [cluster.crashes < 3]", "")
	require.NoError(t, err)
	assert.Empty(t, plan.Monitor.Gated, "that gate reads the step")
}

func TestTheMonitorIsToldWhichSeriesTheGatesRead(t *testing.T) {
	plan, err := resolve("cluster: local\n"+queried+"steps: [sleep: 1s]\n"+
		"gates: [cluster.memory_mb.proxy.max < 500, cluster.spilled_mb.last == 0, cluster.queued.max < 1, cluster.leaks < 2]", "")
	require.NoError(t, err)
	assert.Equal(t, []string{"memory_mb.proxy", "spilled_mb"}, plan.Monitor.Wanted)
}

func TestMistakesAboutTheMonitor(t *testing.T) {
	const onLocal = "cluster: local\n"
	for top, says := range map[string]string{
		"gates: [cluster.crashes == 0]\n":                          "t.yaml:1: gate: cluster is the monitor, which needs a cluster",
		queried + "gates: [cluster.leaks == 0]\n":                  "cluster has no leaks",
		queried + "gates: [cluster.queued < 1]\n":                  "cluster.queued needs one of first, last",
		onLocal + "gates: [cluster.memory_mb.proxi.max < 1]\n":     "t.yaml:2: gate: cluster.memory_mb has no proxi: did you mean proxy",
		onLocal + "gates: [cluster.crashes.max < 1]\n":             "cluster.crashes is a single value",
		onLocal + "monitor: {every: 10ms}\n":                       "t.yaml:2: monitor.every: must be from 1s to 1m",
		onLocal + "monitor: 5s\n":                                  "monitor: needs true or false",
		"monitor: {prometheus: {queries: {a: b}}}\n":               "prometheus.url: needs a whole URL",
		"monitor: {prometheus: {url: 'http://p'}}\n":               "prometheus.queries: needs from 1 to 20",
		"monitor: {prometheus: {queries: {nodes: b, a-b: c}}}\n":   "nodes is one of the monitor's own metrics",
		"monitor: {prometheus: {url: x, queries: {queue-a: b}}}\n": "use letters, digits and underscores",
	} {
		_, err := resolve(top+"steps: [sleep: 1s]", "")
		assert.ErrorContains(t, err, says)
	}
}
