package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
)

// daemon is a process that the campaign kills, pauses and starts again. Whoever holds it may do so.
type daemon struct {
	sync.Mutex
	user *user
	argv []string
	log  *os.File
	cmd  *exec.Cmd
}

// newDaemon writes its log where `go test -artifacts` keeps it.
func newDaemon(u *user, name string, argv ...string) *daemon {
	log, err := os.Create(filepath.Join(u.t.ArtifactDir(), name+".log"))
	require.NoError(u.t, err)
	d := &daemon{user: u, argv: argv, log: log}
	d.start()
	u.t.Cleanup(func() {
		d.kill()
		_ = log.Close()
	})
	return d
}

func (d *daemon) start() {
	d.cmd = exec.Command(d.argv[0], d.argv[1:]...)
	d.cmd.Dir, d.cmd.Env, d.cmd.Stdout, d.cmd.Stderr = d.user.dir, d.user.env, d.log, d.log
	assert.NoError(d.user.t, d.cmd.Start())
}

func (d *daemon) kill() {
	_ = d.cmd.Process.Kill()
	_ = d.cmd.Wait()
}

// supervised starts a worker again if it cannot reach Temporal at its start, as a service manager would.
func (d *daemon) supervised() {
	if d.TryLock() {
		defer d.Unlock()
		if d.user.processes(" worker")[d.cmd.Process.Pid] == "" {
			d.kill()
			d.start()
		}
	}
}

// fleet is a Temporal server, two machines and S3, and perhaps Ray and Kubernetes. The
// first machine has two workers, so that one takes over from the other.
type fleet struct {
	binary   string
	pipeline *user
	machines []*user
	lone     *loneMachine
	server   *daemon
	workers  []*daemon
	temporal client.Client
	bucket   *bucket
	service  *tally

	ray   *hosted
	guest *guest
	kube  *kubeUser
	// victims has the label of each group of pods that no run is killing.
	victims chan string
}

func newFleet(t *testing.T, binary string, clusters bool) *fleet {
	f := &fleet{binary: binary, bucket: newBucket(t)}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	address := listener.Addr().(*net.TCPAddr)
	// A hold may be silent for a tenth of the patience, which a pause must outlast.
	settings := append(f.bucket.env(), "TEMPORAL_ADDRESS="+address.String(), "LONGHAUL_PATIENCE=100s", "PLANTED="+planted)
	if clusters {
		settings = append(settings, f.addClusters(t)...)
	}
	f.pipeline, f.machines = newUser(t), []*user{newUser(t), newUser(t)}
	for _, u := range append(f.machines, f.pipeline) {
		u.setenv(settings...)
	}
	f.service = newTally(t, f.pipeline)

	require.NoError(t, listener.Close())
	f.server = newDaemon(f.pipeline, "temporal", need(t, temporalCLI), "server", "start-dev", "--headless", "--ip", "127.0.0.1",
		"--port", strconv.Itoa(address.Port), "--db-filename", filepath.Join(f.pipeline.dir, "temporal.db"),
		"--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=OFF", // It is the process that is killed, not the machine.
		"--dynamic-config-value", "history.transferProcessorMaxPollRPS=1000", "--dynamic-config-value", "limit.historyCount.suggestContinueAsNew=20")
	eventually(t, "Temporal answers", func() bool {
		f.temporal, err = client.Dial(client.Options{HostPort: address.String()})
		return err == nil
	})
	t.Cleanup(f.temporal.Close)
	for i, machine := range []*user{f.machines[0], f.machines[0], f.machines[1]} {
		f.workers = append(f.workers, newDaemon(machine, fmt.Sprint("worker-", i+1), binary, "worker"))
	}
	f.lone = newLoneMachine(t, binary, settings)
	return f
}

// addClusters gives the settings with which a worker reaches them.
func (f *fleet) addClusters(t *testing.T) []string {
	f.kube, f.victims = newKubeUser(t), make(chan string, 2)
	for _, name := range []string{"victim-a", "victim-b"} {
		f.kube.apply(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  replicas: 3
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      terminationGracePeriodSeconds: 1
      containers: [{name: idle, image: %[2]q, command: [sleep, "3600"]}]
`, name, *redisImage)
		f.kube.awaitRunning("app="+name, 3)
		f.victims <- name
	}
	f.ray = newHosted(t)
	f.guest = f.ray.newGuest(t)
	return []string{"KUBECONFIG=" + filepath.Join(f.kube.dir, "kubeconfig"), "RAY_AUTH_TOKEN=" + f.ray.direct.Token, `RAY_JOB_HEADERS={"Tenant": "guest"}`}
}

// tally is the service under test. It counts by path, and fails every tenth request to each
// with a reply that has the request's key. A run's /health fails once the run has sent
// load since its script `a` last started.
type tally struct {
	*httptest.Server
	mu     sync.Mutex
	served map[string]int
	// loadedAfter has the starts of that script at a path's last request.
	loadedAfter map[string]string
}

func newTally(t *testing.T, pipeline *user) *tally {
	s := &tally{served: map[string]int{}, loadedAfter: map[string]string{}}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		path, health := strings.CutPrefix(r.URL.Path, "/health")
		switch starts := pipeline.read(path + ".a"); {
		case path == "/":
		case health && s.loadedAfter[path] == starts:
			w.WriteHeader(http.StatusInternalServerError)
		case !health:
			s.loadedAfter[path] = starts
			if s.served[path]++; s.served[path]%10 == 0 {
				key := r.Header.Get("Key")
				http.Error(w, key+" "+url.QueryEscape(key), http.StatusServiceUnavailable)
			}
		}
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *tally) of(path string) (served, failed int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.served[path], s.served[path] / 10
}
