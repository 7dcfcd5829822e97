package e2e

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/longhaul-tests/longhaul/internal/kube/kustomize"
)

var workerPod = flag.Bool("worker-pod", false, "also delete the worker's pod in the middle of serve-chaos, which takes minutes")

// assertWorkerTakes fails if a command line has a flag that the worker lacks.
func assertWorkerTakes(u *user, args []string) {
	assert.Contains(u.t, u.expect(0, append(args, "--help")...).stdout.String(), "longhaul worker")
}

func TestTheDeploymentBuilds(t *testing.T) {
	defer light(t)()
	manifest, err := kustomize.Build(filepath.Join("..", "deploy"))
	require.NoError(t, err)
	assert.NotRegexp(t, `ClusterRole|- secrets|portforward|'\*'`, string(manifest))
	var worker appsv1.StatefulSet
	for document := range strings.SplitSeq(string(manifest), "---\n") {
		if strings.Contains(document, "kind: StatefulSet") {
			require.NoError(t, yaml.UnmarshalStrict([]byte(document), &worker))
		}
	}
	require.Len(t, worker.Spec.Template.Spec.Containers, 1)
	assertWorkerTakes(newUser(t), worker.Spec.Template.Spec.Containers[0].Args)
}

// The overlay changes what the docs tell a user to, and the volume stands in for a storage class.
const (
	testbedOverlay = `
resources: [%q, volume.yaml]
images: [{name: longhaul, newName: testbed.local/longhaul, newTag: dev}]
configMapGenerator:
  - {name: longhaul, namespace: longhaul, behavior: merge, literals: ["TEMPORAL_ADDRESS=%[2]s:7233", "AWS_ENDPOINT_URL=http://%[2]s:8333"]}
secretGenerator:
  - {name: longhaul, namespace: longhaul, literals: [AWS_ACCESS_KEY_ID=key, AWS_SECRET_ACCESS_KEY=secret]}
`
	testbedVolume = `
apiVersion: v1
kind: PersistentVolume
metadata: {name: longhaul}
spec:
  capacity: {storage: 10Gi}
  accessModes: [ReadWriteOnce]
  local: {path: %q}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: Exists}]}]}}
`
	testbedNode = "10.88.0.1"
)

// deployed is a client of the worker in deploy/, which runs on the testbed.
type deployed struct {
	*user
	volume  string
	kubectl func(args ...string) string
}

func TestARunSurvivesTheDeletionOfItsWorkersPod(t *testing.T) {
	turn := heavy
	if *workerPod {
		turn = heaviest // It looks for leftovers in every namespace.
	}
	defer turn(t)()
	needTestbed(t)
	volume, u := t.TempDir(), newUser(t)
	weed := need(t, func() (string, error) { return exec.LookPath("weed") })
	need(t, func() (string, error) { return startTestbed("with") })
	bed := func(args ...string) string {
		output, err := testbed(args...)
		require.NoError(t, err)
		return output
	}
	kubectl := func(args ...string) string { return bed(append([]string{"exec", "kubectl"}, args...)...) }
	u.prefix = []string{"nsenter", "--net=" + bed("netns")}
	u.setenv("TEMPORAL_ADDRESS="+testbedNode+":7233", "AWS_ENDPOINT_URL=http://"+testbedNode+":8333", "AWS_ACCESS_KEY_ID=key", "AWS_SECRET_ACCESS_KEY=secret")
	for _, server := range [][]string{
		{need(t, temporalCLI), "server", "start-dev", "--headless", "--ip", "0.0.0.0"},
		// KubeRay's operator has the volume server's usual port.
		{weed, "server", "-s3", "-volume.port=8380", "-volume.max=100", "-dir=" + t.TempDir(), "-ip=" + testbedNode, "-master.peers=none", "-master.telemetry=false", "-master.volumeSizeLimitMB=64"},
	} {
		running := u.spawn(append(u.prefix, server...)...)
		t.Cleanup(func() {
			_ = running.cmd.Process.Kill() // If it has ended, the next line shows why.
			running.exits(-1)
		})
	}
	bed("add", "longhaul:dev", binary)
	u.spawn(append(u.prefix, "curl", "-fsS", "--retry", "60", "--retry-all-errors", "--retry-delay", "1",
		"--aws-sigv4", "aws:amz:us-east-1:s3", "--user", "key:secret", "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "-X", "PUT", "http://"+testbedNode+":8333/longhaul")...).exits(0)

	require.NoError(t, os.CopyFS(filepath.Join(u.dir, "deploy"), os.DirFS(filepath.Join("..", "deploy"))))
	u.write("mine/kustomization.yaml", testbedOverlay, "../deploy", testbedNode)
	u.write("mine/volume.yaml", testbedVolume, volume)
	kubectl("apply", "-k", filepath.Join(u.dir, "mine"))
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(testbed("exec", "sh", "-c", "kubectl get pods,events -A | tail -60; kubectl -n longhaul logs longhaul-0 --tail=40"))
		}
		kubectl("-n", "longhaul", "delete", "statefulset", "longhaul", "--cascade=foreground")
	})
	kubectl("-n", "longhaul", "rollout", "status", "statefulset/longhaul", "--timeout=5m")
	mayListOwnPods, _ := testbed("exec", "kubectl", "-n", "longhaul", "auth", "can-i", "list", "pods", "--as=system:serviceaccount:longhaul:longhaul")
	assert.Equal(t, "no", mayListOwnPods)
	u.expect(10, "run", "serve-soak", "--size", "smoke")
	u.expect(10, chaos("elsewhere", "namespace=default")...)

	d := deployed{u, volume, kubectl}
	d.loadAndKill(t)
	if *workerPod {
		d.serveChaos(t)
	}
}

// awaitInWorkspace waits for a file of an open run, on the worker's volume.
func (d deployed) awaitInWorkspace(run *call, id, path string, limit time.Duration) {
	for deadline := time.Now().Add(limit); ; time.Sleep(250 * time.Millisecond) {
		if found, _ := filepath.Glob(filepath.Join(d.volume, "home", "work", id+".*", path)); len(found) > 0 {
			return
		}
		select {
		case <-run.ended:
			deadline = time.Time{}
		default:
		}
		require.True(d.t, time.Now().Before(deadline), "%s did not appear:\n%s\n%s", path, &run.stderr, &run.stdout)
	}
}

// loadAndKill is the short form, with no Ray. Its load goes to the S3 server.
func (d deployed) loadAndKill(t *testing.T) {
	inTests := func(args ...string) string { return d.kubectl(append([]string{"-n", "longhaul-tests"}, args...)...) }
	manifest := filepath.Join(d.dir, d.write("victims.yaml", victims, *redisImage))
	inTests("apply", "-f", manifest)
	defer inTests("delete", "-f", manifest, "--cascade=foreground")
	inTests("rollout", "status", "deployment/victim", "--timeout=3m")
	pods := func() []string { return strings.Fields(inTests("get", "pods", "-l", "app=victim", "-o", "name")) }
	before := pods()

	run := d.start("run", "--id", "short", "--json", d.write("short.yaml", `
steps:
  - parallel:
      - {id: traffic, load: {url: "http://%s:8333/healthz", rate: 10, duration: forever, max_unmeasured: 5m}}
      - kill_pods: {selector: {app: victim}, namespace: longhaul-tests, every: 1h, duration: forever}
gates: [traffic.outage_s < 60]
`, testbedNode))
	d.awaitInWorkspace(run, "short", "steps/kill_pods/kill-1/sent.json", patience)
	requests := func() float64 {
		sent, _ := stepOf(d.verdict(0, "status", "short"), "traffic").Metrics["requests"].(float64)
		return sent
	}
	eventually(t, "the load sends", func() bool { return requests() > 0 })
	d.kubectl("-n", "longhaul", "delete", "pod", "longhaul-0")
	d.awaitInWorkspace(run, "short", "processes/load.traffic.2", patience)
	atTheLoss := requests()
	eventually(t, "a new generator sends", func() bool { return requests() > atTheLoss+30 })
	d.expect(0, "finish", "short")

	record := run.exits(0).record()
	assert.Positive(t, metric(t, record, "traffic", "unmeasured_s"), "the generator went with the pod")
	assert.Empty(t, record.CleanupError)
	require.Len(t, record.Faults, 1)
	assert.NotNil(t, record.Faults[0].RecoveredAfterS)
	after := pods()
	gone := slices.DeleteFunc(before, func(pod string) bool { return slices.Contains(after, pod) })
	assert.Equal(t, []string{"pod/" + record.Faults[0].Pod}, gone)
}

func (d deployed) serveChaos(t *testing.T) {
	u, kubectl := d.user, d.kubectl
	run := u.start(chaos("chaos")...)
	awaitInWorkspace := func(path string) { d.awaitInWorkspace(run, "chaos", path, 20*time.Minute) }
	awaitInWorkspace("steps/kill_pods/kill-1/sent.json")
	deletedAt := time.Now()
	kubectl("-n", "longhaul", "delete", "pod", "longhaul-0")
	t.Logf("The pod was gone after %s.", time.Since(deletedAt))
	for _, successor := range []string{"gateway+1", "recovery.kill_pods.1+1", "load.traffic.2"} {
		awaitInWorkspace("processes/" + successor)
	}
	t.Logf("Its processes were replaced after %s.", time.Since(deletedAt))
	<-run.ended
	record := run.exits(0).record()
	t.Log(run.stdout.String())

	require.Len(t, record.Faults, 2)
	for _, fault := range record.Faults {
		assert.Equal(t, "longhaul-tests", fault.Namespace)
		assert.NotNil(t, fault.RecoveredAfterS)
	}
	assert.Less(t, metric(t, record, "traffic", "unmeasured_s"), 2.0, "the load's pods went on")
	assert.Empty(t, record.CleanupError)
	assert.Empty(t, kubectl("get", "all,configmaps,rayservices,rayclusters", "-A", "-l", "longhaul/run", "-o", "name"))
	kills := u.expect(0, "logs", "chaos", "--step", "kill_pods").stdout.String()
	assert.Contains(t, kills, "ray::ServeReplica")
	assert.Contains(t, kills, "after kill 2: the cluster is whole")
}
