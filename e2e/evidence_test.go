package e2e

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/result"
)

func TestALoadEndsWithItsSiblingWhileTheWorkerIsAway(t *testing.T) {
	defer light(t)()
	for kind, sibling := range map[string]string{"sleep": "4s", "command": "sleep 4"} {
		t.Run(kind, func(t *testing.T) {
			defer light(t)()
			u, s := newUser(t), newService(t, 0)
			u.expect(0, "run", "--id", "away", "--detach", u.write("test.yaml", `
steps:
  - parallel:
      - {id: traffic, load: {url: %q, rate: 50, until: other}}
      - {id: other, %s: %s}
`, s.URL, kind, sibling))
			s.awaitMore(25)
			u.signal("--embedded-run", syscall.SIGKILL)
			s.awaitMore(500)

			record := u.verdict(0, "watch", "away")
			assert.InDelta(t, 4, metric(t, record, "traffic", "duration_s"), 2)
			assert.InDelta(t, 50*metric(t, record, "traffic", "duration_s"), metric(t, record, "traffic", "requests"), 25)
			assert.Contains(t, stepOf(record, "traffic").Note, "after other had ended")
		})
	}
}

func TestAServiceThatIsLostAtTheLastMomentDoesNotPass(t *testing.T) {
	defer light(t)()
	for _, fault := range []string{"down", "frozen"} {
		t.Run(fault, func(t *testing.T) {
			defer light(t)()
			u, s := newUser(t), newService(t, 0)
			run := u.start("run", "--json", u.write("test.yaml", `
steps:
  - parallel:
      - {id: traffic, load: {url: %q, connections: 2, request_timeout: 3s, until: other}}
      - {id: other, command: "until [ -e lost ]; do sleep 0.05; done"}
gates: [traffic.availability > 0.5, traffic.outage_s < 60]
`, s.URL))
			s.awaitMore(600)
			if fault == "down" {
				s.Close()
			} else {
				s.frozen.Lock()
				defer s.frozen.Unlock()
			}
			u.write("lost", "")
			assert.Contains(t, run.exits(41).record().Reason, "traffic: the service was down or frozen when the load ended")
		})
	}
}

func TestThroughputUnderOverloadIsWhatTheServiceDid(t *testing.T) {
	defer light(t)()
	var one sync.Mutex
	s := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		one.Lock()
		defer one.Unlock()
		time.Sleep(25 * time.Millisecond)
	}))
	defer s.Close()
	u := newUser(t)
	record := u.verdict(41, "run", u.write("test.yaml", "steps: [load: {url: %q, rate: 100, duration: 2s, request_timeout: 1m}]\ngates: [load.throughput > 90]", s.URL))
	assert.LessOrEqual(t, metric(t, record, "load", "throughput"), 42.0)
}

func TestASoakThatIsFinishedEarlyIsJudgedOnWhatItSaw(t *testing.T) {
	defer light(t)()
	var served atomic.Int64
	s := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		time.Sleep(time.Duration(served.Add(1)) * 4 * time.Millisecond)
	}))
	defer s.Close()
	u := newUser(t)
	file := u.write("test.yaml", `
params: {rate: 20}
steps:
  - load: {url: %q, rate: "${{ rate }}", duration: forever, round: 1h}
gates: [load.last_round_latency_p99_ms < 2 * load.first_round_latency_p99_ms]
`, s.URL)
	u.expect(0, "run", file, "--id", "creep", "--detach")
	eventually(t, "the latency has grown", func() bool { return served.Load() > 140 })
	assert.Contains(t, u.verdict(41, "finish", "creep").Reason, "load.last_round_latency_p99_ms")

	served.Store(0)
	u.expect(0, "run", file, "--id", "brief", "--detach", "--set", "rate=0.1")
	eventually(t, "a request arrives", func() bool { return served.Load() > 0 })
	assert.Contains(t, u.verdict(17, "finish", "brief").Reason, "too short to compare")
}

func TestAFailedStepCutsItsSiblingShortAndLeavesTheOtherGatesJudged(t *testing.T) {
	defer light(t)()
	u, flaky, frozen := newUser(t), newService(t, 2), newService(t, 0)
	run := u.start("run", "--json", u.write("test.yaml", `
steps:
  - {id: before, load: {url: %q, duration: 1s}}
  - parallel:
      - {id: cut, load: {url: %q, duration: 3s, request_timeout: 5m}}
      - command: until [ -e frozen ]; do sleep 0.05; done; sleep 4; exit 1
gates: [before.availability > 0.9, cut.availability > 0.9]
`, flaky.URL, frozen.URL))
	frozen.awaitMore(20)
	frozen.frozen.Lock()
	defer frozen.frozen.Unlock()
	u.write("frozen", "")

	record := run.exits(40).record()
	assert.Equal(t, result.Cancelled, stepOf(record, "cut").Status, "its window was whole, but its last requests were not awaited")
	require.Len(t, record.Gates, 1)
	assert.Regexp(t, `^before.availability was 0.\d+, but must be above 0.9 \(\d+ requests failed with status 503`, record.Gates[0].Reason)
}
