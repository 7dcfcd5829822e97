package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/result"
)

func collection(t *testing.T) string {
	file, err := filepath.Abs("testdata/release/release_tests.yaml")
	require.NoError(t, err)
	return file
}

func (u *user) artifact(id, step, name string) string {
	content, _ := os.ReadFile(filepath.Join(u.home, "results", id, "attempt-1/steps", step, "artifacts", name))
	return string(content)
}

const theShape = "0 CPUs in None, 2 CPUs in b, a b=c"

func TestRaysReleaseTestsOnALocalCluster(t *testing.T) {
	defer heavy(t)()
	u := newRayUser(t)
	attempts := isolate(u)
	if attempts == nil {
		t.Skip("its scripts take Ray's default ports")
	}
	suite := u.verdict(41, "run", collection(t), "--id", "all", "--size", "smoke", "--set", "packages=[]", "--max-parallel", "2")
	require.Len(t, suite.Runs, 4)
	shape, ownRay, assumes, gpu := suite.Runs[0], suite.Runs[1], suite.Runs[2], suite.Runs[3]
	assert.Equal(t, result.Passed, shape.Status, shape.Reason)
	assert.Equal(t, theShape, u.artifact("all.shape.aws", "script", "shape.txt"))
	assert.Len(t, u.stored(shape.ID).Gates, 2)

	assert.Contains(t, ownRay.Reason, "the job seems to have hung")
	assert.EqualValues(t, 42, metric(t, u.stored(ownRay.ID), "script", "answer"))
	assert.Contains(t, u.expect(0, "logs", ownRay.ID, "--step", "script").stdout.String(), "the end of raylet.out of the script's own Ray")
	assert.Contains(t, assumes.Reason, "cluster.spilled_mb.max was")
	assert.Equal(t, []any{"train_gpu", result.Skipped, "it cannot run: work/gpu.yaml: it needs a GPU"}, []any{gpu.Name, gpu.Status, gpu.Reason})
	assert.Equal(t, "IpOutNoRoutes 0 0.0 Ip6OutNoRoutes 0 0.0", attempts())
}

func TestRaysReleaseTestsOnKubeRay(t *testing.T) {
	defer heavy(t)()
	k := newKubeUser(t)
	suite := k.verdict(11, "run", collection(t), "--id", "all", "--size", "smoke", "--only", "shape,train_*",
		"--cluster", k.write("cluster.yaml", "kuberay: {image: %q}", *rayImage))
	assert.Equal(t, result.Passed, suite.Runs[0].Status, suite.Runs[0].Reason)
	assert.Equal(t, theShape, k.artifact("all.shape.aws", "script", "shape.txt"))
	assert.Contains(t, suite.Reason, "train_gpu skipped (it cannot run:")
}
