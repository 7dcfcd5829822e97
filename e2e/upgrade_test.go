package e2e

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/result"
)

// lastRelease is the commit whose open runs today's worker must take over.
const lastRelease = "6ac1944"

// releaseBinary builds that commit from the history, once for each machine.
var releaseBinary = sync.OnceValues(func() (string, error) {
	caches, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(caches, "longhaul-releases", lastRelease, "longhaul")
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	archive, err := exec.Command("git", "-C", "..", "archive", lastRelease).Output()
	if err != nil {
		return "", fmt.Errorf("git cannot read the commit %s (%w): run `git fetch --unshallow` in a shallow clone, "+
			"or put that release's binary at %s", lastRelease, err, path)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	source, err := os.MkdirTemp(filepath.Dir(path), "source-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(source) }()
	build := exec.Command("sh", "-c", "tar -x && CGO_ENABLED=0 go build -buildvcs=false -o built ./cmd/longhaul")
	build.Dir, build.Stdin = source, bytes.NewReader(archive)
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w: %s", lastRelease, err, output)
	}
	return path, os.Rename(filepath.Join(source, "built"), path)
})

// startOld is start with the binary of the last release.
func (u *user) startOld(args ...string) *call {
	return u.spawn(append([]string{need(u.t, releaseBinary)}, args...)...)
}

// awaitSaved waits until a worker has saved a metric that is above a value.
func (u *user) awaitSaved(id, stepID, name string, above float64) {
	u.t.Helper()
	eventually(u.t, fmt.Sprintf("%s has saved %s.%s", id, stepID, name), func() bool {
		record := u.stored(id)
		require.Nil(u.t, record.ExitCode, "%s has ended: %s", id, record.Reason)
		saved, _ := stepOf(record, stepID).Metrics[name].(float64)
		return saved > above
	})
}

// tally is a script that notes its start, and prints and reports a growing number until the
// file NAME.exit is there. It exits with the code in that file, or with 0 after a SIGTERM.
func (u *user) tally(name string) string {
	script := u.write(name+".sh", `cd %q
trap 'stopped=1' TERM
echo start >> %[2]s.starts
until [ -s %[2]s.exit ] || [ "$stopped" ]; do
  n=$((n + 1)); echo "line $n"; echo "{\"n\": $n}" > "$TEST_OUTPUT_JSON"; echo $n > %[2]s.n
  sleep 0.5 & wait
done
[ "$stopped" ] || exit "$(cat %[2]s.exit)"
`, u.dir, name)
	return "exec sh " + filepath.Join(u.dir, script)
}

// assertTallied requires that the script ran once, and that the run has its last number and each of its lines.
func (u *user) assertTallied(record result.Record, stepID, name string) {
	u.t.Helper()
	assert.Equal(u.t, "start\n", u.read(name+".starts"), name)
	n := int(metric(u.t, record, stepID, "n"))
	assert.Equal(u.t, fmt.Sprintln(n), u.read(name+".n"), name)
	var want, got []string
	for i := range n {
		want = append(want, fmt.Sprintln("line", i+1))
	}
	for line := range strings.Lines(u.expect(0, "logs", record.ID, "--step", stepID).stdout.String()) {
		if strings.HasPrefix(line, "line ") {
			got = append(got, line)
		}
	}
	assert.Equal(u.t, want, got, name)
}

// The loads' gates allow for the service's failures, and for pauses of a busy machine.
const loadBesideCommand = `
steps:
  - parallel:
      - load: {url: %q, tool: %s, round: 2s, max_unmeasured: 5m, %s}
      - command: %s
gates: [load.availability > %v, load.outage_s < 60, command.n > 0]
`

func TestAnUpgradeTakesOverLoadsAndCommands(t *testing.T) {
	defer heavy(t)()
	u := newLocustUser(t)
	u.setenv("LONGHAUL_HEY=" + need(t, hey))
	startServer(u)
	const single = "connections: 1"
	runs := []*struct {
		id, tool, fields string
		availability     float64
		// exit is the command's code. With none, the run is cancelled.
		exit    string
		want    int
		reason  string
		service *service
	}{
		{id: "passes", tool: "builtin", fields: single, availability: 0.5, exit: "0"},
		{id: "fails-a-gate", tool: "builtin", fields: "rate: 20", availability: 0.99, exit: "0", want: 41, reason: "load.availability"},
		{id: "fails-a-step", tool: "builtin", fields: single, exit: "3", want: 40, reason: "the command exited with 3"},
		{id: "cancelled", tool: "builtin", fields: single, want: 130},
		{id: "hey", tool: "hey", fields: single, availability: 0.5, exit: "0"},
		{id: "locust", tool: "locust", fields: "users: 1, rate_per_user: 20", availability: 0.5, exit: "0"},
	}
	old := u.startOld("worker")
	for _, r := range runs {
		r.service = newService(t, 10)
		file := u.write(r.id+".yaml", loadBesideCommand, r.service.URL, r.tool, r.fields+", duration: forever", u.tally(r.id), r.availability)
		u.startOld("run", file, "--id", r.id, "--detach").exits(0)
	}
	// This command ends, and this warm-up gets its reply, while there is no worker.
	held := newService(t, 0)
	held.frozen.Lock()
	thaw := sync.OnceFunc(held.frozen.Unlock)
	defer thaw()
	u.startOld("run", "--id", "between", "--detach", u.write("between.yaml", `
steps:
  - parallel:
      - command: %s
      - warm_up: {url: %q, requests: 2, request_timeout: 5m}
  - {id: after, command: "true"}
`, u.tally("between"), held.URL)).exits(0)
	eventually(t, "the warm-up and the command run", func() bool { return held.inFlight.Load() > 0 && u.read("between.n") != "" })
	for _, r := range runs {
		u.awaitSaved(r.id, "load", "requests", 20)
		eventually(t, "the command runs", func() bool { return u.read(r.id+".n") != "" })
	}

	old.signal(syscall.SIGKILL).exits(-1)
	thaw()
	u.write("between.exit", "0")
	eventually(t, "the command has ended", func() bool { return len(u.processes("between.sh")) == 0 })
	runs[0].service.awaitMore(100)
	worker := u.start("worker")

	for _, r := range runs {
		u.awaitSaved(r.id, "load", "requests", float64(r.service.served.Load()))
		u.write(r.id+".exit", "%s", r.exit)
		switch r.exit {
		case "":
			u.expect(0, "cancel", r.id)
		case "0":
			u.expect(r.want, "finish", r.id)
		}
	}
	for _, r := range runs {
		record := u.verdict(r.want, "watch", r.id)
		assert.Contains(t, record.Reason, r.reason)
		assert.Empty(t, record.CleanupError)
		assert.Equal(t, record, u.stored(r.id))
		r.service.assertCounted(record, "load")
		u.assertTallied(record, "command", r.id)
	}
	assert.EqualValues(t, 1, runs[0].service.connections.Load(), "one generator sent the whole load")
	u.assertTallied(u.verdict(0, "watch", "between"), "command", "between")
	worker.signal(syscall.SIGTERM).exits(0)
}

func TestAnUpgradeTakesOverJobsAndTheirCluster(t *testing.T) {
	defer heavy(t)()
	u, s := newRayUser(t), newService(t, 10)
	startServer(u)
	old := u.startOld("worker")
	u.startOld("run", "--id", "r", "--keep=1h", "--detach", u.write("test.yaml", `
cluster: local
steps:
  - {id: ready, setup: true, command: echo ready >> ran}
  - parallel:
      - {id: passes, job: %s}
      - {id: finished, job: {run: %s, duration: forever}}
      - {id: fails, job: %s}
      - load: {url: %q, on: every_node, connections: 1, duration: forever, max_unmeasured: 5m}
gates: [passes.n > 0, load.availability > 0.5, load.outage_s < 60]
`, u.tally("passes"), u.tally("finished"), u.tally("fails"), s.URL)).exits(0)
	jobs := []string{"passes", "finished", "fails"}
	for _, job := range jobs {
		u.awaitSaved("r", job, "n", 0)
	}
	u.awaitSaved("r", "load", "requests", 0)
	cluster := u.processes("raylet/raylet ")
	require.NotEmpty(t, cluster)

	old.signal(syscall.SIGTERM).exits(0)
	s.awaitMore(100)
	worker := u.start("worker")
	u.awaitSaved("r", "load", "requests", float64(s.served.Load()))
	u.write("passes.exit", "0")
	finish := u.start("finish", "r", "--json")
	eventually(t, "all but one step have passed", func() bool {
		record := u.stored("r")
		require.Nil(t, record.ExitCode, record.Reason)
		passed := func(id string) bool { return stepOf(record, id).Status == result.Passed }
		return passed("passes") && passed("finished") && passed("load")
	})
	u.write("fails.exit", "3")

	record := finish.exits(40).record()
	assert.Contains(t, record.Reason, "fails: the job exited with 3")
	s.assertCounted(record, "load")
	for _, job := range jobs {
		u.assertTallied(record, job, job)
	}
	assert.Contains(t, u.expect(0, "logs", "r", "--cluster").stdout.String(), "==> gcs_server.out <==")
	require.NotNil(t, record.Kept)

	// The next attempt has today's processes on the release's cluster, and removes it.
	u.write("fails.exit", "0")
	u.write("finished.exit", "0")
	u.write("passes.exit", "")
	retry := u.start("retry", "r", "--json")
	s.awaitMore(300)
	assert.Equal(t, cluster, u.processes("raylet/raylet "))
	u.write("passes.exit", "0")
	u.expect(0, "finish", "r")
	assert.Empty(t, retry.exits(0).record().CleanupError)
	assert.Equal(t, "ready", u.ran())
	assert.Empty(t, u.processes("raylet/raylet "))
	worker.signal(syscall.SIGTERM).exits(0)
}

// An embedded worker comes back with its own binary for as long as the cache has that.
func TestAnUpgradeTakesOverAnEmbeddedRun(t *testing.T) {
	defer light(t)()
	u, s := newUser(t), newService(t, 10)
	oldCache := t.TempDir()
	u.setenv("LONGHAUL_CACHE=" + oldCache)
	file := u.write("test.yaml", loadBesideCommand, s.URL, "builtin", "connections: 1, duration: forever", u.tally("r"), 0.5)
	u.startOld("run", file, "--id", "r", "--detach").exits(0)
	u.awaitSaved("r", "load", "requests", 20)

	u.signal("--embedded-run", syscall.SIGKILL)
	require.NoError(t, os.RemoveAll(filepath.Join(oldCache, "bin")))
	watch := u.start("watch", "r", "--json")
	u.awaitSaved("r", "load", "requests", float64(s.served.Load()))
	u.write("r.exit", "0")
	u.expect(0, "finish", "r")

	record := watch.exits(0).record()
	s.assertCounted(record, "load")
	u.assertTallied(record, "command", "r")
}
