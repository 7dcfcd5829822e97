package e2e

import (
	"encoding/json"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/result"
)

func TestCountsEqualTheServers(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	u.setenv("LONGHAUL_HEY="+need(t, hey), "TEST_OUTPUT_JSON=flat.json")
	closed, open, sliced := newService(t, 10), newService(t, 7), newService(t, 5)
	file := u.write("test.yaml", `
steps:
  - parallel:
      - {id: closed, load: {url: %q, connections: 4, duration: 9s, round: 3s, body: ok}}
      - {id: open, load: {url: %q, rate: 50, until: closed}}
      - {id: sliced, load: {url: %q, tool: hey, connections: 4, duration: 9s, round: 3s}}
gates:
  - closed.availability > 0.85 && closed.availability < 0.95
  - open.availability > 0.8 && sliced.availability > 0.75
`, closed.URL, open.URL, sliced.URL)

	record := u.verdict(0, "run", file, "--id", "counts", "--label", "branch=main")

	closed.assertCounted(record, "closed")
	open.assertCounted(record, "open")
	sliced.assertCounted(record, "sliced")
	assert.Equal(t, record, u.stored("counts"))
	assert.Equal(t, record, u.verdict(0, "status", "counts"))
	assert.Equal(t, map[string]string{"branch": "main"}, record.Labels)
	for _, id := range []string{"closed", "sliced"} {
		inRounds := 0.0
		for _, round := range stepOf(record, id).Rounds {
			inRounds += round.Metrics["requests"]
		}
		assert.Equal(t, metric(t, record, id, "requests"), inRounds, id)
		assert.EqualValues(t, 9, metric(t, record, id, "duration_s"), id)
		saved, _ := filepath.Glob(filepath.Join(u.home, "results/counts/attempt-1/steps", id, "rounds/*.json"))
		assert.Len(t, saved, 3, id)
	}
	assert.NotContains(t, stepOf(record, "sliced").Metrics, "latency_p99_ms", "percentiles of slices cannot be merged")

	var flat map[string]any
	require.NoError(t, json.Unmarshal([]byte(u.read("flat.json")), &flat))
	assert.EqualValues(t, closed.served.Load(), flat["closed_requests"])
	assert.Contains(t, flat["perf_metrics"], map[string]any{
		"perf_metric_name": "closed_throughput", "perf_metric_type": "THROUGHPUT", "perf_metric_value": metric(t, record, "closed", "throughput"),
	})

	u.write("hey.txt", "%s", u.expect(0, "logs", "counts", "--step", "sliced").stdout.String())
	var reports []map[string]float64
	require.NoError(t, json.Unmarshal([]byte(u.expect(0, "stats", "hey.txt", "--json").stdout.String()), &reports))
	require.Len(t, reports, 3)
	assert.EqualValues(t, sliced.served.Load(),
		reports[0]["requests"]+reports[1]["requests"]+reports[2]["requests"]+metric(t, record, "sliced", "probe_requests"))
}

func TestADeadURLNeverPasses(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	u.setenv("LONGHAUL_HEY=" + need(t, hey))
	file := u.write("test.yaml", `
params: {tool: builtin}
steps:
  - load: {url: %q, duration: 2s, connections: 1, tool: "${{ tool }}"}
`, deadURL(t))
	for _, tool := range []string{"builtin", "hey"} {
		record := u.verdict(40, "run", file, "--set", "tool="+tool)
		assert.Regexp(t, `^load: all \d+ requests failed .*connection refused`, record.Reason)
		assert.Zero(t, metric(t, record, "load", "availability"))
	}
}

// The closed loop has next to no failures, and the test no gate on outage_s.
func TestAFreezeForAThirdNeverPasses(t *testing.T) {
	defer light(t)()
	for _, tool := range []string{"builtin", "hey"} {
		t.Run(tool, func(t *testing.T) {
			defer light(t)()
			u, s := newUser(t), newService(t, 0)
			u.setenv("LONGHAUL_HEY=" + need(t, hey))
			run := u.start("run", "--json", u.write("test.yaml", `
steps:
  - load: {url: %q, duration: 12s, connections: 4, tool: %s}
gates: [load.availability > 0.99]
`, s.URL, tool))
			s.awaitMore(200)
			s.frozen.Lock()
			time.AfterFunc(4*time.Second, s.frozen.Unlock)

			record := run.exits(41).record()
			assert.True(t, record.Gates[0].Passed)
			assert.Contains(t, record.Reason, "load: the service gave no good reply for ")
			assert.Greater(t, metric(t, record, "load", "outage_s"), 3.0)
		})
	}
}

func TestAStallEndsTheLoadEarly(t *testing.T) {
	defer light(t)()
	u, s := newUser(t), newService(t, 0)
	run := u.start("run", "--json", u.write("test.yaml", "steps:\n  - load: {url: %q, duration: 1h, stall_timeout: 3s}\n  - sleep: 1s\n", s.URL))
	s.awaitMore(50)
	s.frozen.Lock()
	defer s.frozen.Unlock()

	record := run.exits(40).record()
	assert.Equal(t, "load: the service gave no good reply for the stall_timeout of 3s", record.Reason)
	assert.Equal(t, result.Skipped, stepOf(record, "sleep").Status)
	assert.Empty(t, record.PerfMetrics)
}

func TestAGeneratorGoneForAThirdNeverPasses(t *testing.T) {
	defer light(t)()
	away := map[string]func(u *user){
		"frozen": func(u *user) {
			pid := u.signal("__generate", syscall.SIGSTOP)
			time.Sleep(4 * time.Second) // The length of the fault.
			_ = syscall.Kill(pid, syscall.SIGCONT)
		},
		"frozen for good": func(u *user) { u.signal("__generate", syscall.SIGSTOP) },
		"killed with the worker": func(u *user) {
			u.signal("--embedded-run", syscall.SIGKILL)
			u.signal("__generate", syscall.SIGKILL)
			time.Sleep(4 * time.Second) // The length of the fault.
		},
	}
	for name, fault := range away {
		t.Run(name, func(t *testing.T) {
			defer light(t)()
			u, s := newUser(t), newService(t, 0)
			u.expect(0, "run", "--id", "gap", "--detach", u.write("test.yaml", "steps:\n  - load: {url: %q, duration: 12s, connections: 2}\n", s.URL))
			s.awaitMore(50)
			fault(u)

			record := u.verdict(17, "watch", "gap")
			assert.Equal(t, result.InfraError, record.Status)
			assert.Greater(t, metric(t, record, "load", "unmeasured_s"), 3.0)
			assert.Less(t, metric(t, record, "load", "outage_s"), 3.0, "the service is not blamed")
		})
	}
}

func TestALostGeneratorIsReplaced(t *testing.T) {
	defer light(t)()
	for name, victim := range map[string]string{"generator": "__generate", "keeper": "processes/load.load.1"} {
		t.Run(name, func(t *testing.T) {
			defer light(t)()
			u, s := newUser(t), newService(t, 0)
			u.expect(0, "run", "--id", "blip", "--detach", u.write("test.yaml",
				"steps:\n  - load: {url: %q, duration: forever, connections: 3, max_unmeasured: 1m}\n", s.URL))
			s.awaitMore(50)
			u.signal(victim, syscall.SIGKILL)
			eventually(t, "a second generator connects", func() bool { return s.connections.Load() == 6 })
			s.awaitMore(700)

			record := u.verdict(0, "finish", "blip")
			assert.Positive(t, metric(t, record, "load", "unmeasured_s"))
			assert.EqualValues(t, 6, s.connections.Load())
		})
	}
}

func TestTooFewOpenFilesAreNotTheServicesFault(t *testing.T) {
	defer light(t)()
	u, s := newUser(t), newService(t, 0)
	u.prefix = []string{"sh", "-c", `ulimit -n 256 && exec "$@"`, "sh"}
	record := u.verdict(14, "run", u.write("test.yaml", "steps:\n  - load: {url: %q, duration: 5s, connections: 360}\n", s.URL))
	assert.Contains(t, record.Reason, "360 connections need more than the worker's limit of 256 open files")
	assert.Zero(t, s.served.Load())
}
