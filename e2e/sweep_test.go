package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
)

// noOwnSweep has a worker leave its closed runs to the command.
const noOwnSweep = "LONGHAUL_PATIENCE=24h"

// newMachine is another installation on a user's own Temporal server.
func newMachine(of *user, env ...string) *user {
	machine := newUser(of.t)
	for _, entry := range of.env {
		if strings.HasPrefix(entry, "TEMPORAL_ADDRESS=") || strings.HasPrefix(entry, "TEMPORAL_NAMESPACE=") || strings.HasPrefix(entry, "KUBECONFIG=") {
			machine.setenv(entry)
		}
	}
	machine.setenv(env...)
	return machine
}

// sweep gives what it lists, as "run kind".
func (u *user) sweep(args ...string) (items []string) {
	var swept protocol.Swept
	require.NoError(u.t, json.Unmarshal([]byte(u.expect(0, append([]string{"sweep", "--json"}, args...)...).stdout.String()), &swept))
	for _, item := range swept.Items {
		items = append(items, item.Run+" "+item.Kind)
	}
	return items
}

// awaitHeads does not wait until they are ready, which those of headOnly never are.
func (k *kubeUser) awaitHeads(count int) {
	eventually(k.t, "the clusters have heads", func() bool {
		return len(slices.DeleteFunc(k.list(k.namespace, "v1", "Pod"), func(name string) bool { return !strings.Contains(name, "-head") })) >= count
	})
}

func TestSweepLeavesNothingOfATerminatedRun(t *testing.T) {
	defer heavy(t)()
	k := newKubeUser(t)
	c := startServer(k.user)
	k.setenv("LONGHAUL_PYTHON="+need(t, rayPython), noOwnSweep)
	worker := k.start("worker")
	k.write("mine.yaml", headOnly, *rayImage, `args: ["sleep 1000"]`)
	for id, source := range map[string]string{
		"local":   "cluster: local\nsteps: [command: sleep 1001]",
		"kuberay": "cluster: {kuberay: {manifest: mine.yaml}}\nsteps: [sleep: 1h]",
		"open":    "steps: [command: sleep 1002]",
	} {
		k.expect(0, "run", "--id", id, "--detach", k.write(id+".yaml", "%s", source))
	}
	k.awaitHeads(1)
	eventually(t, "the commands run", func() bool { return len(k.processes("sleep 1001")) > 0 && len(k.processes("sleep 1002")) > 0 })
	// Another installation's objects: one has expired, and one has not.
	for name, expires := range map[string]string{"lh-old": "2001-01-01T00:00:00Z", "lh-new": "2201-01-01T00:00:00Z"} {
		k.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, labels: {longhaul/run: %[1]s, longhaul/owner: other},
  annotations: {longhaul/run-id: %[1]s, longhaul/expires: %q}}}`, name, expires)
	}
	for _, id := range []string{"local", "kuberay"} {
		require.NoError(t, c.TerminateWorkflow(t.Context(), id, "", "test"))
	}

	left := []string{"kuberay workspace", "local workspace", "kuberay result", "local result"}
	assert.ElementsMatch(t, left, k.sweep("--dry-run"))
	assert.NotEmpty(t, k.processes("raylet"))
	assert.Equal(t, result.Running, k.stored("local").Status)

	assert.ElementsMatch(t, left, k.sweep())
	for _, line := range k.processes("ray") {
		assert.Contains(t, line, "/work/open.", "only the open run's may be left, whose workspace has a random name")
	}
	k.assertNothingIsLeft()
	assert.Equal(t, "the workflow ended (terminated) before it had a verdict", k.stored("kuberay").Reason)
	assert.NotEmpty(t, k.processes("sleep 1002"), "the open run goes on")

	assert.Equal(t, []string{"lh-old kubernetes"}, k.sweep("--expired"))
	assert.Contains(t, k.objects(), "ConfigMap/lh-new")
	k.expect(0, "cancel", "open")
	worker.signal(syscall.SIGTERM).exits(0)
}

func TestAWorkerSweepsItsOwnClosedRuns(t *testing.T) {
	defer light(t)()
	k := newKubeUser(t)
	c := startServer(k.user)
	k.setenv("LONGHAUL_PATIENCE=20s")
	worker := k.start("worker")
	k.write("mine.yaml", headOnly, *rayImage, `args: ["sleep 1000"]`)
	k.expect(0, "run", "--id=open", "--detach", k.write("open.yaml", "steps: [command: sleep 1002]"))
	dashboard := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "{}") }))
	defer dashboard.Close()
	kept := k.write("kept.yaml", "cluster: {attach: %q}\nsteps: [command: exit 1]", dashboard.URL)
	require.NotNil(t, k.verdict(result.ExitStepFailed, "run", "--id=kept", "--keep=1h", kept).Kept)
	k.expect(0, "run", "--id=cut", "--detach", k.write("cut.yaml", "cluster: {kuberay: {manifest: mine.yaml}}\nsteps: [sleep: 1h]"))
	k.awaitHeads(1)
	require.NoError(t, c.TerminateWorkflow(t.Context(), "cut", "", "test"))

	eventually(t, "the result has an end", func() bool { return k.stored("cut").Status == result.Error })
	k.assertNothingIsLeft()
	assert.NotEmpty(t, k.processes("sleep 1002"), "the open run goes on")
	assert.Equal(t, []string{"kept workspace"}, k.sweep("kept"))
	k.expect(0, "cancel", "open")
	assert.Contains(t, worker.signal(syscall.SIGTERM).exits(0).stderr.String(), "Swept what a closed run had left.")
}

func TestSweepFindsTheClusterOfAMachineThatIsGone(t *testing.T) {
	defer light(t)()
	k := newKubeUser(t)
	c := startServer(k.user)
	lost, other := newMachine(k.user), newMachine(k.user, noOwnSweep)
	worker := lost.start("worker")
	k.write("mine.yaml", headOnly, *rayImage, `args: ["sleep 1000"]`)
	k.expect(0, "run", "--id", "r", "--detach", "--results", "out", k.write("test.yaml", "cluster: {kuberay: {manifest: mine.yaml}}\nsteps: [sleep: 1h]"))
	k.awaitHeads(1)
	worker.signal(syscall.SIGKILL).exits(-1)
	require.NoError(t, os.RemoveAll(filepath.Join(lost.home, "work")))
	require.NoError(t, c.TerminateWorkflow(t.Context(), "r", "", "test"))

	worker = other.start("worker")
	k.expect(0, "retry", "r", "--detach")
	k.awaitHeads(2)
	assert.Empty(t, k.sweep(), "it is being retried")
	assert.Equal(t, 2, k.verdict(0, "cancel", "r").Attempt)
	assert.Equal(t, []string{"r kubernetes"}, k.sweep())
	worker.signal(syscall.SIGTERM).exits(0)
}

func TestAKeptClusterGoesWhenItsTimeIsUp(t *testing.T) {
	defer light(t)()
	k := newKubeUser(t)
	k.write("mine.yaml", headOnly, *rayImage, `args: ["exit 3"]`)
	run := k.expect(40, "run", "--id", "kept", "--keep=1h", k.write("test.yaml", "cluster: {kuberay: {manifest: mine.yaml}}\nsteps: [sleep: 1h]"))
	assert.Contains(t, run.stdout.String(), "kubectl --context test -n "+k.namespace+" get pods -l longhaul/run=lh-kept-")
	assert.Empty(t, k.sweep())
	old := k.list(k.namespace, "ray.io/v1", "RayCluster")
	require.Len(t, old, 1)

	assert.NotNil(t, k.verdict(40, "retry", "kept", "--keep=1s").Kept)
	k.saveEmbeddedHistories()
	assert.NotContains(t, k.objects(), old[0], "a cluster that is not up is replaced")
	eventually(t, "the cluster is gone", func() bool { return len(k.processes("__reap")) == 0 })
}

func TestARunFailsOverAndOutlivesItsMachine(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	startServer(u)
	results := filepath.Join(u.dir, "results")
	stored := func() (record result.Record) {
		_ = json.Unmarshal([]byte(u.read("results/r/result.json")), &record)
		return record
	}
	run := u.start("run", "--id", "r", "--results", results, "--json", u.write("test.yaml", `
steps:
  - {id: one, command: "echo one >> ran; until [ -e go ]; do sleep 0.1; done"}
  - {id: two, command: "echo two >> ran; [ $LONGHAUL_ATTEMPT != 1 ] || sleep 1000"}
`))
	eventually(t, "run says that nobody polls", func() bool { return strings.Contains(run.stderr.String(), "no worker is polling longhaul") })

	first, second := newMachine(u, "LONGHAUL_PATIENCE=20s"), newMachine(u)
	sleeper := first.start("worker")
	eventually(t, "the first step runs", func() bool { return u.read("ran") == "one\n" })
	sleeper.signal(syscall.SIGSTOP)
	twin, other := first.start("worker"), second.start("worker")
	u.write("go", "")
	eventually(t, "the machine's other worker goes on", func() bool { return len(first.processes("sleep 1000")) > 0 })
	assert.Empty(t, second.processes("__keep"))

	twin.signal(syscall.SIGKILL).exits(-1)
	lost := run.exits(16).record()
	assert.Contains(t, lost.Reason, "no worker polls the machine's queue")
	assert.Equal(t, lost, stored(), "the other machine has saved the verdict")

	passed := u.verdict(0, "retry", "r")
	assert.Equal(t, "one two two", u.ran())

	sleeper.signal(syscall.SIGCONT)
	other.signal(syscall.SIGTERM).exits(0)
	eventually(t, "the worker that woke has swept its attempt", func() bool { return len(first.workspaces()) == 0 })
	assert.Empty(t, u.sweep())
	assert.Empty(t, first.processes("sleep 1000"))
	assert.Equal(t, passed, stored(), "the worker that woke has overwritten nothing")
	assert.Empty(t, u.ran(), "and has started nothing")
	sleeper.signal(syscall.SIGTERM).exits(0)
}
