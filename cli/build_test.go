package cli

import (
	"encoding/json"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/longhaul-tests/longhaul/catalog"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/spec/bundle"
	"github.com/longhaul-tests/longhaul/step"
	"github.com/longhaul-tests/longhaul/workflows"
)

func TestTheBuildThatIsAskedForIsTestedOrRefused(t *testing.T) {
	dir := filepath.Dir(writeFiles(t, map[string]string{
		"bare.yaml": "kuberay", "other.yaml": "kuberay: {ray_version: 2.54.0}", "image.yaml": "kuberay: {image: 'mine:1'}", "local.yaml": "local: {nodes: 2}",
	}))
	image := func(args ...string) string {
		return serviceOf(t, args...).Spec.RayClusterSpec.HeadGroupSpec.Template.Spec.Containers[0].Image
	}
	refused := func(args ...string) string {
		_, errs := invoke(t, 11, "", append([]string{"validate"}, args...)...)
		return errs
	}
	t.Setenv("RAY_IMAGE", "")
	old := []string{"serve-soak", "--size", "smoke", "--set", "nodes=1", "--set", "ray_version=2.52.1", "--cluster"}
	assert.Equal(t, "rayproject/ray:2.52.1", image(append(old, dir+"/bare.yaml")...))
	assert.Equal(t, "2.52.1", planOf(t, append(old, dir+"/local.yaml")...).Cluster.Local.RayVersion)
	assert.Equal(t, "mine:1", image(append(old, dir+"/image.yaml")...))
	assert.Equal(t, protocol.RayBuild{Version: "2.52.1"}, planOf(t, append(old, dir+"/image.yaml")...).Ray)
	assert.Contains(t, refused(append(old, dir+"/other.yaml")...), "other.yaml:1: kuberay.ray_version: is 2.54.0, and the test asks for 2.52.1")
	assert.Contains(t, refused("serve-soak", "--set", "python=/my/python", "--ray-address", "head:8265"), "cannot run the python /my/python")
	assert.Contains(t, refused("serve-chaos", "--set", "image=mine:2", "--cluster", dir+"/image.yaml"), "is mine:1, and the test asks for mine:2")

	assert.Contains(t, refused("serve-chaos", "--set", "ray_commit=012345"), "a commit alone names no published image")
	assert.Equal(t, "rayproject/ray:2.54.0.012345-py311", image("serve-chaos", "--set", "ray_commit=012345ABCDEF", "--set", "ray_version=2.54.0-py311"))
	assert.Equal(t, "rayproject/ray:nightly.260131.012345", image("serve-chaos", "--set", "ray_commit=012345", "--set", "ray_version=nightly.260131"))

	t.Setenv("RAY_IMAGE", "rayproject/ray:2.54.0-gpu")
	assert.Contains(t, refused("serve-chaos", "--set", "ray_version=2.52.1"), "the test asks for Ray 2.52.1, and $RAY_IMAGE is rayproject/ray:2.54.0-gpu")
	assert.Equal(t, "rayproject/ray:2.54.0-gpu", image("serve-chaos", "--set", "ray_version=2.54"))
}

func TestRayVersionFollowsAReplacedImage(t *testing.T) {
	test := writeFiles(t, map[string]string{
		"test.yaml": "params: {text: a}\ncluster: {kuberay: {manifest: mine.yaml}}\nsteps: [serve: manifest]",
		"mine.yaml": strings.Replace(ownService, "    headGroupSpec:", "    rayVersion: 2.54.0\n    headGroupSpec:", 1),
	})
	for image, want := range map[string]string{"": "2.54.0", "mine:1": "2.54.0", "rayproject/ray:2.39.0-py311": "2.39.0", "shop:3.1.0": ""} {
		t.Setenv("RAY_IMAGE", image)
		assert.Equal(t, want, serviceOf(t, test).Spec.RayClusterSpec.RayVersion, image)
	}
}

func TestGeneratedPodsAreRestrictedAndHaveRequests(t *testing.T) {
	t.Setenv("RAY_IMAGE", "")
	test := writeFiles(t, map[string]string{"test.yaml": "cluster: {kuberay: {autoscaler: true, head: {limits: {cpu: 2}}}}\nsteps: [serve: echo]"})
	cluster := serviceOf(t, test).Spec.RayClusterSpec
	head, worker := cluster.HeadGroupSpec.Template.Spec.Containers[0], cluster.WorkerGroupSpecs[0].Template.Spec.Containers[0]
	assert.Equal(t, []string{"100m", "1124Mi"}, []string{worker.Resources.Requests.Cpu().String(), worker.Resources.Requests.Memory().String()})
	assert.NotContains(t, head.Resources.Requests, corev1.ResourceCPU, "Kubernetes takes the limit for it")
	assert.True(t, *worker.SecurityContext.RunAsNonRoot)
	assert.Equal(t, worker.SecurityContext, cluster.AutoscalerOptions.SecurityContext)
	assert.Contains(t, worker.Env, corev1.EnvVar{Name: "RAY_AUTH_MODE", Value: "disabled"})
}

func TestServeChaosTakesYourOwnService(t *testing.T) {
	t.Setenv("RAY_IMAGE", "")
	plain := strings.Replace(ownService, "${{ text }}", "${{ replicas }}", 1)
	dir := filepath.Dir(writeFiles(t, map[string]string{
		"plain.yaml": plain, "tolerant.yaml": strings.Replace(plain, "    headGroupSpec:", "    gcsFaultToleranceOptions: {redisAddress: a}\n    headGroupSpec:", 1),
	}))
	with := func(manifest string, set ...string) []string {
		args := []string{"serve-chaos", "--size", "smoke", "--set", "manifest=" + dir + "/" + manifest}
		for _, pair := range set {
			args = append(args, "--set", pair)
		}
		return args
	}
	plan := planOf(t, with("plain.yaml", "url=/shop?a=b", "method=POST", `request_body={"a": 1}`, "body_contains=ok", "replicas=3")...)
	for _, request := range []step.Request{protocol.ConfigsOf[step.Check](plan, "check")[0].Request, protocol.ConfigsOf[step.Load](plan, "load")[0].Request} {
		encoded, err := json.Marshal(request)
		require.NoError(t, err)
		assert.Regexp(t, `/shop\?a=b.*POST.*\{\\"a\\": 1\}`, string(encoded))
	}
	assert.Zero(t, protocol.ConfigsOf[step.KillPods](plan, "kill_pods")[0].HeadEvery)
	assert.Equal(t, 2, protocol.ConfigsOf[step.KillPods](planOf(t, with("tolerant.yaml")...), "kill_pods")[0].HeadEvery)

	for want, args := range map[string][]string{
		"the param workers would have no effect, because the manifest decides": with("plain.yaml", "workers=3"),
		"the param head_every would have no effect":                            with("plain.yaml", "head_every=3"),
		"the param body would have no effect":                                  with("plain.yaml", "body=ok"),
		"the param url would have no effect":                                   {"serve-chaos", "--set", "url=/a"},
	} {
		_, errs := invoke(t, 10, "", append([]string{"validate"}, args...)...)
		assert.Contains(t, errs, want)
	}
}

const referring = `---
apiVersion: v1
kind: Secret
metadata:
  name: password
  annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"PLANTED": 1}'}
stringData: {a: PLANTED} # echo PLANTED
---
apiVersion: v1
kind: ConfigMap
metadata: {name: mine, labels: {app: mine, ray.io/cluster: mine}}
data: {urls: "http://mine-serve-svc.theirs.svc:8000 mine-head-svc:8265 not-mine-head-svc mine-head-svc-2"}
`

func TestAManifestsSecretsStayBehindAndItsReferencesFollowIt(t *testing.T) {
	t.Setenv("RAY_IMAGE", "")
	test := writeFiles(t, map[string]string{
		"test.yaml": "params: {text: a}\ncluster: {kuberay: {manifest: mine.yaml, namespace: ours}}\nsteps: [command: {run: ls, working_dir: .}]",
		"mine.yaml": ownService + referring,
	})
	kinds, err := workflows.Kinds()
	require.NoError(t, err)
	request, _, err := catalog.Load(protocol.Request{Test: test}, kinds)
	require.NoError(t, err)
	shipped, err := bundle.Open(request.Shipment)
	require.NoError(t, err)
	content, err := fs.ReadFile(shipped, "mine.yaml")
	require.NoError(t, err)
	assert.NotContains(t, string(content), "PLANTED")

	out, _ := invoke(t, 0, "", "validate", "--json", test)
	assert.NotContains(t, out, "PLANTED")
	name := serviceOf(t, test).Name
	assert.Contains(t, out, "http://"+name+"-serve-svc.ours.svc:8000 "+name+"-head-svc:8265 not-mine-head-svc mine-head-svc-2")
	assert.Regexp(t, `"app": ?"mine",[^}]*"ray.io/cluster": ?"`+name, out)
}
