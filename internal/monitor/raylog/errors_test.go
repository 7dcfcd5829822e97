package raylog

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/result"
)

const (
	replicaFile = "==> serve/replica_my_app_Model_a1b2c3d4.log <==\n"
	access      = "INFO 2026-01-01 10:00:00,123 my_app_Model a1b2c3d4 6c1f0e2a-7b1d-4c55-9d0e-3f2a1b4c5d6e -- GET /predict 200 2.1ms\n"
	failed      = "ERROR 2026-01-01 10:00:05,250 my_app_Model a1b2c3d4 6c1f -- Request failed.\n"
	userFrame   = "  File \"/tmp/ray/working_dir/app.py\", line 17, in __call__\n    check(body)\n"
	rayFrame    = "  File \"/venv/lib/python3.11/site-packages/ray/serve/_private/replica.py\", line 9, in call\n    yield\n"
	badInput    = tracebackStart + "\n" + rayFrame + userFrame + "ValueError: bad input\n"
	rayletError = "[2026-01-01 09:00:00,123 E 12 34] (raylet) node_manager.cc:123: 2 Workers killed -- é\n"
)

func at(clock string) time.Time {
	parsed, _ := time.Parse(time.DateTime, "2026-01-01 "+clock)
	return parsed
}

func prefixed(prefix, lines string) (out string) {
	for line := range strings.Lines(lines) {
		out += prefix + line
	}
	return out
}

func findingsOf(log string) []result.Finding {
	var e Errors
	e.Add("cluster", log)
	return e.Findings(time.Time{}, time.Time{})
}

// inPieces saves and loads the state, and asks for findings, after each piece.
func inPieces(t *testing.T, log string, size int) []result.Finding {
	e := &Errors{}
	for piece := range slices.Chunk([]byte(log), size) {
		e.Add("cluster", string(piece))
		e.Findings(time.Time{}, time.Time{})
		saved, err := json.Marshal(e)
		require.NoError(t, err)
		e = &Errors{}
		require.NoError(t, json.Unmarshal(saved, e))
	}
	return e.Findings(time.Time{}, time.Time{})
}

func inJSON(message, traceback string) string {
	line, _ := json.Marshal(map[string]any{
		"asctime": "2026-01-01 10:00:05,250", "levelname": "ERROR", "message": message, "exc_text": traceback,
		"filename": "replica.py", "lineno": 9, "component_name": "replica",
	})
	return string(line) + "\n"
}

const modelRaised = "replica of Model raised ValueError: bad input, at app.py:17"

var cases = map[string]struct {
	log     string
	reasons []string
}{
	"copies count once, and replicas add up": {
		replicaFile + failed + badInput + access + failed + badInput + "==> serve/replica_my_app_Model_e5.log <==\n" + failed + badInput +
			"==> worker-1-01-7.err <==\n:actor_name:ServeReplica:my_app:Model\n" + strings.Repeat(failed+badInput, 2) +
			"==> job-driver-1.log <==\n" + prefixed("\x1b[36m(ServeReplica:my_app:Model pid=7)\x1b[0m ", failed+badInput),
		[]string{modelRaised + ", 3 times"},
	},
	"parts of files take turns": {
		replicaFile + failed + tracebackStart + "\n==> raylet.out <==\n" + rayletError + replicaFile + userFrame + "ValueError: bad input\n",
		[]string{modelRaised, "raylet logged an error: 2 Workers killed -- é, at node_manager.cc:123"},
	},
	"a chain is one": {
		replicaFile + failed + tracebackStart + "\n" + userFrame + "KeyError: 1\nsecond line\n\n" +
			"During handling of the above exception, another exception occurred:\n\n" + badInput +
			"\nThe above exception was the direct cause of the following exception:\n\n" + tracebackStart + "\n" + rayFrame + "RuntimeError\n",
		[]string{modelRaised},
	},
	"an exception group is one": {
		replicaFile + failed + "  + Exception Group " + tracebackStart + "\n" +
			prefixed("  | ", rayFrame+"ExceptionGroup: tasks (1 sub-exception)\n") +
			"  +-+---------------- 1 ----------------\n" + prefixed("    | ", badInput) + "    +------------------------------------\n",
		[]string{modelRaised},
	},
	"the controller tells of a constructor": {
		"==> serve/controller_9.log <==\nERROR 2026-01-01 10:00:05,250 controller 9 -- Exception in Replica\n" +
			tracebackStart + "\n" + rayFrame +
			"ray.exceptions.RayTaskError(RuntimeError): \x1b[36mray::ServeReplica:my_app:Model.initialize()\x1b[39m (pid=7, ip=10.0.0.1)\n" +
			rayFrame + "RuntimeError: " + badInput,
		[]string{modelRaised},
	},
	"a caller repeats an exception": {
		"==> serve/replica_my_app_Ingress_1.log <==\n" + failed + tracebackStart + "\n  File \"ingress.py\", line 3, in f\n" +
			"ray.exceptions.RayTaskError(ValueError): ray::ServeReplica:my_app:Model.handle() (pid=7, ip=10.0.0.1)\n" +
			userFrame + "ValueError: bad input\n" + replicaFile + failed + badInput,
		[]string{modelRaised},
	},
	"JSON": {
		replicaFile + inJSON("Request failed.", badInput) + inJSON("Lost 12 requests", "") + inJSON("Lost 7 requests", ""),
		[]string{modelRaised, "replica of Model logged an error: Lost 12 requests, 2 times"},
	},
	"errors with no traceback": {
		"==> dashboard_agent.log <==\n2026-01-01 10:00:00,123\tERROR agent.py:12 -- one\n2026-01-01 10:00:01,123\tERROR agent.py:12 -- two\n" +
			"==> serve/proxy_10.0.0.1.log <==\nERROR 2026-01-01 10:00:02,000 proxy 10.0.0.1 -- Replica(id='abcdefgh') took 3.5s\n" +
			"ERROR 2026-01-01 10:00:03,000 proxy 10.0.0.1 -- Replica(id='x1') took 12s\n" +
			"==> gcs_server.out <==\n[2026-01-01 10:00:04,000 W 1 1] (gcs_server) a.cc:1: ERROR\n" +
			"[2026-01-01 10:00:04,000 F 1 1] b.cc:2: Check failed\n",
		[]string{
			"agent logged an error: one, at agent.py:12, 2 times", "proxy logged an error: Replica(id='abcdefgh') took 3.5s, 2 times",
			"GCS logged an error: Check failed, at b.cc:2",
		},
	},
	"bare tracebacks, the last with no newline": {
		badInput + "hello\n" + badInput + tracebackStart + "\n" + userFrame + "_queue.Empty",
		[]string{"cluster raised ValueError: bad input, at app.py:17, 2 times", "cluster raised _queue.Empty, at app.py:17"},
	},
	"a traceback with no end": {replicaFile + tracebackStart + "\n" + userFrame + access, nil},
}

func TestErrorsAreGroupedWhereverChunksEnd(t *testing.T) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			findings := findingsOf(c.log)
			var reasons []string
			for _, f := range findings {
				reasons = append(reasons, f.Reason)
			}
			assert.Equal(t, c.reasons, reasons)
			assert.Equal(t, findings, inPieces(t, c.log, 7))
		})
	}
}

func TestAFindingHasItsFirstTimeAndATraceback(t *testing.T) {
	e := Errors{Zone: 3600}
	e.Add("cluster", replicaFile+failed+badInput+strings.Replace(failed, "10:00", "10:30", 1)+badInput)
	e.Add("cluster", "==> head.ray.log <==\n"+prefixed("2026-01-01T12:00:00.000Z ", rayletError))
	findings := e.Findings(time.Time{}, time.Time{})
	require.Len(t, findings, 2)
	assert.Equal(t, result.Finding{
		Kind: result.Exception, Minor: true, Role: result.Replica, Name: "ValueError", At: at("09:00:05.25"), Count: 2,
		Reason: modelRaised + ", 2 times", Traceback: badInput,
	}, findings[0])
	assert.Equal(t, at("12:00:00"), findings[1].At, "the time of Kubernetes wins")

	assert.Equal(t, findings[:1], e.Findings(at("09:10:00"), at("09:20:00")))
	assert.Equal(t, findings[1:], e.Findings(at("09:31:00"), time.Time{}))
	assert.Empty(t, e.Findings(time.Time{}, at("09:00:00")))
}

func TestMemoryIsBounded(t *testing.T) {
	var e Errors
	for i := range 3000 {
		e.Add("cluster", fmt.Sprintf("==> worker-%d.err <==\n[2026-01-01 09:00:00,123 E 1 1] a.cc:%d: no\n", i, i))
	}
	e.Add("cluster", replicaFile+tracebackStart+"\n"+strings.Repeat(userFrame, 5000)+"RecursionError: "+strings.Repeat("x", 1<<20)+"\n")
	for range 20 {
		e.Add("cluster", strings.Repeat("y", 1<<20))
	}
	saved, err := json.Marshal(e)
	require.NoError(t, err)
	assert.Less(t, len(saved), 400<<10)

	findings := e.Findings(time.Time{}, time.Time{})
	require.Len(t, findings, maxGroups+2)
	assert.LessOrEqual(t, len(findings[0].Traceback), 4<<10)
	assert.Contains(t, findings[0].Traceback, userFrame+"RecursionError: xxx")
	assert.Contains(t, findings[maxGroups+1].Reason, "and 2899 errors of other kinds followed")
}

func FuzzErrors(f *testing.F) {
	for _, c := range cases {
		f.Add(c.log, uint8(100))
	}
	f.Fuzz(func(t *testing.T, log string, size uint8) {
		assert.Equal(t, findingsOf(log), inPieces(t, log, int(size)+1+len(log)/8))
		filter := Filter{Selection: Selection{Level: Error}}
		assert.LessOrEqual(t, strings.Count(filter.Apply(log), "\n"), strings.Count(log, "\n"))
	})
}

func BenchmarkAccessLog(b *testing.B) {
	for name, line := range map[string]string{"text": access, "json": strings.Replace(inJSON("GET / 200 2.1ms", ""), "ERROR", "INFO", 1)} {
		b.Run(name, func(b *testing.B) {
			var e Errors
			chunk := replicaFile + strings.Repeat(line, 30000)
			b.SetBytes(int64(len(chunk)))
			b.ReportAllocs()
			for b.Loop() {
				e.Add("cluster", chunk)
			}
		})
	}
}
