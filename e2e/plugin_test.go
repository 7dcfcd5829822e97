package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/result"
)

func buildExample(t *testing.T, name string) string {
	path := filepath.Join(t.TempDir(), name)
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", path, ".")
	build.Dir = filepath.Join("..", "examples", name)
	_, err := os.ReadDir(build.Dir) // A change to the example must void a cached pass.
	require.NoError(t, err)
	output, err := build.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return path
}

func TestAnOutsideModulesOwnKindsRunFromATestFile(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	own := buildExample(t, "own-kind")
	file, err := filepath.Abs("../examples/own-kind/disk.yaml")
	require.NoError(t, err)

	record := u.spawn(own, "run", file, "--set", "min_free_gb=0", "--json").exits(0).record()
	assert.Positive(t, metric(t, record, "disk", "free_gb"))
	assert.EqualValues(t, 3, metric(t, record, "disk_watch", "samples"))
	assert.Len(t, record.Gates, 1)

	record = u.spawn(own, "run", file, "--set", "path=/no/such/disk", "--json").exits(result.ExitInfra).record()
	assert.Contains(t, record.Reason, "disk: the disk of /no/such/disk cannot be read")
	wrong := u.write("wrong.yaml", "steps:\n  - disk_watch:\n      path: /\n      samples: 0\n")
	assert.Contains(t, u.spawn(own, "validate", wrong).exits(result.ExitInvalidInput).stderr.String(), "wrong.yaml:4: disk_watch.samples: must be")
	assert.Contains(t, u.expect(result.ExitInvalidInput, "validate", file).stderr.String(), "unknown step disk")

	u.write("model.bin", "weights")
	hiding := u.write("hide.yaml", "{params: {time: 1s}, steps: [chaos: {every: 1s, one_at_a_time: true, faults: [hide: {files: %s/*.bin, for: '${{ time }}'}]}]}", u.dir)
	record = u.spawn(own, "run", hiding, "--json").exits(0).record()
	require.Len(t, record.Faults, 1)
	assert.Equal(t, "hide", record.Faults[0].Kind)
	assert.GreaterOrEqual(t, *record.Faults[0].RecoveredAfterS, 1.0)
	run := u.spawn(own, "run", hiding, "--set", "time=1h")
	eventually(t, "the file is hidden", func() bool { return u.read("model.bin") == "" })
	run.signal(syscall.SIGINT).exits(130)
	assert.Equal(t, "weights", u.read("model.bin"))
}

func TestAnOwnKindHasAProcessALogASeriesAndTheDashboard(t *testing.T) {
	defer heavy(t)()
	need(t, rayPython)
	u := newUser(t)
	own := buildExample(t, "own-kind")
	startServer(u)
	u.write("test.yaml", `
cluster: local
steps:
  - id: probe
    dashboard_probe: 'echo ran >> ran; echo from the script; until [ -e go ]; do sleep 0.1; done'
  - parallel:
      - {id: cancelled, dashboard_probe: 'trap "echo stopped; exit" TERM; touch started; while sleep 0.1; do :; done'}
      - {id: fails, dashboard_probe: 'until [ -e started ]; do sleep 0.1; done; exit 3'}
`)
	worker := u.spawn(own, "worker")
	run := u.spawn(own, "run", "test.yaml", "--id=r", "--json")
	eventually(t, "the script runs", func() bool { return u.read("ran") != "" })
	worker.signal(syscall.SIGKILL).exits(-1)
	worker = u.spawn(own, "worker")
	u.write("go", "")
	record := run.exits(result.ExitStepFailed).record()
	worker.signal(syscall.SIGTERM).exits(0)

	assert.Equal(t, "ran\n", u.read("ran"))
	assert.Equal(t, result.Passed, stepOf(record, "probe").Status)
	assert.Contains(t, record.Reason, "fails: the command exited with 3")
	log := u.expect(0, "logs", "r", "--step=probe").stdout.String()
	assert.Contains(t, log, "from the script")
	assert.Contains(t, log, "the cluster has 0 jobs")
	assert.Contains(t, u.expect(0, "logs", "r", "--step=cancelled").stdout.String(), "stopped")
	page := u.expect(0, "report", "r", "--format=html").stdout.String()
	assert.Contains(t, page, "<svg", "the series is plotted")

	refusing := u.spawn(own, "worker", "--refuse-code")
	refused := u.spawn(own, "run", u.write("refused.yaml", "steps: [dashboard_probe: 'true']"), "--json").exits(result.ExitUsage)
	assert.Contains(t, refused.stdout.String()+refused.stderr.String(), "the worker refuses a dashboard_probe")
	refusing.signal(syscall.SIGTERM).exits(0)
}

func TestATeamsWorkflowCallsStepsAndATestAsChildren(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	example := buildExample(t, "release-worker")
	startServer(u)

	good := newService(t, 0)
	assert.Regexp(t, `^ship: \d+ requests a second\n$`, u.spawn(example, "-url", good.URL).exits(0).stdout.String())
	assert.Greater(t, good.served.Load(), int64(3))
	decision := u.spawn(example, "-url", newService(t, 2).URL).exits(0).stdout.String()
	assert.True(t, strings.HasPrefix(decision, "hold: canary failed 1 gates: load.availability"), "the record comes with the error: %s", decision)
}

func TestATeamsWorkflowComposesStepsOnOneCluster(t *testing.T) {
	defer heavy(t)()
	u := newRayUser(t)
	example := buildExample(t, "release-worker")
	startServer(u)
	assert.Regexp(t, `, with batches of 16\n$`, u.spawn(example, "-url", newService(t, 0).URL, "-tune").exits(0).stdout.String())
	runs, _ := filepath.Glob(filepath.Join(u.home, "results", "*cluster*"))
	require.Len(t, runs, 1)
	assert.Regexp(t, `(?s)serve.*load.*serve_2.*load_2`, u.expect(0, "report", filepath.Base(runs[0])).stdout.String())
}
