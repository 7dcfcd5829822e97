package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func newLocustUser(t *testing.T) *user {
	u := newUser(t)
	u.setenv("LONGHAUL_LOCUST=" + need(t, locust))
	return u
}

func TestLocustsCountsAreTheServersAndItsOwnHistorys(t *testing.T) {
	defer light(t)()
	u, s := newLocustUser(t), newService(t, 7)
	file := u.write("test.yaml", "steps: [load: {tool: locust, url: %q, body: ok, users: 4, rate_per_user: 10, duration: 4s, max_unmeasured: 1m}]\ngates: [load.availability > 0.5]", s.URL)
	record := u.verdict(0, "run", file, "--id", "counts")

	s.assertCounted(record, "load")
	assert.EqualValues(t, 4, metric(t, record, "load", "duration_s"))
	assert.GreaterOrEqual(t, metric(t, record, "load", "latency_p50_ms"), 10.0)
	assert.NotEmpty(t, record.Environment["locust"])
	chunks, _ := filepath.Glob(filepath.Join(u.home, "results/counts/attempt-1/steps/load/history/*.csv"))
	var history []byte
	for _, chunk := range chunks {
		content, err := os.ReadFile(chunk)
		require.NoError(t, err)
		history = append(history, content...)
	}
	var figures map[string]float64
	require.NoError(t, json.Unmarshal([]byte(u.expect(0, "stats", "--json", u.write("history.csv", "%s", history)).stdout.String()), &figures))
	assert.EqualValues(t, s.served.Load(), figures["requests"], "the history has the last seconds")
}

func TestLocustRetries(t *testing.T) {
	defer light(t)()
	u, s := newLocustUser(t), newService(t, 5)
	record := u.verdict(0, "run", u.write("test.yaml", "steps: [load: {tool: locust, url: %q, users: 1, retries: 1, duration: 3s, max_unmeasured: 1m}]", s.URL+"/café/a b"))
	requests := metric(t, record, "load", "requests")
	assert.EqualValues(t, 1, metric(t, record, "load", "availability"))
	assert.EqualValues(t, s.failed.Load(), metric(t, record, "load", "retries"))
	assert.EqualValues(t, s.served.Load()-s.failed.Load(), requests)
	assert.InDelta(t, 1-float64(s.failed.Load())/requests, metric(t, record, "load", "first_try_availability"), 1e-9)
}

const ownLocustfile = `
from locust import HttpUser, constant, task
from paths import PATH

class Mine(HttpUser):
    wait_time = constant(0.05)

    @task
    def get(self):
        print("no line break", end="")
        self.client.get(PATH)
`

func TestYourOwnLocustfile(t *testing.T) {
	defer light(t)()
	u, s := newLocustUser(t), newService(t, 7)
	u.write("load/users.py", ownLocustfile)
	u.write("load/paths.py", `PATH = "/x"`)
	file := u.write("test.yaml", `
steps: [load: {tool: locust, locustfile: load/users.py, working_dir: load, url: %q, users: 2, duration: forever, max_unmeasured: 1m}]
gates: [load.outage_s < 1]`, s.URL)
	u.expect(0, "run", file, "--id", "own", "--detach")
	s.awaitMore(30)
	// Its requests have no time-out, so a frozen service shows in nothing but the outage.
	s.frozen.Lock()
	time.AfterFunc(6*time.Second, s.frozen.Unlock)
	s.awaitMore(30)

	record := u.verdict(41, "finish", "own")
	s.assertCounted(record, "load")
	assert.GreaterOrEqual(t, metric(t, record, "load", "outage_s"), 1.0)

	u.write("load/paths.py", `import no_such_module`)
	assert.Contains(t, u.verdict(11, "run", file).Reason, "No module named 'no_such_module'")
}

func TestALocustThatIsKilledIsReplaced(t *testing.T) {
	defer light(t)()
	u, s := newLocustUser(t), newService(t, 0)
	file := u.write("test.yaml", "steps: [load: {tool: locust, url: %q, users: 2, rate_per_user: 10, duration: forever, max_unmeasured: 5m}]", s.URL)
	run := u.start("run", file, "--id", "killed", "--json")
	s.awaitMore(60)
	u.signal("--headless --only-summary", syscall.SIGKILL)
	s.awaitMore(60)

	record := run.signal(syscall.SIGINT).exits(130).record()
	assert.Positive(t, metric(t, record, "load", "unmeasured_s"))
	assert.Greater(t, metric(t, record, "load", "requests"), 60.0)
}
