package e2e

import (
	"encoding/json"
	"flag"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// With -compose, the tests need root and these on the PATH: docker-compose, postgres with its tools, weed and
// temporal (all on conda-forge), nc, curl, and three programs from Go modules. temporal-server and
// temporal-sql-tool are cmd/server and cmd/tools/sql of go.temporal.io/server. ui-server is cmd/server of
// github.com/temporalio/ui-server/v2, started with --root and that module's folder.
var composeNatively = flag.Bool("compose", false, "run the services of docker-compose.yml as plain processes")

type composeService struct {
	Image               string
	Entrypoint, Command []string
	Environment         map[string]string
	Volumes             []struct{ Type, Source, Target string }
	Ports               []struct {
		HostIP string `json:"host_ip"`
	}
	Restart     string
	Healthcheck *struct{ Test []string }
	DependsOn   map[string]any `json:"depends_on"`
}

func composeServices(t *testing.T) map[string]composeService {
	output, err := exec.Command(need(t, func() (string, error) { return exec.LookPath("docker-compose") }),
		"--file", filepath.Join("..", "docker-compose.yml"), "config", "--format", "json").Output()
	require.NoError(t, err)
	var file struct{ Services map[string]composeService }
	require.NoError(t, json.Unmarshal(output, &file))
	return file.Services
}

func TestTheComposeFileIsPinnedCheckedAndOnLoopback(t *testing.T) {
	defer light(t)()
	services := composeServices(t)
	for name, s := range services {
		if name != "worker" {
			assert.Regexp(t, `:\d+\.\d+`, s.Image, name)
		}
		assert.Equal(t, s.Restart != "", s.Healthcheck != nil, "%s either stands and is checked, or ends", name)
		for _, port := range s.Ports {
			assert.Equal(t, "127.0.0.1", port.HostIP, name)
		}
		for _, volume := range s.Volumes {
			if volume.Type == "bind" {
				assert.DirExists(t, volume.Source)
			}
		}
	}
	assertWorkerTakes(newUser(t), services["worker"].Command)
}

// postgresImage does what that image's entry point does.
const postgresImage = `data=/var/lib/postgresql/data
[ -d $data ] || { echo "$POSTGRES_PASSWORD" >$data.password; initdb -D $data -U "$POSTGRES_USER" --pwfile $data.password -A scram-sha-256; }
exec postgres -D $data -k ""`

// nativeCompose runs the services in one network namespace, where each of their names means
// loopback. The programs on PATH stand in for the images, and folders for the volumes.
type nativeCompose struct {
	*user
	services map[string]composeService
	volumes  string
	started  []string
	running  []*call
}

func newNativeCompose(t *testing.T) *nativeCompose {
	n := &nativeCompose{user: newUser(t), services: composeServices(t)}
	var err error
	n.volumes, err = os.MkdirTemp("", "longhaul-compose-")
	require.NoError(t, err)
	require.NoError(t, os.Chmod(n.volumes, 0o755))
	hosts := n.write("hosts", "127.0.0.1 localhost %s\n", strings.Join(slices.Collect(maps.Keys(n.services)), " "))
	holder := n.spawn("unshare", "--net", "--mount", "sh", "-ec", "ip link set lo up; mount --bind "+hosts+" /etc/hosts; echo up; exec sleep infinity")
	t.Cleanup(func() {
		n.down()
		holder.signal(syscall.SIGKILL).exits(-1)
		assert.NoError(t, os.RemoveAll(n.volumes))
	})
	eventually(t, "the namespaces are there", func() bool { return holder.stdout.String() != "" })
	n.prefix = []string{"nsenter", "--net", "--mount", "--wd=" + n.dir, "--target=" + strconv.Itoa(holder.cmd.Process.Pid)}
	return n
}

func (n *nativeCompose) spawnIn(s composeService, argv []string) *call {
	settings := []string{"env"}
	for name, value := range s.Environment {
		settings = append(settings, name+"="+value)
	}
	argv = append(settings, argv...)
	for _, volume := range s.Volumes {
		if volume.Type == "volume" {
			volume.Source = filepath.Join(n.volumes, volume.Source)
			require.NoError(n.t, os.MkdirAll(volume.Source, 0o777))
			require.NoError(n.t, os.Chmod(volume.Source, 0o777))
		}
		for i := range argv {
			argv[i] = strings.ReplaceAll(argv[i], volume.Target, volume.Source)
		}
	}
	return n.spawn(slices.Concat(n.prefix, argv)...)
}

// up starts a service after those that it depends on, and waits for its health or its end.
func (n *nativeCompose) up(name string) {
	if slices.Contains(n.started, name) {
		return
	}
	s := n.services[name]
	for dependency := range s.DependsOn {
		n.up(dependency)
	}
	n.started = append(n.started, name)
	entrypoint := s.Entrypoint
	if image, _, _ := strings.Cut(s.Image, ":"); entrypoint == nil {
		entrypoint = map[string][]string{
			"":                    {binary},
			"postgres":            {"setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", "env", "-C", "/", "sh", "-ec", postgresImage},
			"temporalio/server":   {"temporal-server", "start"},
			"temporalio/ui":       {"ui-server", "--env", "docker", "start"},
			"chrislusf/seaweedfs": {"weed"},
		}[image]
	}
	process := n.spawnIn(s, slices.Concat(entrypoint, s.Command))
	if s.Healthcheck == nil {
		process.exits(0)
		return
	}
	n.running = append(n.running, process)
	eventually(n.t, name+" is healthy", func() bool {
		select {
		case <-process.ended:
			require.Fail(n.t, name+" ended", "%s\n%s", &process.stderr, &process.stdout)
		case <-time.After(time.Second):
		}
		check := n.spawnIn(s, s.Healthcheck.Test[1:])
		<-check.ended
		return check.cmd.ProcessState.Success()
	})
}

func (n *nativeCompose) upAll() {
	for name := range n.services {
		n.up(name)
	}
}

func (n *nativeCompose) down() {
	for _, process := range slices.Backward(n.running) {
		_ = process.cmd.Process.Signal(syscall.SIGTERM) // It may have ended.
		<-process.ended
	}
	n.started, n.running = nil, nil
}

// This is for a change to docker-compose.yml. It needs root, and on PATH postgres with its tools, weed, temporal,
// nc, curl and three programs that take long to build: temporal-server and temporal-sql-tool (cmd/server and
// cmd/tools/sql of go.temporal.io/server), and ui-server (cmd/server of github.com/temporalio/ui-server/v2,
// wrapped so that --root is that module's folder).
func TestComposeKeepsARunOverARestart(t *testing.T) {
	if !*composeNatively {
		t.Skip("give -compose")
	}
	n, client := newNativeCompose(t), newUser(t)
	n.upAll()
	client.prefix = n.prefix
	client.setenv("TEMPORAL_ADDRESS=127.0.0.1:7233", "AWS_ENDPOINT_URL=http://127.0.0.1:8333",
		"AWS_ACCESS_KEY_ID=longhaul", "AWS_SECRET_ACCESS_KEY=longhaul-secret")
	client.expect(0, "run", "--id", "open", "--detach", n.write("open.yaml", "name: idle\nsteps: [command: echo before, sleep: forever]"))
	eventually(t, "the run sleeps", func() bool {
		return strings.Contains(client.expect(0, "status", "open").stdout.String(), "step 2 of 2")
	})
	n.down()
	n.upAll()
	client.expect(0, "finish", "open")
	assert.Contains(t, client.expect(0, "logs", "open").stdout.String(), "before")

	output := func(argv ...string) string {
		return client.spawn(slices.Concat(n.prefix, argv)...).exits(0).stdout.String()
	}
	assert.Contains(t, output("curl", "-fsS", "http://localhost:8233/api/v1/namespaces/default/workflows/open"), "WORKFLOW_EXECUTION_STATUS_COMPLETED")
	assert.Contains(t, output("curl", "-sS", "http://127.0.0.1:8333/longhaul/results/open/result.json"), "AccessDenied")
	assert.Contains(t, output("curl", "-fsS", "http://127.0.0.1:9090/metrics"), "longhaul_runs_ended_total")
	assert.Contains(t, output("temporal", "workflow", "list", "--query", "LonghaulTest = 'idle' AND LonghaulStatus = 'passed'"), "open")

	soak := client.verdict(0, "run", "serve-soak", "--size", "smoke", "--set", "python="+need(t, rayPython))
	assert.Contains(t, client.expect(0, "report", soak.ID).stdout.String(), "traffic.availability")
}
