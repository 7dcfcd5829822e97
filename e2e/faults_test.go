package e2e

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/shirou/gopsutil/v4/process"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/fault"
	"github.com/longhaul-tests/longhaul/result"
)

var everyFault = flag.Bool("every-fault", false, "inject each fault on each kind of cluster, and not only some on each")

// victimJob leaves an actor that notes each restart and each thaw in a file.
const victimJob = `python -c "
import ray, signal
def note(what):
    with open('<file>', 'a') as f: print(what, file=f)
@ray.remote(num_cpus=0, max_restarts=-1, lifetime='detached')
class Victim:
    def __init__(self):
        signal.signal(signal.SIGCONT, lambda *_: note('thaw'))
        if ray.get_runtime_context().was_current_actor_reconstructed: note('restart')
    def ready(self): pass
ray.get(Victim.remote().ready.remote())"`

func victimStep(file string) string {
	return fmt.Sprintf("{id: victim, setup: true, job: %q}", strings.Replace(victimJob, "<file>", file, 1))
}

// faultsOf kills and then freezes each target, as items of a list.
func faultsOf(targets ...string) (list string) {
	for _, target := range targets {
		list += fmt.Sprintf("{kill: %[1]s}, {freeze: {target: %[1]s, for: 2s}}, ", target)
	}
	return list
}

func assertAllRecovered(t *testing.T, record result.Record, count int) {
	t.Helper()
	assert.Empty(t, record.MissedFaults)
	assert.Len(t, record.Faults, count)
	for _, f := range record.Faults {
		require.NotNil(t, f.RecoveredAfterS, "%+v", f)
		assert.Equal(t, f.Kind == "freeze" || f.Kind == "partition", !f.RevertedAt.IsZero(), "%+v", f)
		t.Logf("%s: %.1fs", f.What(), *f.RecoveredAfterS)
	}
	assert.Empty(t, record.CleanupError)
}

// frozen gives the user's processes that are stopped.
func (u *user) frozen() (pids []int) {
	for pid := range u.processes("") {
		if status, _ := (&process.Process{Pid: int32(pid)}).Status(); slices.Contains(status, process.Stop) {
			pids = append(pids, pid)
		}
	}
	return pids
}

func TestServeFaultsSmoke(t *testing.T) {
	defer heaviest(t)() // The dashboard's restart takes both cores.
	u := newRayUser(t)
	args, count := []string{"run", "serve-faults", "--size", "smoke", "--id", "faults", "--json"}, 5
	if *everyFault {
		count = 13
		args = append(args, "--set", "duration=26s", "--set", "faults=["+faultsOf("replica", "proxy", "controller", "node", "gcs", "redis")+"{drain: {notice: 2s}}]")
	}
	run := u.start(args...)
	eventually(t, "the faults begin", func() bool { return strings.Contains(run.stderr.String(), "chaos: fault 1:") })
	eventually(t, "a process is frozen", func() bool { return len(u.frozen()) > 0 })
	u.signal("--embedded-run", syscall.SIGKILL)

	record := run.exits(0).record()
	assertAllRecovered(t, record, count)
	assert.NotNil(t, record.Faults[0].FailedRequests)
	assert.Contains(t, u.expect(0, "report", "faults", "--format", "markdown").stdout.String(), "| `drain` | `node` | 1 |")
	assert.FileExists(t, filepath.Join(u.home, "results/faults/report.html"))
}

// signals kills the worker when it has recorded a fault and is about to act, and then with all its helpers during a freeze.
func (h *hosted) signals(t *testing.T) {
	g := h.newGuest(t)
	var once sync.Once
	hook := func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		folders, _ := filepath.Glob(filepath.Join(g.home, "work/*/steps/chaos/kill-1"))
		if r.Method == http.MethodPost && len(folders) > 0 && disk.Exists(fault.Folder(folders[0]).Sent()) {
			once.Do(func() { g.signal("--embedded-run", syscall.SIGKILL); pass = http.NotFoundHandler() })
		}
		pass.ServeHTTP(w, r)
	}
	g.hook.Store(&hook)
	run := g.start("run", "--id", "signals", "--json", "--ray-address", g.url, g.write("test.yaml", `
cluster: local
steps:
  - %s
  - chaos: {every: 1s, one_at_a_time: true, faults: [kill: worker, freeze: {target: worker, for: 3s}, freeze: {target: worker, for: 1h}]}
`, victimStep(g.dir+"/noted")))
	isFrozen := func() bool { return len(h.owner.frozen()) > 0 }
	eventually(t, "the actor is frozen", isFrozen)
	asleep := g.processes("")
	for pid := range asleep {
		_ = syscall.Kill(pid, syscall.SIGSTOP)
	}
	eventually(t, "it thaws with no help from longhaul", func() bool { return g.read("noted") == "restart\nthaw\n" })
	for pid := range asleep {
		_ = syscall.Kill(pid, syscall.SIGCONT)
	}
	g.signal("--embedded-run", syscall.SIGKILL)
	eventually(t, "the actor is frozen for an hour", isFrozen)

	record := run.signal(syscall.SIGINT).exits(130).record()
	assert.Empty(t, h.owner.frozen())
	assert.Contains(t, []string{"restart\nthaw\n", "restart\nthaw\nthaw\n"}, g.read("noted"), "the cleanup may end it before it notes the second thaw")
	assert.Empty(t, record.CleanupError)
	once.Do(func() { t.Error("the worker was not killed before its act") })
}

func TestEveryFaultOnAnAttachedCluster(t *testing.T) {
	if !*everyFault {
		t.Skip("needs -every-fault")
	}
	defer heaviest(t)()
	owner := newRayUser(t)
	theirs := owner.start("run", owner.write("test.yaml", `
cluster: {local: {nodes: 2, fault_tolerance: true}}
gates: [cluster.crashes >= 0, cluster.dead_nodes >= 0]
steps:
  - command: echo "$RAY_API_SERVER_ADDRESS $(cat "$RAY_AUTH_TOKEN_PATH")" > cluster
  - sleep: 1h
`))
	defer func() { <-theirs.signal(syscall.SIGINT).ended }()
	eventually(t, "the cluster is up", func() bool { return strings.HasSuffix(owner.read("cluster"), "\n") })
	words := strings.Fields(owner.read("cluster"))
	// The owner restarts its GCS for as long as it expects a fault there whose outcome is not written.
	expected := filepath.Join(owner.workspaces()[0], "cluster", "expected")
	require.NoError(t, errors.Join(disk.Mkdir(expected), disk.Replace(expected+"/gcs", []byte(expected+"/outcome"), disk.Private)))
	u := newUser(t)
	u.setenv("RAY_AUTH_TOKEN=" + words[1])
	assertAllRecovered(t, u.verdict(0, "run", u.write("test.yaml", `
cluster: {attach: {address: %q, allow_faults: [proxy, controller, node, gcs]}}
steps:
  - serve: {app: hey, replicas: 2}
  - chaos: {every: 1s, one_at_a_time: true, recover_within: 90s, faults: [{drain: {notice: 2s}}, %s]}
`, words[0], faultsOf("gcs", "replica", "proxy", "controller", "node"))), 11)
}

func TestAPartitionAndANewImageUnderLoad(t *testing.T) {
	defer heavy(t)()
	needTestbed(t)
	k := newKubeUser(t)
	// The load may reach the worker's own proxy, so an actor on the head is the witness of the partition.
	k.write("code/witness.py", `
import json, os, sys, time, ray
ray.init(namespace="test")
@ray.remote(num_cpus=1)
class Far:
    def ping(self): pass
@ray.remote(num_cpus=0, resources={"node:__internal_head__": 0.01}, max_concurrency=2)
class Witness:
    def __init__(self):
        self.far, self.longest = Far.remote(), 0
        ray.get(self.far.ping.remote())
    def watch(self):
        while not time.sleep(0.2):
            began = time.time()
            ray.get(self.far.ping.remote())
            self.longest = max(self.longest, time.time() - began)
    def tell(self): return self.longest
witness = Witness.options(name="witness", lifetime="detached", get_if_exists=True).remote()
if sys.argv[1] == "begin": witness.watch.remote()
else: time.sleep(3)  # TCP tries again only after a while.
json.dump({"longest_s": ray.get(witness.tell.remote())}, open(os.environ["TEST_OUTPUT_JSON"], "w"))
`)
	record := k.verdict(0, "run", k.write("test.yaml", `
cluster: {kuberay: {image: %q, workers: 1}}
steps:
  - serve: hey
  - job: {run: python witness.py begin, working_dir: code}
  - parallel:
      - id: traffic
        load: {url: /hey, on: pod, rate: 5, retries: 2, request_timeout: 30s, max_unmeasured: 1m, until: changes}
      - id: changes
        sequence:
          - chaos: {every: 1s, faults: [partition: {target: node, for: 4s}], one_at_a_time: true}
          - {id: witness, job: {run: python witness.py end, working_dir: code}}
          - upgrade: {image: "%[1]s-next"}
          - id: afterwards
            chaos: {every: 1s, faults: [freeze: {target: replica, for: 1s}], one_at_a_time: true}
gates: [traffic.failures == 0, witness.longest_s > 3, traffic.outage_s < 30]
`, *rayImage))
	assertAllRecovered(t, record, 3)
	assert.Equal(t, []string{"partition", "upgrade", "freeze"}, []string{record.Faults[0].Kind, record.Faults[1].Kind, record.Faults[2].Kind})
	assert.NotEqual(t, record.Faults[0].Node, record.Faults[2].Node, "faults follow the switch")
	assert.Zero(t, *cmp.Or(record.Faults[1].FailedRequests, new(int64(-1))))
}

func TestEveryFaultOnKubeRay(t *testing.T) {
	if !*everyFault {
		t.Skip("needs -every-fault")
	}
	defer heaviest(t)()
	k := newKubeUser(t)
	assertAllRecovered(t, k.verdict(0, "run", k.write("test.yaml", `
cluster: {kuberay: {image: %q, redis_image: %q, workers: 1, fault_tolerance: true}}
steps:
  - serve: {app: hey, replicas: 2}
  - %s
  - chaos: {every: 1s, one_at_a_time: true, recover_within: 150s, faults: [%s{drain: {notice: 2s}}]}
`, *rayImage, *redisImage, victimStep("/tmp/noted"), faultsOf("worker", "replica", "proxy", "controller", "node", "gcs", "redis"))), 15)
}

func TestServeUpgradeSmoke(t *testing.T) {
	defer heavy(t)()
	record := newRayUser(t).verdict(0, "run", "serve-upgrade", "--size", "smoke")
	assertAllRecovered(t, record, 2)
	assert.Equal(t, []string{"update", "rollback"}, []string{record.Faults[0].Step, record.Faults[1].Step})
	assert.Equal(t, new(int64(0)), record.Faults[0].FailedRequests)
}
