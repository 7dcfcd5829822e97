package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/step"
)

func writeFiles(t *testing.T, files map[string]string) (test string) {
	dir := t.TempDir()
	for name, content := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return filepath.Join(dir, "test.yaml")
}

// serviceOf gives the last manifest that validate prints.
func serviceOf(t *testing.T, args ...string) (service rayv1.RayService) {
	out, _ := invoke(t, 0, "", append([]string{"validate", "--json"}, args...)...)
	var printed struct{ Manifests []json.RawMessage }
	require.NoError(t, json.Unmarshal([]byte(out), &printed))
	require.NoError(t, json.Unmarshal(printed.Manifests[len(printed.Manifests)-1], &service))
	return service
}

func TestServeChaosIsAsSpecified(t *testing.T) {
	t.Setenv("RAY_IMAGE", "")
	cluster := serviceOf(t, "serve-chaos").Spec.RayClusterSpec
	assert.Contains(t, cluster.GcsFaultToleranceOptions.RedisAddress, "-redis:6379")
	assert.Equal(t, "0", cluster.HeadGroupSpec.RayStartParams["num-cpus"])
	workers := cluster.WorkerGroupSpecs[0]
	assert.EqualValues(t, 12, *workers.Replicas)
	assert.Equal(t, "4", workers.RayStartParams["num-cpus"])
	assert.Equal(t, "2", workers.Template.Spec.Containers[0].Resources.Requests.Cpu().String())

	plan := planOf(t, "serve-chaos")
	assert.Equal(t, 90*time.Second, plan.KubeRay().PullTimeout.Std())
	assert.Equal(t, 6, protocol.ConfigsOf[step.Serve](plan, "serve")[0].Replicas)
	load, kills := protocol.ConfigsOf[step.Load](plan, "load")[0], protocol.ConfigsOf[step.KillPods](plan, "kill_pods")[0]
	assert.Equal(t, []any{60, 10.0, 3, 3, time.Second, 5 * time.Minute}, []any{load.Users, load.RatePerUser, load.Workers, load.Retries, load.RequestTimeout.Std(), load.Skip.Std()})
	assert.Equal(t, []any{time.Minute, 6, 5 * time.Hour, []string{"traffic"}}, []any{kills.Every.Std(), kills.HeadEvery, kills.Duration.Std(), kills.After})

	text, _ := invoke(t, 0, "", "validate", "serve-chaos")
	assert.Contains(t, text, "\n---\napiVersion: ray.io/v1\nkind: RayService\n")
}

func TestTheImageComesFromTheFirstPlaceThatNamesOne(t *testing.T) {
	for _, c := range []struct{ environment, set, want string }{
		{"mine/env:1", "image=mine/set:1", "mine/set:1"},
		{"mine/env:1", "ray_version=2.54.0", "mine/env:1"},
		{"", "ray_version=2.10", "rayproject/ray:2.10"},
		{"", "image=", "rayproject/ray:nightly"},
	} {
		t.Setenv("RAY_IMAGE", c.environment)
		assert.Equal(t, c.want, serviceOf(t, "serve-chaos", "--set", c.set).Spec.RayClusterSpec.HeadGroupSpec.Template.Spec.Containers[0].Image)
	}
}

func TestGroupsTakeWhatTheyLeaveOutFromTheCluster(t *testing.T) {
	service := serviceOf(t, writeFiles(t, map[string]string{"test.yaml": `
cluster:
  kuberay:
    namespace: tests
    cpus: 2
    node_selector: {pool: ray}
    tolerations: [{key: spot, operator: Exists, tolerationSeconds: 5}]
    env: {TEXT: "$(HOME)"}
    worker_groups:
      - {name: small, workers: 3}
      - {name: large, cpus: 16, node_selector: {pool: gpu}, limits: {nvidia.com/gpu: 1}, resources: {"a'b": 1}}
steps: [serve: echo]`}))
	small, large := service.Spec.RayClusterSpec.WorkerGroupSpecs[0], service.Spec.RayClusterSpec.WorkerGroupSpecs[1]
	assert.Equal(t, "tests", service.Namespace)
	assert.Equal(t, []string{"2", "ray", "16", "gpu"}, []string{
		small.RayStartParams["num-cpus"], small.Template.Spec.NodeSelector["pool"], large.RayStartParams["num-cpus"], large.Template.Spec.NodeSelector["pool"],
	})
	assert.EqualValues(t, 5, *large.Template.Spec.Tolerations[0].TolerationSeconds)
	assert.Equal(t, `'{"a'\''b":1}'`, large.RayStartParams["resources"])
	assert.Equal(t, "$$(HOME)", small.Template.Spec.Containers[0].Env[0].Value)
}

const ownService = `apiVersion: ray.io/v1
kind: RayService
metadata: {name: mine, namespace: theirs, resourceVersion: "7"}
spec:
  rayClusterConfig:
    headGroupSpec:
      template:
        spec:
          containers: [{name: ray, image: "mine:1", env: [{name: A, value: "${{ text }}"}]}]
          volumes: [{name: v, configMap: {name: c, defaultMode: 0755}}]
status: {numServeEndpoints: 1}
`

func TestYourOwnManifestIsAdopted(t *testing.T) {
	t.Setenv("RAY_IMAGE", "")
	const awkward = "a\"\nkind: ${{ x }}"
	test := writeFiles(t, map[string]string{
		"test.yaml": "params: {text: a}\ncluster: {kuberay: {manifest: mine.yaml}}\nsteps: [serve: manifest]",
		"mine.yaml": "\ufeff---\n" + strings.ReplaceAll(ownService, "\n", "\r\n") + "---\n",
	})
	service := serviceOf(t, test, "--set", "text="+awkward)
	pod := service.Spec.RayClusterSpec.HeadGroupSpec.Template
	assert.Equal(t, []string{"theirs", "", service.Name, "mine:1", awkward},
		[]string{service.Namespace, service.ResourceVersion, pod.Labels["longhaul/run"], pod.Spec.Containers[0].Image, pod.Spec.Containers[0].Env[0].Value})
	assert.EqualValues(t, 0o755, *pod.Spec.Volumes[0].ConfigMap.DefaultMode)
	assert.Zero(t, service.Status.NumServeEndpoints)
}

func TestMistakesAboutKubernetesAreNamedWithTheirLine(t *testing.T) {
	const own, kills = "cluster: {kuberay: {manifest: mine.yaml}}\nparams: {text: a}\nsteps: [sleep: 1s]", "steps:\n  - kill_pods:\n      duration: 1m\n      "
	for _, c := range []struct{ test, manifest, want string }{
		{"cluster: local\n" + kills, "", "test.yaml:3: kill_pods: needs a kuberay cluster"},
		{kills + "selector: a=b", "", "test.yaml:4: kill_pods.selector: needs a namespace"},
		{kills + "selector: ''\n      namespace: a", "", "test.yaml:4: kill_pods.selector: must not be empty"},
		{kills + "selector: {}\n      namespace: a", "", "test.yaml:4: kill_pods.selector: must not be empty"},
		{kills + "selector: a!=b\n      namespace: a", "", "test.yaml:4: kill_pods.selector: must not be empty"},
		{kills + "selector: {a: 'b,c'}\n      namespace: a", "", "test.yaml:4: kill_pods.selector: "},
		{"cluster: kuberay\n" + kills + "namespace: a", "", "test.yaml:5: kill_pods.namespace: needs a selector"},
		{"cluster: kuberay\n" + kills + "after: nobody", "", "test.yaml:5: after: nobody is no load in the same parallel"},
		{"cluster:\n  kuberay:\n    requests: {cpu: lots}\nsteps: [sleep: 1s]", "", `test.yaml:3: kuberay.requests: cpu: "lots" is not a quantity`},
		{"cluster:\n  kuberay:\n    image: Ray Image\nsteps: [sleep: 1s]", "", `test.yaml:3: kuberay.image: "Ray Image" is not an image`},
		{"cluster: {kuberay: {workers: 1, cpus: 2}}\nsteps: [serve: graph]", "", "test.yaml:2: serve: needs 3 CPUs, and the cluster has 2"},
		{"cluster: {kuberay: {install_operator: nowhere}}\nsteps: [sleep: 1s]", "", "kuberay.install_operator: nowhere does not exist"},
		{"cluster: {kuberay: {manifest: mine.yaml, workers: 2}}\nsteps: [sleep: 1s]", ownService, "test.yaml:1: kuberay.workers: the manifest decides this"},
		{"steps: [load: {url: 'http://a/', on: pod, duration: 1s}]", "", "load: needs a kuberay cluster"},
		{"steps: [load: {url: 'http://a/', tool: locust, rate: 5, duration: 1s}]", "", "load.rate: Locust cannot honour this"},
		{"steps: [load: {url: 'http://a/', image: a, duration: 1s}]", "", "load.image: applies to on: pod"},
		{own, "apiVersion: v1\nkind: Service\nmetadata: {name: a}", "mine.yaml:1: the manifest has no RayService or RayCluster"},
		{own, ownService + "---\n" + ownService, "mine.yaml:13: a manifest holds one RayService or RayCluster, and there is one on line 1"},
		{own, ownService + "---\n{apiVersion: v1, kind: Secret, metadata: {name: &a a}, data: {b: *a}}", "mine.yaml:13: a Secret's value must be plain text"},
		{own, strings.Replace(ownService, "containers", "container", 1), "mine.yaml:7: this group has no list template.spec.containers"},
		{own, strings.Replace(ownService, "${{ text }}", "${{ txt }}", 1), "mine.yaml:9: "},
		{own, "kind: RayService\n\tmetadata: {}", "mine.yaml:2: not valid YAML: a tab indents this line"},
	} {
		_, errs := invoke(t, 11, "", "validate", writeFiles(t, map[string]string{"test.yaml": c.test, "mine.yaml": c.manifest}))
		assert.Contains(t, errs, c.want)
	}
}

func TestAKustomizeFolderIsShippedAsItsProduct(t *testing.T) {
	test := writeFiles(t, map[string]string{
		"test.yaml":                  "cluster: {kuberay: {install_operator: default}}\nsteps: [sleep: 1s]",
		"default/kustomization.yaml": "resources: [../base]",
		"base/kustomization.yaml":    "resources: [missing.yaml]",
	})
	_, errs := invoke(t, 11, "", "validate", test)
	assert.Contains(t, errs, "test.yaml:1: kuberay.install_operator: kustomize cannot build")

	require.NoError(t, os.WriteFile(filepath.Join(filepath.Dir(test), "base/missing.yaml"), []byte("{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}}"), 0o600))
	assert.Equal(t, "default/longhaul-kustomized.yaml", planOf(t, test).KubeRay().OperatorFile)
}
