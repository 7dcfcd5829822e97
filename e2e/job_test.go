package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/result"
)

// connections remembers a server's, also those that became WebSockets.
type connections struct{ all sync.Map }

func (c *connections) note(conn net.Conn, _ http.ConnState) { c.all.Store(conn, nil) }

func (c *connections) closeAll() {
	c.all.Range(func(conn, _ any) bool { _ = conn.(net.Conn).Close(); return true })
}

const releaseScript = `
import argparse, json, os, time
import ray
from helper import ANSWER

parser = argparse.ArgumentParser()
parser.add_argument("--smoke-test", action="store_true")
parser.add_argument("--words")
args = parser.parse_args()
ray.init()
time.sleep(1)
assert os.path.exists("helper.py"), "another node has unpacked the folder over this one"
ray.util.placement_group([{"CPU": 0.1}], lifetime="detached")

@ray.remote(num_cpus=0)
class Left:
    def answer(self):
        return ANSWER

answer = ray.get(Left.options(name="left-behind", lifetime="detached").remote().answer.remote())
os.write(1, b"50%\r")
time.sleep(2)
os.write(1, b"\nnot UTF-8: \xff, and no line break")
with open(os.environ["TEST_OUTPUT_JSON"], "w") as out:
    json.dump({
        "answer": answer, "smoke": [args.smoke_test, os.environ["IS_SMOKE_TEST"]], "last_update": time.time() - 100,
        "words": [args.words, os.environ["NUMBER"], os.environ["SECRET"] == "is $HOME/mine"],
        "perf_metrics": [{"perf_metric_name": "speed", "perf_metric_value": 7, "perf_metric_type": "THROUGHPUT"}],
    }, out)
`

func (h *hosted) releaseScript(t *testing.T) {
	g := h.newGuest(t)
	g.setenv("MINE=$HOME/mine", "TEST_OUTPUT_JSON=out.json")
	g.write("release/script.py", "%s", releaseScript)
	g.write("release/helper.py", "ANSWER = 42")
	file := g.write("test.yaml", `
params: {words: "", number: 2000000000}
sizes: {smoke: {}}
steps:
  - job:
      run: python script.py --words ${{ words }}
      working_dir: release
      runtime_env: {env_vars: {NUMBER: "${{ number }}"}}
      env: {SECRET: {text: "is ", env: MINE}}
gates: [job.answer == 42, job.last_update_diff >= 100]
`)
	const words = `it's "$HOME"; exit`
	record := g.verdict(0, "run", file, "--id", "script", "--size", "smoke", "--set", "words="+words, "--ray-address", g.url, "--no-report")
	assert.Equal(t, []any{true, "1"}, stepOf(record, "job").Metrics["smoke"])
	assert.Equal(t, []any{words, "2000000000", true}, stepOf(record, "job").Metrics["words"])
	assert.Equal(t, []result.PerfMetric{{Name: "speed", Value: 7, Type: result.Throughput}}, record.PerfMetrics)
	assert.Empty(t, record.CleanupError)
	assert.Empty(t, g.read("out.json"))
	logs := g.expect(0, "logs", "script").stdout.String()
	assert.Contains(t, logs, "not UTF-8: \ufffd, and no line break\n")
	assert.NotContains(t, logs, "longhaul-event")
}

// counting prints and writes a number that grows, until the file `stop` is there.
const counting = `
steps:
  - job:
      run: |
        echo start >> %[1]s/starts
        until [ -e %[1]s/stop ]; do n=$((n + 1)); echo "line $n"; echo "{\"n\": $n}" > $TEST_OUTPUT_JSON; sleep 0.2; done
`

func (h *hosted) jobThroughAnOutage(t *testing.T) {
	g := h.newGuest(t)
	var down atomic.Bool
	var submissions atomic.Int64
	hook := func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		switch {
		case down.Load():
			http.Error(w, "bad gateway", http.StatusBadGateway)
		case r.Method == http.MethodPost && r.URL.Path == "/api/jobs/" && submissions.Add(1) == 1:
			// Ray has the job, and nobody on the worker's machine lives to hear it.
			pass.ServeHTTP(httptest.NewRecorder(), r)
			for _, name := range []string{"--embedded-run", "__follow_job"} {
				for pid := range g.processes(name) {
					_ = syscall.Kill(pid, syscall.SIGKILL)
				}
			}
		default:
			pass.ServeHTTP(w, r)
		}
	}
	g.hook.Store(&hook)
	run := g.start("run", g.write("test.yaml", counting, g.dir), "--id", "outage", "--json", "--ray-address", g.url)
	eventually(t, "its output is in the result", func() bool { return stepOf(g.stored("outage"), "job").Metrics["n"] != nil })
	follow := g.start("logs", "outage", "-f")
	eventually(t, "its log is followed", func() bool { return strings.Contains(follow.stdout.String(), "line 1\n") })

	down.Store(true)
	g.cut()
	<-time.After(*outage)
	down.Store(false)
	g.write("stop", "")

	record := run.exits(0).record()
	assert.EqualValues(t, 1, submissions.Load())
	assert.Equal(t, "start\n", g.read("starts"))
	var want strings.Builder
	for n := range int(metric(t, record, "job", "n")) {
		fmt.Fprintf(&want, "line %d\n", n+1)
	}
	_, lines, _ := strings.Cut(follow.exits(0).stdout.String(), "line 1\n")
	assert.Equal(t, want.String(), "line 1\n"+lines)
}

func (h *hosted) jobsThatEndBadly(t *testing.T) {
	g := h.newGuest(t)
	args := func(job string) []string {
		return []string{"run", g.write("test.yaml", "steps:\n  - job: %s", job), "--ray-address", g.url, "--json"}
	}
	record := g.expect(40, args(`|
      echo '{"n": 1}' > $TEST_OUTPUT_JSON; python -c '1/0'`)...).record()
	assert.Equal(t, "job: the job exited with 1: ZeroDivisionError: division by zero", record.Reason)
	assert.EqualValues(t, 1, metric(t, record, "job", "n"))
	assert.Equal(t, "job: the job was silent for the stall_timeout of 1s", g.expect(40, args("{run: sleep 600, stall_timeout: 1s}")...).record().Reason)
	const closedIndex = `{run: "true", runtime_env: {pip: ["--index-url http://127.0.0.1:1", leftpad], env_vars: {PIP_RETRIES: 1, PIP_CONFIG_FILE: /dev/null, PIP_EXTRA_INDEX_URL: ""}}}`
	assert.Regexp(t, "index cannot be reached: .*Connection refused", g.expect(14, args(closedIndex)...).record().Reason)
	assert.Contains(t, g.expect(11, "validate", args("{run: x, runtime_env: {pip: requirements.txt}}")[1]).stderr.String(), "its requirements file requirements.txt cannot be read")

	// The head forgets the job, as after a restart with no Redis.
	hook := func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if g.read("began") != "" && r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, ".script") && len(g.processes("__follow_job")) > 0 {
			r.URL.Path += "-forgotten"
		}
		pass.ServeHTTP(w, r)
	}
	g.hook.Store(&hook)
	assert.Contains(t, g.expect(40, args("echo 1 > "+g.dir+"/began; sleep 600")...).record().Reason, "job: the job vanished")
}

// lastCheck takes longer than Ray waits by default.
const lastCheck = `
steps:
  - job:
      duration: forever
      run: |
        trap 'sleep 4; echo it leaked; exit 1' TERM
        while sleep 0.2 & wait; do echo '{"n": 1}' > $TEST_OUTPUT_JSON; done
`

func (h *hosted) endlessJobs(t *testing.T) {
	g := h.newGuest(t)
	// Nothing here passes a WebSocket.
	hook := func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		r.Header.Del("Upgrade")
		pass.ServeHTTP(w, r)
	}
	g.hook.Store(&hook)
	file := g.write("test.yaml", "params: {duration: 3s}"+counting+"      duration: ${{ duration }}\ngates: [job.n > 0]", g.dir)
	g.expect(0, "run", file, "--ray-address", g.url)

	g.expect(0, "run", file, "--ray-address", g.url, "--set", "duration=forever", "--id", "forever", "--detach")
	eventually(t, "its output is in the result", func() bool { return stepOf(g.stored("forever"), "job").Metrics["n"] != nil })
	require.Positive(t, metric(t, g.verdict(0, "finish", "forever"), "job", "n"))

	g.expect(0, "run", g.write("checked.yaml", lastCheck), "--ray-address", g.url, "--id", "checked", "--detach")
	eventually(t, "it has set its trap", func() bool { return stepOf(g.stored("checked"), "job").Metrics["n"] != nil })
	assert.Regexp(t, "^job: on SIGTERM, the job exited with 1: .*it leaked", g.verdict(40, "finish", "checked").Reason)
}
