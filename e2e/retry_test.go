package e2e

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/result"
)

// threeMeasurements notes each start in the file `ran`, and fails the third until `fixed` exists.
const threeMeasurements = `
steps:
  - {id: ready, setup: true, command: echo ready >> ran}
  - id: one
    command: |
      echo one >> ran; echo first measured
      echo '{"n": 1, "perf_metrics": [{"perf_metric_name": "one", "perf_metric_value": 1, "perf_metric_type": "LATENCY"}]}' > "$TEST_OUTPUT_JSON"
  - id: two
    command: |
      echo two >> ran; echo "{\"attempt\": $LONGHAUL_ATTEMPT}" > "$TEST_OUTPUT_JSON"
  - {id: three, command: echo three >> ran; test -e fixed}
gates: [one.n == 1, two.attempt > 1]
`

// ran gives the steps that have started since the last call.
func (u *user) ran() string {
	steps := strings.Join(strings.Fields(u.read("ran")), " ")
	u.write("ran", "")
	return steps
}

func TestRetryRunsOnlyWhatDidNotPass(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	file := u.write("test.yaml", "%s", threeMeasurements)
	first := u.verdict(40, "run", file, "--id", "r")
	assert.Equal(t, "ready one two three", u.ran())
	assert.Equal(t, first, u.verdict(40, "run", file, "--id", "r", "--retry-infra"), "a failure is not the infrastructure's")
	assert.Contains(t, u.expect(10, "retry", "r", "--from", "tow").stderr.String(), "did you mean two?")

	u.write("fixed", "")
	second := u.verdict(41, "retry", "r")
	assert.Equal(t, "ready three", u.ran())
	assert.Equal(t, stepOf(first, "one"), stepOf(second, "one"))

	// Another installation has only the store, as after Temporal's retention.
	later := newUser(t)
	later.dir = u.dir
	results := filepath.Join(u.home, "results")
	third := later.verdict(0, "retry", "r", "--results", results)
	assert.Equal(t, "ready two", u.ran(), "the gate that failed has its step measured again")
	assert.True(t, third.Flaky)
	assert.Equal(t, []int{3, 1, 3, 2}, []int{third.Steps[0].Attempt, third.Steps[1].Attempt, third.Steps[2].Attempt, third.Steps[3].Attempt})
	assert.Equal(t, []result.Attempt{first.AsEarlier(), second.AsEarlier()}, third.Attempts)
	assert.Equal(t, first.PerfMetrics, third.PerfMetrics)
	assert.Equal(t, third, u.stored("r"))
	assert.FileExists(t, filepath.Join(results, "r", "attempt-1", "result.json"))
	assert.Equal(t, "first measured\n", later.expect(0, "logs", "r", "--step", "one", "--results", results).stdout.String())

	assert.Equal(t, third, later.verdict(0, "retry", "r", "--results", results))
	assert.Empty(t, u.ran())

	u.expect(0, "run", "--id", "open", "--detach", u.write("open.yaml", "steps: [sleep: forever]"))
	eventually(t, "the run is saved", func() bool { return u.stored("open").Status == result.Running })
	assert.Contains(t, later.expect(10, "retry", "open", "--results", results).stderr.String(), "It may still be going on another server")
	u.expect(0, "finish", "open")
}

func TestInfrastructureErrorsAreRetried(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	ui := u.start("ui")
	// The command kills its keeper, as a reboot would, until the third attempt.
	args := []string{"run", "--id", "r", "--retry-infra", u.write("test.yaml", `
infra_retries: 1
steps:
  - command: echo one >> ran
  - command: echo two >> ran; [ $LONGHAUL_ATTEMPT = 3 ] || { kill -9 $PPID; sleep 1000; }
`)}
	assert.Equal(t, 2, u.verdict(16, args...).Attempt)
	assert.Equal(t, "one two two", u.ran())
	record := u.verdict(0, args...)
	assert.Equal(t, "two", u.ran())
	assert.Len(t, record.Attempts, 2)
	assert.False(t, record.Flaky)
	eventually(t, "the UI can find it", func() bool {
		found := u.temporal("workflow", "count", "--query", "LonghaulTest = 'test' AND LonghaulStatus = 'passed'")
		<-found.ended
		return strings.Contains(found.stdout.String(), "Total: 1")
	})
	u.saveEmbeddedHistories()
	ui.signal(syscall.SIGINT).exits(0)
}

func TestAResetBeginsTheNextAttempt(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	ui := u.start("ui")
	u.expect(0, "run", "--id", "r", "--detach", u.write("test.yaml", `
steps:
  - {id: one, command: echo one >> ran}
  - {id: two, command: "echo two >> ran; [ $LONGHAUL_ATTEMPT != 1 ] || sleep 1000; test -e fixed"}
`))
	eventually(t, "the second step runs", func() bool { return u.read("ran") == "one\ntwo\n" })
	u.temporal("workflow", "reset", "--workflow-id", "r", "--type", "LastWorkflowTask", "--reason", "test").exits(0)
	record := u.verdict(40, "watch", "r")
	assert.Equal(t, "one two two", u.ran())
	assert.Equal(t, 2, record.Attempt)
	assert.Empty(t, u.processes("sleep 1000"))

	eventually(t, "the worker has gone", func() bool { return len(u.processes("--embedded-run")) == 0 })
	u.write("fixed", "")
	u.temporal("workflow", "reset", "--workflow-id", "r", "--type", "FirstWorkflowTask", "--reason", "test").exits(0)
	record = u.verdict(0, "watch", "r")
	assert.Equal(t, "one two", u.ran())
	assert.True(t, record.StartedAt.After(record.Attempts[1].EndedAt), "its timeout counts from the reset")
	assert.Equal(t, []result.Status{result.Error, result.Failed}, []result.Status{record.Attempts[0].Status, record.Attempts[1].Status})
	assert.Equal(t, record, u.stored("r"))
	u.saveEmbeddedHistories()
	ui.signal(syscall.SIGINT).exits(0)
}

func TestALoadGoesOnAfterALostClusterWhichIsThenKept(t *testing.T) {
	defer heavy(t)()
	u, s := newRayUser(t), newService(t, 0)
	run := u.start("run", "--id", "r", "--json", u.write("test.yaml", `
cluster: local
steps:
  - {id: ready, setup: true, command: echo ready >> ran}
  - load: {url: %q, rate: 20, duration: 20s, continuous: false, max_unmeasured: 20s}
  - job: test $(cat %s) = yes
gates: [load.outage_s < 20]
`, s.URL, filepath.Join(u.dir, "fixed")))
	s.awaitMore(12 * 20)
	u.signal("processes/cluster", syscall.SIGKILL)
	assert.Equal(t, "the cluster was lost: its keeper was killed, or the machine restarted", run.exits(16).record().Reason)
	assert.Empty(t, u.processes("raylet"))
	cutAt := s.served.Load()

	u.write("fixed", "no")
	record := u.verdict(40, "retry", "r", "--keep=1h")
	load := stepOf(record, "load")
	require.Len(t, load.Segments, 2)
	before, after := load.Segments[0].Metrics, load.Segments[1].Metrics
	assert.GreaterOrEqual(t, before["duration_s"], 10.0)
	assert.InDelta(t, 20, before["duration_s"]+after["duration_s"], 1)
	assert.EqualValues(t, s.served.Load()-cutAt, after["requests"])
	assert.Equal(t, before["requests"]+after["requests"], metric(t, record, "load", "requests"))
	assert.Contains(t, load.Note, "not as one soak")
	assert.Empty(t, record.PerfMetrics)
	assert.Equal(t, "ready ready", u.ran(), "a new cluster is set up again")

	require.NotNil(t, record.Kept)
	assert.Contains(t, u.expect(0, "sweep").stdout.String(), "Nothing is left behind")
	script := strings.TrimPrefix(record.Kept.Reach[2], "shell: ")
	assert.Contains(t, u.spawn("sh", "-c", script+` && ray job list`).exits(0).stdout.String(), "job.script", "the directions work")
	cluster := u.processes("local_cluster.py")

	u.write("fixed", "yes")
	retry := u.start("retry", "r", "--json")
	eventually(t, "the job runs again", func() bool {
		return u.stored("r").Attempt == 3 && stepOf(u.stored("r"), "job").Status != result.Pending
	})
	if now := u.processes("local_cluster.py"); len(now) > 0 {
		assert.Equal(t, cluster, now)
	}
	assert.Equal(t, load, stepOf(retry.exits(0).record(), "load"))
	assert.Empty(t, u.ran(), "the kept cluster needs no set-up")
}

func TestARetryOfAnUnsavedPassSavesAllOfIt(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	u.setenv("LONGHAUL_STORE_PATIENCE=1s")
	u.expect(18, "run", "--id", "r", "--results", "out", u.write("test.yaml", `
steps:
  - command: echo one >> ran; mv out moved; until touch out && test -f out; do rm -rf out; done; echo late
`))
	u.spawn("sh", "-c", "rm out && mv moved out").exits(0)
	assert.False(t, u.verdict(0, "retry", "r", "--results", "out").Flaky)
	assert.Equal(t, "one", u.ran())
	assert.Contains(t, u.expect(0, "logs", "r", "--results", "out").stdout.String(), "late")
}
