package e2e

import (
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/longhaul-tests/longhaul/internal/store/s3test"
)

// victims are three pods that a Deployment replaces.
const victims = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: victim}
spec:
  replicas: 3
  selector: {matchLabels: {app: victim}}
  template:
    metadata: {labels: {app: victim}}
    spec:
      terminationGracePeriodSeconds: 1
      containers: [{name: idle, image: %q, command: [sleep, "3600"]}]
`

// withVictims gives the user those pods, and a test that kills them.
func withVictims(k *kubeUser, fields string) string {
	k.apply(victims, *redisImage)
	k.awaitRunning("app=victim", 3)
	return k.write("test.yaml", "steps: [kill_pods: {selector: {app: victim}, namespace: %s, %s}]", k.namespace, fields)
}

// killWorker may be called from the proxy, so it requires nothing.
func (k *kubeUser) killWorker() {
	for pid := range k.processes("--embedded-run") {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
}

// finishKills takes 0 or 17, by how many kills a slow machine has missed.
func (k *kubeUser) finishKills(run *call, id string) {
	k.start("finish", id)
	select {
	case <-run.ended:
	case <-time.After(patience):
		require.Fail(k.t, "the run does not end", "%s", &run.stderr)
	}
	require.Contains(k.t, []int{0, 17}, run.cmd.ProcessState.ExitCode(), "%s", &run.stdout)
}

func TestEachKillHappensOnceWhateverBreaks(t *testing.T) {
	defer light(t)()
	k := newKubeUser(t)
	file := withVictims(k, "every: 4s, duration: forever")
	serve := func(r *http.Request, pass http.Handler) {
		pass.ServeHTTP(httptest.NewRecorder(), r)
	}
	// Each mishap meets the next request of its method for one victim. The first such
	// GET comes when the victim is in the history, and its delete has not been sent.
	type mishap struct {
		method string
		happen func(w http.ResponseWriter, r *http.Request, pass http.Handler)
	}
	var stolen string
	mishaps := []mishap{
		{"GET", func(http.ResponseWriter, *http.Request, http.Handler) { k.killWorker() }},
		{"DELETE", func(http.ResponseWriter, *http.Request, http.Handler) { k.killWorker(); panic(http.ErrAbortHandler) }},
		{"DELETE", func(_ http.ResponseWriter, r *http.Request, pass http.Handler) { serve(r, pass); k.killWorker() }},
		{"DELETE", s3test.LoseReply},
		{"DELETE", func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
			serve(r, pass)
			w.Header().Set("Retry-After", "2")
			w.WriteHeader(http.StatusBadGateway)
		}},
		{"DELETE", func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
			stolen = path.Base(r.URL.Path)
			_ = k.core.Pods(k.namespace).Delete(r.Context(), stolen, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))})
			pass.ServeHTTP(w, r)
		}},
	}
	var mu sync.Mutex
	var met atomic.Int64
	seen := map[string]bool{}
	k.intercept(func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		mu.Lock()
		next, name := int(met.Load()), path.Base(r.URL.Path)
		strikes := strings.HasPrefix(name, "victim-") && next < len(mishaps) && mishaps[next].method == r.Method && !seen[name]
		if strikes {
			seen[name] = true
			met.Add(1)
		}
		mu.Unlock()
		if strikes {
			mishaps[next].happen(w, r, pass)
			return
		}
		pass.ServeHTTP(w, r)
	})
	run := k.start("run", file, "--id", "once", "--json")
	eventually(t, "every mishap has happened", func() bool { return int(met.Load()) == len(mishaps) })

	// From here on the worker dies at random requests, with a changed context to come back to.
	k.writeKubeconfig(func(c *clientcmdapi.Config) {
		c.Clusters["other"] = &clientcmdapi.Cluster{Server: deadURL(t)}
		c.Contexts["other"], c.CurrentContext = &clientcmdapi.Context{Cluster: "other", AuthInfo: "test"}, "other"
	})
	random, deaths := rand.New(rand.NewPCG(1, 2)), 0
	k.intercept(func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		mu.Lock()
		if deaths < 3 && random.IntN(12) == 0 {
			deaths++
			k.killWorker()
		}
		mu.Unlock()
		pass.ServeHTTP(w, r)
	})
	eventually(t, "more pods are killed", func() bool { return len(k.deletedUIDs()) >= 8 })
	k.finishKills(run, "once")

	record := run.record()
	assertFaultsAreTheDeletes(k, record)
	assert.EqualValues(t, len(record.Faults), metric(t, record, "kill_pods", "kills"))
	assert.EqualValues(t, len(record.Faults)+len(record.MissedFaults), metric(t, record, "kill_pods", "planned"))
	var reasons []string
	for _, missed := range record.MissedFaults {
		reasons = append(reasons, missed.Reason)
	}
	assert.Contains(t, reasons, "the worker or Temporal was away when it was due")
	assert.Contains(t, reasons, "something else deleted the victim first")
	for _, fault := range record.Faults {
		assert.NotEqual(t, stolen, fault.Pod)
		assert.NotNil(t, fault.RecoveredAfterS)
	}
}

func TestAFloorOfHealthyPodsMakesMissedKills(t *testing.T) {
	defer light(t)()
	k := newKubeUser(t)
	record := k.verdict(40, "run", withVictims(k, "every: 1m, duration: 1s, min_healthy: 3"))
	assert.Equal(t, "kill_pods: only 0 of the 1 planned kills happened, and a pass needs 90% (kill 1 was missed: it would have left 2 healthy, and min_healthy is 3)", record.Reason)
	assert.Empty(t, k.deletedUIDs())
}

func TestAClusterThatNeverRecoversEndsTheTest(t *testing.T) {
	defer light(t)()
	k := newKubeUser(t)
	k.apply(lookAlike, "worker", *redisImage)
	k.awaitRunning("look=alike", 1)
	record := k.verdict(40, "run", k.write("test.yaml", "steps: [kill_pods: {selector: look=alike, namespace: %s, duration: 5h, recover_within: 3s}]", k.namespace))
	assert.Equal(t, "kill_pods: the cluster did not recover within 3s of kill 1, of the pod look-alike-worker: 0 of 1 selected pods are ready", record.Reason)
	assertFaultsAreTheDeletes(k, record)
	assert.Nil(t, record.Faults[0].RecoveredAfterS)
}
