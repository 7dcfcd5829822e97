package e2e

import (
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul-tests/longhaul/result"
)

func TestARunSurvivesKills(t *testing.T) {
	defer light(t)()
	u, s := newUser(t), newService(t, 10)
	args := []string{"run", "--id", "release/2.54 #412", "--json", u.write("test.yaml", `
steps:
  - parallel:
      - load: {url: %q, connections: 4, until: command}
      - command: |
          echo started | tee -a starts
          until [ -e release ]; do sleep 0.1; done
          echo '{"answer": 42}' > "$TEST_OUTPUT_JSON"
gates: [command.answer == 42, load.availability > 0.85]
`, s.URL)}
	const id = "release/2.54 #412"
	// collecting waits until a worker has saved figures from after this moment.
	collecting := func() {
		served := float64(s.served.Load())
		eventually(t, "newer figures are saved", func() bool {
			saved, _ := stepOf(u.stored(id), "load").Metrics["requests"].(float64)
			return saved > served
		})
	}

	run := u.start(args...)
	s.awaitMore(100)
	eventually(t, "the command runs", func() bool { return u.read("starts") != "" })
	run.signal(syscall.SIGKILL).exits(-1)
	s.awaitMore(100)

	u.signal("--embedded-run", syscall.SIGKILL)
	s.awaitMore(300)
	assert.Empty(t, u.processes("--embedded-run"), "the load went on with no worker")
	watch := u.start("watch", id)
	collecting()

	u.signal("start-dev", syscall.SIGKILL)
	collecting()
	watch.signal(syscall.SIGTERM).exits(143)
	assert.Contains(t, watch.stderr.String(), "The run goes on")

	u.signal("--embedded-run", syscall.SIGKILL)
	u.signal("embedded/server/temporal", syscall.SIGKILL)
	u.signal("start-dev", syscall.SIGKILL)
	s.awaitMore(300)
	again := u.start(args...)
	collecting()
	u.write("release", "")

	record := again.exits(0).record()
	assert.Contains(t, again.stderr.String(), "Joining")
	s.assertCounted(record, "load")
	assert.EqualValues(t, 4, s.connections.Load(), "one generator sent the whole load")
	assert.LessOrEqual(t, s.mostInFlight.Load(), int64(4))
	assert.Equal(t, "started\n", u.read("starts"))
	assert.Equal(t, "started\n", u.expect(0, "logs", id, "--step", "command").stdout.String())
}

func TestALoadThatEndsUnwatchedIsCollectedWhole(t *testing.T) {
	defer light(t)()
	u, s := newUser(t), newService(t, 10)
	u.expect(0, "run", "--id", "alone", "--detach", u.write("test.yaml", "steps:\n  - load: {url: %q, duration: 8s, connections: 4}\ngates: [load.availability > 0.85]", s.URL))
	s.awaitMore(50)
	u.signal("--embedded-run", syscall.SIGKILL)
	eventually(t, "the generator and the server stop by themselves", func() bool { return len(u.processes("")) == 0 })

	s.assertCounted(u.verdict(0, "watch", "alone"), "load")
}

func TestCtrlCCancelsAndSavesTheFiguresSoFar(t *testing.T) {
	defer light(t)()
	u, s := newUser(t), newService(t, 10)
	run := u.start("run", "--id", "stopped", "--json", u.write("test.yaml", `
steps:
  - parallel:
      - load: {url: %q, duration: 1h}
      - command: |
          trap 'echo "{\"tidied\": 1}" > "$TEST_OUTPUT_JSON"; exit 0' TERM
          (setsid sleep 1000 &); touch ready; sleep 1000 & wait
  - sleep: 1s
`, s.URL))
	s.awaitMore(100)
	eventually(t, "the command runs", func() bool { return len(u.processes("sleep 1000")) >= 3 })

	record := run.signal(syscall.SIGINT).exits(130).record()
	assert.Equal(t, result.Cancelled, record.Status)
	assert.Equal(t, record, u.stored("stopped"))
	s.assertCounted(record, "load")
	assert.Equal(t, result.Cancelled, stepOf(record, "command").Status, "although it exited 0")
	assert.EqualValues(t, 1, metric(t, record, "command", "tidied"))
	assert.Empty(t, u.processes("sleep 1000"))
}

func TestACommandWhoseKeeperIsKilledIsLost(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	run := u.start("run", "--json", u.write("test.yaml", "steps:\n  - command: echo once >> starts; sleep 1000\n"))
	eventually(t, "the command runs", func() bool { return u.read("starts") != "" })
	u.signal("processes/command.command", syscall.SIGKILL)

	assert.Equal(t, result.InfraError, run.exits(16).record().Status)
	assert.Equal(t, "once\n", u.read("starts"))
}

func TestATimeoutThatPassesWithNoWorker(t *testing.T) {
	defer light(t)()
	t.Run("a command is held to it all the same", func(t *testing.T) {
		defer light(t)()
		u := newUser(t)
		u.expect(0, "run", "--id", "slow", "--detach", u.write("test.yaml", "steps:\n  - {command: sleep 1000, timeout: 10s}\n"))
		u.signal("sleep 1000", 0)
		u.signal("--embedded-run", syscall.SIGKILL)
		eventually(t, "the keeper ends the command", func() bool { return len(u.processes("sleep 1000")) == 0 })

		assert.Equal(t, "command: it ran past its timeout of 10s", u.verdict(40, "watch", "slow").Reason)
	})
	t.Run("a check is not blamed on the service", func(t *testing.T) {
		defer light(t)()
		u, s := newUser(t), newService(t, 0)
		s.frozen.Lock()
		thaw := sync.OnceFunc(s.frozen.Unlock)
		defer thaw()
		file := u.write("test.yaml", "steps:\n  - {check: {url: %q, request_timeout: 1h}, timeout: 10s}\n", s.URL)
		assert.Equal(t, "check: it ran past its timeout of 10s", u.verdict(40, "run", file).Reason, "with a worker, it is")

		u.expect(0, "run", "--id", "away", "--detach", file)
		eventually(t, "the check waits", func() bool { return s.inFlight.Load() == 2 })
		u.signal("--embedded-run=away", syscall.SIGKILL)
		eventually(t, "the server stops, 12 s later", func() bool { return len(u.processes("")) == 0 })
		thaw()
		assert.Equal(t, result.Passed, u.verdict(0, "watch", "away").Status)
	})
}

func TestALoadOutlastsAStoreThatIsDown(t *testing.T) {
	defer light(t)()
	u, s := newUser(t), newService(t, 10)
	run := u.start("run", "--id", "soak", "--results", "out", "--json", u.write("test.yaml", "steps:\n  - load: {url: %q, duration: forever, round: 1s}\ngates: [load.availability > 0.85]", s.URL))
	eventually(t, "a chunk is saved", func() bool { return u.read("out/soak/attempt-1/steps/load/series/000001.jsonl") != "" })
	steps := filepath.Join(u.dir, "out/soak/attempt-1/steps")
	swap := func(script string) {
		defer u.pauseWorker(run)() // It must not write in between.
		u.spawn("sh", "-c", script, steps).exits(0)
	}
	swap(`mv "$0" "$0.away" && touch "$0"`)
	eventually(t, "the failure shows", func() bool { return strings.Contains(run.stderr.String(), "trying again: the results store failed") })
	s.awaitMore(8000) // Longer than any other activity waits.
	swap(`rm "$0" && mv "$0.away" "$0"`)

	s.assertCounted(u.verdict(0, "finish", "soak", "--results", "out"), "load")
	run.exits(0)
}
