package cli

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/step"
)

func TestTheScaleTestsAreAsSpecified(t *testing.T) {
	actors := protocol.ConfigsOf[step.Actors](planOf(t, "many-actors"), "actors")[0]
	assert.Equal(t, []any{[]int{10_000, 20_000}, 0.2, 1000, "30s", "1m"},
		[]any{actors.Counts, *actors.CPUsPerActor, actors.ScaleStep, actors.ProgressEvery.String(), actors.CoolDown.String()})
	actors = protocol.ConfigsOf[step.Actors](planOf(t, "many-actors", "--set", "total_actors=30,10", "--set", "progress_every=0"), "actors")[0]
	assert.Equal(t, []int{10, 30}, actors.Counts)
	assert.Zero(t, *actors.ProgressEvery)

	short := planOf(t, writeFiles(t, map[string]string{"test.yaml": "cluster: local\nsteps: [actors: [2, 1]]"}))
	assert.Equal(t, []int{1, 2}, protocol.ConfigsOf[step.Actors](short, "actors")[0].Counts)

	plan := planOf(t, "serve-scale")
	load := protocol.ConfigsOf[step.Load](plan, "load")[0]
	assert.Equal(t, []any{"builtin", 6, 20, 2, "20s", 1.0}, []any{load.Tool, load.Nodes, load.Connections, load.Threads, load.Duration.String(), *load.ReserveCPUs})
	assert.Equal(t, 11, protocol.ConfigsOf[step.Serve](plan, "serve")[0].Replicas)
	assert.Empty(t, planOf(t, "serve-scale", "--set", "tool=wrk").Tools, "wrk is needed on the nodes, not on the worker")
}

func TestAClusterIsReplacedFromTheCommandLine(t *testing.T) {
	attached := planOf(t, "many-actors", "--ray-address", "head:8265/", "--allow-scaling")
	assert.Equal(t, "http://head:8265", attached.Cluster.Attach.Address)
	assert.True(t, attached.Cluster.Attach.AllowScaling)
	assert.NotEqual(t, attached.TestDigest, planOf(t, "many-actors", "--ray-address", "other:8265").TestDigest)

	dir := filepath.Dir(writeFiles(t, map[string]string{
		"bare.yaml": "kuberay: {workers: '${{ nodes }}'}", "own/cluster.yaml": "cluster:\n  kuberay: {manifest: mine.yaml}",
		"own/mine.yaml": ownService, "wrong.yaml": "local:\n  node: 2", "test.yaml": "params: {text: a}\nsteps: [sleep: 1s]",
	}))
	assert.Equal(t, 6, *planOf(t, "serve-scale", "--cluster", dir+"/bare.yaml").KubeRay().WorkerGroups[0].Workers)
	assert.EqualValues(t, "own/mine.yaml", planOf(t, dir+"/test.yaml", "--cluster", dir+"/own/cluster.yaml").KubeRay().Manifest)

	for want, args := range map[string][]string{
		"wrong.yaml:2: unknown field node in local":                 {"--cluster", dir + "/wrong.yaml"},
		"missing.yaml: no such file":                                {"--cluster", dir + "/missing.yaml"},
		"attach.address: needs the URL of Ray's dashboard":          {"--ray-address", "ray://head:10001"},
		"attach.address: a password in a URL would be stored with ": {"--ray-address", "http://me:secret@head"},
	} {
		_, errs := invoke(t, 11, "", append([]string{"validate", "many-actors"}, args...)...)
		assert.Contains(t, errs, want)
	}
	invoke(t, 10, "", "validate", "many-actors", "--ray-address", "head:8265", "--cluster", dir+"/bare.yaml")
}
