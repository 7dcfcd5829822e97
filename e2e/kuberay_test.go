package e2e

import (
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

func TestAWrongImageIsAnInfrastructureError(t *testing.T) {
	defer light(t)()
	k := newKubeUser(t)
	wrong := strings.Split(*rayImage, ":")[0] + ":no-such-tag"
	k.setenv("RAY_IMAGE=" + wrong)
	source := strings.Replace(k.expect(0, "tests", "serve-chaos").stdout.String(), "  kuberay:\n", "  kuberay:\n    pull_timeout: 5s\n", 1)
	args := chaos("wrong", "image=")
	args[1] = k.write("test.yaml", "%s", source)
	record := k.verdict(15, args...)
	assert.Regexp(t, "^the image "+wrong+" cannot be pulled: (ErrImagePull|ImagePullBackOff): ", record.Reason)
	assert.Equal(t, wrong, record.Params["image"])
	assert.Contains(t, k.expect(0, "logs", "wrong").stdout.String(), "Failed: Failed to pull image")
}

func TestKubernetesNamesTheCause(t *testing.T) {
	defer light(t)()
	k := newKubeUser(t)
	run := func(code int, fields string) string {
		return k.verdict(code, "run", k.write("test.yaml", "cluster: {kuberay: {image: %q, %s}}\nsteps: [sleep: 1s]", *rayImage, fields)).Reason
	}
	assert.Regexp(t, "cannot be scheduled: Unschedulable: .*Insufficient cpu", run(15, "workers: 0, head: {requests: {cpu: 9999}}, schedule_timeout: 2s"))
	assert.Contains(t, run(15, "namespace: no-such-namespace"), `namespaces "no-such-namespace" not found`)
	assert.Contains(t, run(15, "context: no-such-context"), "no-such-context")

	k.writeKubeconfig(func(c *clientcmdapi.Config) { c.AuthInfos["test"].Impersonate = "nobody" })
	assert.Regexp(t, "^Kubernetes' RBAC: the worker is forbidden to .*create, get, list, patch, delete, watch pods in "+k.namespace, run(15, ""))
	k.write("kubeconfig", "")
	assert.Equal(t, "Kubernetes cannot be reached: the worker has no kubeconfig and is not in a pod: set KUBECONFIG", run(15, ""))
}

const headOnly = `
apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: mine}
spec:
  headGroupSpec:
    template:
      spec:
        terminationGracePeriodSeconds: 1
        containers: [{name: ray, image: %q, %s}]
`

func TestAManifestThatCannotWork(t *testing.T) {
	defer light(t)()
	k := newKubeUser(t)
	file := k.write("test.yaml", "cluster: {kuberay: {manifest: mine.yaml}}\nsteps: [sleep: 1h]")

	k.write("mine.yaml", headOnly, *rayImage, `args: ["echo 'no room to start'; exit 3"]`)
	assert.Regexp(t, `^Ray crashed: the container ray of the pod .* exited with 3 \(Error\): no room to start$`, k.verdict(40, "run", file).Reason)

	k.write("mine.yaml", headOnly, *rayImage, `imagePulPolicy: Never`)
	assert.Contains(t, k.verdict(11, "run", file).Reason, `unknown field "spec.headGroupSpec.template.spec.containers[0].imagePulPolicy"`)

	const taken = "\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: taken}}"
	k.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: taken}}")
	k.write("mine.yaml", headOnly+taken, *rayImage, "")
	assert.Contains(t, k.verdict(15, "run", file).Reason, "the ConfigMap taken exists in "+k.namespace+" and is not this run's")
	assert.Contains(t, k.objects(), "ConfigMap/taken")

	k.write("mine.yaml", headOnly, *rayImage, `args: ["sleep 3600"]`)
	run := k.start("run", file, "--json")
	eventually(t, "the head is made", func() bool { return strings.Contains(strings.Join(k.objects(), " "), "-head-") })
	assert.Equal(t, "cancelled at starting the cluster", run.signal(syscall.SIGINT).exits(130).record().Reason)
}

const withASecret = `---
apiVersion: v1
kind: Secret
metadata: {name: password}
data: {A: UExBTlRFRC1h} # PLANTED-a
stringData: {B: PLANTED-b}
---
{apiVersion: v1, kind: Service, metadata: {name: front}, spec: {selector: {ray.io/cluster: mine}, ports: [{port: 8265}]}}
`

func TestASecretThatAWorkerCannotReadMustExist(t *testing.T) {
	defer light(t)()
	k := newKubeUser(t)
	startServer(k.user)
	worker := k.start("worker", "--refuse-code")
	k.write("mine.yaml", headOnly+withASecret, *rayImage, `envFrom: [{secretRef: {name: password}}], args: ["echo $A; exit 3"]`)
	file := k.write("test.yaml", "cluster: {kuberay: {manifest: mine.yaml}}\nsteps: [sleep: 1h]")
	assert.Contains(t, k.verdict(15, "run", file).Reason, "create that Secret in the namespace "+k.namespace)
	k.apply("{apiVersion: v1, kind: Secret, metadata: {name: password}, stringData: {A: theirs}}")
	assert.Contains(t, k.verdict(40, "run", file).Reason, "exited with 3 (Error): theirs")
	assert.Contains(t, k.objects(), "Secret/password")
	worker.signal(syscall.SIGTERM).exits(0)
}

func TestAnEvictionIsAnInfrastructureError(t *testing.T) {
	defer heavy(t)()
	k := newKubeUser(t)
	k.write("mine.yaml", strings.NewReplacer("spec:\n  head", "spec:\n  rayVersion: 2.54.0\n  authOptions: {mode: token}\n  head").Replace(headOnly)+withASecret,
		*rayImage, `envFrom: [{secretRef: {name: password}}]`)
	run := k.start("run", "--json", k.write("test.yaml", `
cluster: {kuberay: {manifest: mine.yaml}}
steps:
  - job: {run: 'echo "$A" && [ "$A $B" = "$(echo UExBTlRFRC1h | base64 -d) $(echo UExBTlRFRC1i | base64 -d)" ]'}
  - command: echo "$RAY_API_SERVER_ADDRESS $(cat "$RAY_AUTH_TOKEN_PATH")" > cluster
  - sleep: 1h
`))
	eventually(t, "the cluster is up", func() bool { return strings.HasSuffix(k.read("cluster"), "\n") })
	dashboard, token, _ := strings.Cut(strings.TrimSpace(k.read("cluster")), " ")
	for given, want := range map[string]int{"": http.StatusUnauthorized, token: http.StatusOK} {
		req, _ := http.NewRequest(http.MethodGet, dashboard+"/api/jobs/", nil)
		req.Header.Set("Authorization", "Bearer "+given)
		resp, err := http.DefaultClient.Do(req)
		require.NoError(t, err)
		require.NoError(t, resp.Body.Close())
		assert.Equal(t, want, resp.StatusCode)
	}
	eventually(t, "logs are saved as the run goes", func() bool {
		chunks, _ := filepath.Glob(filepath.Join(k.home, "results/*/attempt-1/cluster/log/000001.log"))
		return len(chunks) == 1
	})

	head := k.awaitRunning("longhaul/role=ray", 1)[0]
	front, err := k.core.Services(k.namespace).Get(t.Context(), "front", metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, head.Labels["ray.io/cluster"], front.Spec.Selector["ray.io/cluster"])

	// The pod is gone before the worker looks again.
	resume := k.pauseWorker(run)
	require.NoError(t, k.core.Pods(k.namespace).EvictV1(t.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: head.Name}}))
	eventually(t, "the pod is gone", func() bool { return !slices.Contains(k.objects(), "Pod/"+head.Name) })
	resume()
	record := run.exits(16).record()
	assert.Contains(t, record.Reason, "the pod "+head.Name+" was lost: EvictionByEvictionAPI")
	assert.Contains(t, k.expect(0, "logs", record.ID, "--step", "job").stdout.String(), "***")
	assertNowhereIn(t, filepath.Join(k.home, "results"), "PLANTED")
}
