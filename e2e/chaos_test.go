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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/result"
)

func TestAnOperatorIsInstalledAndRemoved(t *testing.T) {
	needTestbed(t)
	k := newKubeUserOn(t, "bare")
	everything := func() []string {
		return append(k.list("", "apiextensions.k8s.io/v1", "CustomResourceDefinition"), append(
			k.list("", "rbac.authorization.k8s.io/v1", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"), append(
				k.list("default", "v1", "Pod", "Service", "ServiceAccount"), k.list("default", "coordination.k8s.io/v1", "Lease")...)...)...)
	}
	before := everything()
	assert.Contains(t, k.verdict(15, chaos("absent")...).Reason, "KubeRay is not installed: the server has no CRD for RayService")

	file := k.write("test.yaml", `
params: {source: "", operator: "testbed.local/kuberay:1.8.0"}
cluster:
  kuberay: {image: %q, workers: 0, install_operator: "${{ source }}", operator_image: "${{ operator }}", pull_timeout: 1s}
steps: [wait_nodes: 1]
`, *rayImage)
	folder, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}/config/default", "github.com/ray-project/kuberay/ray-operator").Output()
	require.NoError(t, err)
	failed := k.verdict(15, "run", file, "--set", "source="+strings.TrimSpace(string(folder)), "--set", "operator=testbed.local/kuberay:none")
	assert.Contains(t, failed.Reason, "the image testbed.local/kuberay:none cannot be pulled")
	assert.ElementsMatch(t, before, everything())

	record := k.verdict(0, "run", file, "--set", "source=true")
	assert.Empty(t, record.CleanupError)
	assert.Equal(t, "2.54.0", record.Environment["ray_version"])
	assert.ElementsMatch(t, before, everything())
}

const lookAlike = `
apiVersion: v1
kind: Pod
metadata:
  name: look-alike-%[1]s
  labels: {look: alike, ray.io/node-type: %[1]s, ray.io/group: workers, ray.io/is-ray-node: "yes", ray.io/cluster: other}
spec:
  terminationGracePeriodSeconds: 0
  containers: [{name: ray, image: %[2]q, command: [sleep, "3600"]}]
`

func assertFaultsAreTheDeletes(k *kubeUser, record result.Record) {
	k.t.Helper()
	var uids []string
	for _, fault := range record.Faults {
		uids = append(uids, fault.UID)
	}
	assert.Equal(k.t, k.deletedUIDs(), uids)
}

func TestServeChaosSmoke(t *testing.T) {
	k := newKubeUser(t)
	k.apply(lookAlike, "worker", *redisImage)
	k.apply(lookAlike, "head", *redisImage)
	others := k.awaitRunning("look=alike", 2)
	k.restrict()
	// An operator that is there is neither replaced nor removed.
	run := k.start(chaos("release/2.54 #412", "install_operator=true")...)

	head := k.awaitRunning("longhaul/role=ray,ray.io/node-type=head", 1)[0]
	assert.Contains(t, kube.Main(head).Image, *rayImage+"@sha256:")
	if *kubeContext == "" {
		assert.Equal(t, "a-sidecar", head.Spec.Containers[0].Name)
	}
	eventually(t, "the load begins", func() bool { return len(k.running("longhaul/role=load")) == 2 })
	eventually(t, "a pod is killed", func() bool { return len(k.deletedUIDs()) > 0 })
	k.signal("--embedded-run", syscall.SIGKILL)
	k.signal("__relay", syscall.SIGKILL)
	record := run.exits(0).record()

	assertFaultsAreTheDeletes(k, record)
	require.Len(t, record.Faults, 2)
	assert.Equal(t, []string{"worker", "head", string(head.UID)}, []string{record.Faults[0].Role, record.Faults[1].Role, record.Faults[1].UID})
	var failed, firstTry int64
	for _, fault := range record.Faults {
		assert.Greater(t, *fault.RecoveredAfterS, 1.0)
		failed, firstTry = failed+*fault.FailedRequests, firstTry+*fault.FirstTryFailures
	}
	assert.LessOrEqual(t, failed, firstTry)
	assert.LessOrEqual(t, metric(t, record, "traffic", "first_try_availability"), metric(t, record, "traffic", "availability"))
	assert.EqualValues(t, 6, metric(t, record, "serve", "replicas"))
	assert.Empty(t, record.CleanupError)
	for i, pod := range k.running("look=alike") {
		assert.Equal(t, others[i].UID, pod.UID)
	}
	assert.Len(t, k.running("look=alike"), 2)

	kills := k.expect(0, "logs", record.ID, "--step", "kill_pods").stdout.String()
	for _, want := range []string{"ray::ServeReplica", "ray::ServeController", "--- raylet.out", "--- the pod's log", "the cluster is whole"} {
		assert.True(t, strings.Contains(kills, want), want)
	}
	logs := k.expect(0, "logs", record.ID, "--cluster").stdout.String()
	for _, want := range []string{"==> events.log <==", "Killing: Stopping container", "==> " + head.Name + ".ray.log <==", ".at-the-end.txt <=="} {
		assert.True(t, strings.Contains(logs, want), want)
	}
}

func TestOneReplicaOfYourOwnFailsTheDefaultGates(t *testing.T) {
	defer heavy(t)()
	k := newKubeUser(t)
	sample, err := os.ReadFile("../testbed/rayservice.yaml")
	require.NoError(t, err)
	k.write("mine.yaml", "%s", strings.NewReplacer(
		"num_replicas: 2", "num_replicas: 1", "eplicas: 2", "eplicas: 1", "imagePullPolicy: Never", "imagePullPolicy: IfNotPresent",
		`"testbed.local/redis:7"`, `"${{ redis_image }}"`).Replace(string(sample)))

	record := k.verdict(41, chaos("one", "manifest=mine.yaml", "url=/?val=1", "method=POST", "request_body=hello", "body=9", "retries=0", "skip=2s", "duration=1s",
		"min_availability=0.9995", "min_throughput_share=0.8", "max_outage_s=10")...)

	assert.Contains(t, record.Reason, "traffic.availability")
	assert.EqualValues(t, 1, metric(t, record, "serve", "replicas"))
	require.Len(t, record.Faults, 1)
	assert.Positive(t, *record.Faults[0].FailedRequests)
	assert.Greater(t, metric(t, record, "traffic", "outage_s"), 1.0)
	assert.Empty(t, record.CleanupError)
}

// The worker here is a pod, with the role that the docs give, and the load is in an image.
func TestAWorkerInsideTheCluster(t *testing.T) {
	defer heavy(t)()
	needTestbed(t)
	k := newKubeUser(t)
	_, err := testbed("add", "longhaul:dev", binary, need(t, temporalCLI))
	require.NoError(t, err)
	role, err := os.ReadFile(filepath.Join("..", "deploy", "rbac.yaml"))
	require.NoError(t, err)
	k.apply("%s", role)
	k.apply(`
apiVersion: v1
kind: ConfigMap
metadata: {name: inside}
data:
  test.yaml: |
    cluster: {kuberay: {image: %q, workers: 0, head: {cpus: 1, resources: {"it's $(HOME)": 1}}, env: {WORDS: "$(HOME) 'x'"}}}
    steps:
      - serve: {config: serve.yaml}
      - check: {url: /, body: "$(HOME) 'x' 1.0"}
      - load: {url: /, on: pod, image: "testbed.local/longhaul:dev", rate: 20, duration: 2s, max_unmeasured: 1m}
    gates: [load.failures == 0, load.outage_s < 10]
  serve.yaml: 'applications: [{import_path: "words:app"}]'
  words.py: |
    import os, ray
    from ray import serve
    @serve.deployment
    def words(request):
        return os.environ["WORDS"] + " " + str(ray.cluster_resources()["it's $(HOME)"])
    app = words.bind()
---
apiVersion: v1
kind: Pod
metadata: {name: inside}
spec:
  serviceAccountName: longhaul
  restartPolicy: Never
  containers: [{name: longhaul, image: "testbed.local/longhaul:dev", args: [run, /test/test.yaml], volumeMounts: [{name: test, mountPath: /test}]}]
  volumes: [{name: test, configMap: {name: inside}}]
`, *rayImage)

	eventually(t, "the run ends", func() bool {
		pod, err := k.core.Pods(k.namespace).Get(t.Context(), "inside", metav1.GetOptions{})
		require.NoError(t, err)
		return pod.Status.Phase == "Succeeded" || pod.Status.Phase == "Failed"
	})
	output, err := k.core.RESTClient().Get().Namespace(k.namespace).Resource("pods").Name("inside").SubResource("log").DoRaw(t.Context())
	require.NoError(t, err)
	assert.Contains(t, string(output), "\nPASSED ")
	assert.NotContains(t, string(output), "Cleanup:")
}
