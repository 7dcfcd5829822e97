package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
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
