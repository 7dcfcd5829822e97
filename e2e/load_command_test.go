package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/result"
)

func (c *call) loadMetrics() (metrics map[string]float64) {
	c.t.Helper()
	require.NoError(c.t, json.Unmarshal([]byte(c.stdout.String()), &metrics))
	return metrics
}

func TestLoadRunsTheGeneratorByItself(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	for _, path := range []string{"--portable=false", "--portable"} {
		s := newService(t, 10)
		load := u.start("load", s.URL, path, "--connections", "8", "--threads", "2", "--duration", "5m", "--body", "ok", "--json")
		s.awaitMore(200)
		metrics := load.signal(syscall.SIGINT).exits(130).loadMetrics()
		assert.EqualValues(t, s.served.Load(), metrics["requests"])
		assert.EqualValues(t, s.failed.Load(), metrics["failures"])
		assert.EqualValues(t, 8, s.connections.Load())
		assert.GreaterOrEqual(t, metrics["latency_p50_ms"], 10.0)
	}
	s := newService(t, 0)
	assert.Regexp(t, `(?m)^requests +20$`, u.expect(0, "load", s.URL, "--rate", "20", "-d", "1s").stdout.String())
	assert.Contains(t, u.expect(40, "load", s.URL, "--body", "no", "-d", "500ms").stderr.String(), `the body was "ok", not "no"`)
	assert.NoDirExists(t, u.home+"/embedded")
}

func TestTheGeneratorHasRoomForItsConnectionsBeforeItNeedsThem(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux shows the size of a table of files")
	}
	defer light(t)()
	u := newUser(t)
	for _, path := range []string{"--portable=false", "--portable"} {
		s := newService(t, 0)
		load := u.start("load", s.URL, path, "--rate", "20", "--connections", "600", "--duration", "5m")
		s.awaitMore(1)
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", load.cmd.Process.Pid))
		require.NoError(t, err)
		assert.Contains(t, string(status), "FDSize:\t1024\n")
		load.signal(syscall.SIGINT).exits(130)
	}
}

func TestLoadRefusesAWrongCommandLine(t *testing.T) {
	defer light(t)()
	u, s := newUser(t), newService(t, 0)
	for message, args := range map[string][]string{
		"not a URL":                        {"127.0.0.1:1"},
		"--connections: must be from 1":    {s.URL, "-c", "0"},
		"--rate: must be from":             {s.URL, "--rate", "NaN"},
		"--status: must be from 100":       {s.URL, "--status", "200,20"},
		"--assert: unknown name jsn":       {s.URL, "--assert", "jsn.ok"},
		"request_body_file cannot be read": {s.URL, "--request-body-file", "missing.bin"},
		"5 has no unit":                    {s.URL, "-d", "5"},
		"--skip: 10s leaves nothing":       {s.URL, "--skip", "10s"},
		"--rate-per-user: needs users":     {s.URL, "--rate-per-user", "1"},
		"--header: the value of A has a ":  {s.URL, "-H", "A: b\r\nC: d"},
	} {
		assert.Contains(t, u.expect(10, append([]string{"load"}, args...)...).stderr.String(), message)
	}
	assert.Zero(t, s.served.Load())
}

// The generator is stopped again and again, each time too briefly to count as a gap.
func TestAGeneratorBehindItsPlanDoesNotBlameTheService(t *testing.T) {
	defer light(t)()
	u, s := newUser(t), newService(t, 0)
	u.expect(0, "run", "--id", "behind", "--detach", u.write("test.yaml", `
steps:
  - load: {url: %q, rate: 50, duration: forever, max_unmeasured: 1m}
gates: [load.availability == 1, load.latency_p99_ms < 450, load.outage_s < 60]
`, s.URL))
	s.awaitMore(10)
	for range 3 {
		pid := u.signal("__generate", syscall.SIGSTOP)
		time.Sleep(600 * time.Millisecond) // The length of the fault.
		require.NoError(t, syscall.Kill(pid, syscall.SIGCONT))
		s.awaitMore(40)
	}

	record := u.verdict(17, "finish", "behind")
	assert.Equal(t, result.InfraError, record.Status)
	assert.Contains(t, record.Reason, "the load generator was the bottleneck")
	assert.True(t, record.Gates[1].Inconclusive)
	assert.Contains(t, stepOf(record, "load").Note, "behind its plan")
	assert.EqualValues(t, s.served.Load(), metric(t, record, "load", "requests"))
}
