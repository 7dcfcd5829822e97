// Package local is the kind of cluster whose nodes are processes on the worker's machine.
package local

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/cluster"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/install"
	"github.com/longhaul-tests/longhaul/internal/machine/proc"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/internal/ray/programs"
	"github.com/longhaul-tests/longhaul/internal/ray/rayjob"
	"github.com/longhaul-tests/longhaul/internal/ray/serveapp"
	"github.com/longhaul-tests/longhaul/internal/ray/serveconfig"
	"github.com/longhaul-tests/longhaul/internal/store/logship"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// The files in a local cluster's folder. The program writes the last four.
const (
	programFile  = "local_cluster.py"
	configFile   = "config.json"
	wantedFile   = "wanted.json"
	envFile      = "env.json"
	expectedDir  = "expected"
	redisPIDFile = "redis.pid"
	lossesFile   = "losses.log"
	readyFile    = "ready.json"
	failureFile  = "failure.json"
)

// localCluster is Ray under the program local_cluster.py.
type localCluster struct{ machine.Run }

// Open gives a run's cluster.
func Open(run machine.Run) (cluster.Cluster, error) { return localCluster{run}, nil }

func (c localCluster) Dashboard() rayjob.Access {
	return rayjob.Access{URL: c.Env.DashboardURL, TokenPath: c.LocalToken(), Local: true}
}

func (c localCluster) file(name string) string { return c.Path("cluster", name) }
func (c localCluster) process() proc.Process   { return c.Processes().Process("cluster") }

// Start installs Ray if need be.
func (c localCluster) Start(ctx context.Context, spec cluster.Spec) (cluster.Endpoints, error) {
	config := *spec.Local
	state, err := c.process().State()
	if err != nil {
		return cluster.Endpoints{}, err
	}
	if state.Phase == proc.NotStarted {
		// Without it Ray starts, and then tries for ever to start a worker with a runtime environment.
		if _, err := exec.LookPath("bash"); err != nil {
			return cluster.Endpoints{}, verdict.New(result.ExitTool, "Ray needs bash, which is not on the worker's PATH")
		}
		if strings.Contains(config.Python, "/") && !filepath.IsAbs(config.Python) {
			config.Python = filepath.Join(c.Env.Dir, config.Python)
		}
		if err := checkRoom(ctx, config); err != nil {
			return cluster.Endpoints{}, err
		}
		python, err := c.Installer(ctx).Ray(ctx, config.RayVersion, config.Python)
		if err == nil {
			python, err = c.Installer(ctx).WithPackages(ctx, python, config.Packages)
		}
		if err != nil {
			return cluster.Endpoints{}, verdict.New(result.ExitTool, err.Error())
		}
		var redis install.Program
		if config.FaultTolerance {
			if redis, err = c.Installer(ctx).Redis(ctx); err != nil {
				return cluster.Endpoints{}, verdict.New(result.ExitTool, err.Error())
			}
		}
		if err := c.launch(ctx, config, python, redis); err != nil {
			return cluster.Endpoints{}, err
		}
	}
	return c.awaitReady(ctx)
}

func (c localCluster) launch(ctx context.Context, config protocol.LocalCluster, python, redis install.Program) error {
	program, err := fs.ReadFile(programs.FS, programFile)
	if err != nil {
		return err
	}
	// The name is recorded first, so the cleanup knows of the folder before it exists.
	// Ray adds up to 68 bytes for a socket, whose path may have 107.
	temp, err := disk.WriteOnce(c.ShortTemp(), "/tmp/longhaul-"+strings.ToLower(rand.Text()[:16]))
	if err != nil {
		return err
	}
	if err := errors.Join(disk.Mkdir(temp), disk.Mkdir(c.file("")), disk.Mkdir(c.file("home"))); err != nil {
		return err
	}
	if _, err := disk.WriteOnce(c.LocalToken(), rand.Text()); err != nil {
		return err
	}
	shared := sharedEnv(python, temp, c.LocalToken())
	err = errors.Join(
		// With this file in its HOME, Ray does not ask the clouds' metadata addresses where it is.
		disk.Replace(c.file("home/ray_bootstrap_config.yaml"), []byte("{}\n"), disk.Private),
		disk.Replace(c.file(programFile), program, disk.Private),
		disk.WriteJSON(c.file(envFile), shared),
		disk.WriteJSON(c.file(configFile), struct {
			protocol.LocalCluster
			TempDir string `json:"temp_dir"`
			Redis   string `json:"redis"`
		}{config, filepath.Join(temp, "ray"), redis.Path}),
	)
	var prefix []string
	if err == nil && config.ClusterStorage {
		prefix, err = sharingStorage(ctx, c.file("storage"))
	}
	if err != nil {
		return err
	}
	return c.Run.Start(ctx, c.process(), proc.Spec{
		Args: append(prefix, python.Path, c.file(programFile), c.file(configFile)),
		Dir:  c.file("home"),
		Env:  nodeEnv(os.Environ(), config.Env, shared, c.file("home")),
	})
}

func (c localCluster) awaitReady(ctx context.Context) (cluster.Endpoints, error) {
	var ready struct {
		protocol.ClusterInfo
		Address string `json:"address"`
	}
	deadline := time.Now().Add(protocol.ClusterStartTimeout)
	err := poll.Until(ctx, 100*time.Millisecond, func() (bool, error) {
		machine.Show(ctx, protocol.Live{Message: ray.Gist(disk.LastLine(c.process().Output()))})
		if up, err := disk.ReadJSON(c.file(readyFile), &ready); up || err != nil {
			return up, err
		}
		if time.Now().After(deadline) {
			return false, verdict.Newf(result.ExitClusterTimeout,
				"the cluster was not up within %s", step.Duration(protocol.ClusterStartTimeout))
		}
		return false, c.death()
	})
	if err != nil {
		return cluster.Endpoints{}, err
	}
	var env []string
	_, err = disk.ReadJSON(c.file(envFile), &env)
	env = append(env, "RAY_ADDRESS="+ready.Address, "RAY_DASHBOARD_ADDRESS="+ready.DashboardURL)
	return cluster.Endpoints{ClusterInfo: ready.ClusterInfo, Env: env}, err
}

func (c localCluster) Health(context.Context) error {
	state, err := c.process().State()
	switch {
	case err != nil || state.Phase == proc.Running:
		return cmp.Or(verdict.OfMachine(err), c.unwatchedLoss())
	case state.Phase == proc.NotStarted:
		return cluster.ErrNotStarted
	default:
		return cmp.Or(c.death(), verdict.New(result.ExitLost, "the cluster was stopped from outside the run"))
	}
}

// death says why the cluster ended, unless it is running or was stopped. Ray
// gets the blame unless there is evidence from outside it.
func (c localCluster) death() error {
	state, err := c.process().State()
	if err != nil || state.Phase == proc.NotStarted || state.Phase == proc.Running {
		return err
	}
	var failure struct {
		Reason string `json:"reason"`
		Infra  bool   `json:"infra"`
	}
	failed, err := disk.ReadJSON(c.file(failureFile), &failure)
	vanished := machine.LostError("the cluster", state)
	switch exit := state.Exit; {
	case err != nil || !failed && exit.Stopped:
		return err
	case c.diskFull():
		return verdict.New(result.ExitLost, "the cluster ended with the disk of its temporary folder full")
	case failure.Infra:
		return verdict.New(result.ExitCluster, ray.Gist(failure.Reason))
	case vanished != nil:
		return vanished
	case failed:
		return step.Failed("%s", ray.Gist(failure.Reason))
	case exit.Signal == "SIGKILL" || exit.Signal == "SIGTERM":
		return verdict.Newf(result.ExitLost, "longhaul's program that holds the cluster %s", exit)
	default:
		return step.Failed("Ray %s: %s", exit, ray.Gist(disk.LastLine(c.process().Output())))
	}
}

func (c localCluster) diskFull() bool {
	temp, err := os.ReadFile(c.ShortTemp())
	var stat syscall.Statfs_t
	return err == nil && syscall.Statfs(string(temp), &stat) == nil && stat.Bavail == 0
}

// SaveLogs ships the program's output and Ray's log files.
func (c localCluster) SaveLogs(ctx context.Context) error {
	files := func() map[string]string {
		found := map[string]string{programFile: c.process().Output()}
		temp, err := os.ReadFile(c.ShortTemp())
		if err != nil {
			return found
		}
		logs := filepath.Join(string(temp), "ray", "session_latest", "logs")
		for _, pattern := range []string{"*.log", "*.log.[0-9]*", "*.out", "*.err", "serve/*.log", "serve/*.log.[0-9]*"} {
			names, _ := fs.Glob(os.DirFS(logs), pattern) // The patterns are well formed.
			for _, name := range names {
				// A script's log is its step's, and Ray's copy has the artifacts in a form that cannot be masked.
				if !strings.HasSuffix(name, rayjob.ScriptSuffix+".log") {
					found[name] = filepath.Join(logs, name)
				}
			}
		}
		return found
	}
	return logship.Shipper{Store: c.Store, Chunks: c.Keys.ClusterLog(), Cursor: c.ClusterLogCursor(), Files: files}.Ship(ctx)
}

// Destroy leaves Ray's folder in /tmp to the removal of the workspace.
func (c localCluster) Destroy(ctx context.Context) (end protocol.ClusterEnd, err error) {
	if err := c.process().Stop(ctx, 0); err != nil {
		return end, err
	}
	end.Code, end.Reason = verdict.Of(cmp.Or(c.death(), c.unwatchedLoss()))
	return end, c.SaveLogs(ctx)
}

// Build puts the code beside Ray's own files, where no path has a character that Ray would misread.
func (c localCluster) Build(s step.Serve) (serveapp.App, error) {
	temp, err := os.ReadFile(c.ShortTemp())
	if err != nil {
		return serveapp.App{}, err
	}
	return serveapp.Build(s, c.Path("files"), serveapp.Place{Dir: string(temp), URI: "file://" + string(temp) + "/", Top: serveapp.TopFolder})
}

func (c localCluster) Deploy(ctx context.Context, d cluster.Deployment) (serveconfig.Config, error) {
	endpoint, err := url.Parse(c.Env.ServeURL)
	if err != nil {
		return d.App.Config, err
	}
	port, _ := strconv.Atoi(endpoint.Port()) // Start has chosen it.
	return d.App.Config, d.Put(ctx, endpoint.Hostname(), port)
}

func (localCluster) NotServing(context.Context) (string, error) { return "", nil }

// defaultMaxNodes keeps a local cluster from taking its machine down.
const defaultMaxNodes = 16

var nodeResource = regexp.MustCompile(`^node_\d+$`)

func (localCluster) Scalable() bool                  { return true }
func (localCluster) Grown()                          {}
func (localCluster) Obstacle(context.Context) string { return "" }

// MayGain knows that nodes with no groups differ only in the resource that numbers them.
func (c localCluster) MayGain(_ context.Context, resource string, amount float64) (bool, error) {
	var config protocol.LocalCluster
	_, err := disk.ReadJSON(c.file(configFile), &config)
	return nodeResource.MatchString(resource) || slices.ContainsFunc(config.WorkerGroups, func(g protocol.LocalGroup) bool {
		return g.MaxWorkers > 0 && (g.Resources[resource] >= amount || resource == "CPU" && float64(*g.CPUs) >= amount)
	}), err
}

// Grow tells the program that holds the cluster how many nodes to have.
func (c localCluster) Grow(_ context.Context, _ string, want, have cluster.Size) (string, error) {
	var config protocol.LocalCluster
	if _, err := disk.ReadJSON(c.file(configFile), &config); err != nil {
		return "", err
	}
	most := cmp.Or(config.MaxNodes, max(config.Nodes, defaultMaxNodes))
	if have.Nodes >= most {
		return fmt.Sprintf("its max_nodes is %d", most), nil
	}
	nodes := min(max(want.Nodes, int(math.Ceil(want.CPUs/float64(config.CPUs)))), most)
	if config.Head != nil { // The nodes differ, so they come one by one.
		nodes = min(max(want.Nodes, have.Nodes+1), most)
	}
	return "", disk.WriteJSON(c.file(wantedFile), nodes)
}
