package machine

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/machine/home"
	"github.com/longhaul-tests/longhaul/internal/machine/install"
	"github.com/longhaul-tests/longhaul/internal/machine/proc"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/internal/store/logship"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Host is the worker's machine.
type Host struct {
	Home home.Home
	// Queue is the task queue that only this machine polls.
	Queue string
	// Results is the store of the requests that name none. It defaults to Home's.
	Results string
	Policy  Policy
}

// Installer shows its progress in the activity's heartbeats.
func (h Host) Installer(ctx context.Context) install.Installer {
	return install.Installer{Cache: h.Home.Cache, Progress: func(line string) { Show(ctx, protocol.Live{Message: line}) }}
}

// Tool finds or installs a load tool.
func (h Host) Tool(ctx context.Context, name string) (install.Program, error) {
	program, err := h.Installer(ctx).Tool(ctx, name)
	if err != nil {
		return program, verdict.New(result.ExitTool, err.Error())
	}
	return program, nil
}

// Workspace checks that a run's workspace is one of this machine's.
func (h Host) Workspace(env step.Env) (Workspace, error) {
	root, err := h.Home.Workspaces()
	if err != nil {
		return "", err
	}
	if filepath.Dir(filepath.Clean(env.Workspace)) != root {
		return "", verdict.Newf(result.ExitLost, "the run's workspace %q is not in this worker's %s", env.Workspace, root)
	}
	return Workspace(env.Workspace), nil
}

// Run is an open run, as its activities see it.
type Run struct {
	Workspace
	Env     step.Env
	Cluster protocol.ClusterKind
	// Monitored says that a monitor judges what dies in the cluster.
	Monitored bool
	Store     store.Store
	Keys      store.Attempt
	// Withheld names the worker's variables that an attached cluster must not get.
	Withheld []string
	cache    string
}

// Open fails if the run has been cleaned up.
func (h Host) Open(env step.Env) (Run, error) {
	workspace, err := h.Workspace(env)
	if err != nil {
		return Run{}, err
	}
	if !disk.Exists(string(workspace)) {
		return Run{}, verdict.Newf(result.ExitLost, "the run's workspace %s is gone", workspace)
	}
	claim, claimed, err := workspace.Claim()
	if err != nil {
		return Run{}, err
	}
	if claimed && claim.Env.Attempt != env.Attempt {
		return Run{}, verdict.New(result.ExitLost, "a later attempt has taken over the run's workspace")
	}
	noted, err := workspace.learnSecrets()
	if err != nil {
		return Run{}, err
	}
	s, err := h.Store(env)
	withheld := append(h.Policy.withheld(), noted.Withheld...)
	keys := store.AttemptOf(env.RunID, env.Attempt)
	return Run{Workspace: workspace, Env: env, Cluster: claim.Cluster, Monitored: claim.Monitored, Store: s, Withheld: withheld, Keys: keys, cache: h.Home.Cache}, err
}

// Installer is that of the run's machine.
func (r Run) Installer(ctx context.Context) install.Installer {
	return Host{Home: home.Home{Cache: r.cache}}.Installer(ctx)
}

// StepDir makes a step's own folder.
func (r Run) StepDir(stepID string) (string, error) {
	dir := r.Path("steps", stepID)
	return dir, disk.Mkdir(dir)
}

// Start starts a program once, so that it ends by itself if nobody comes back.
func (r Run) Start(ctx context.Context, p proc.Process, spec proc.Spec) error {
	spec.Foreign = true
	return r.start(ctx, p, spec)
}

func (r Run) start(ctx context.Context, p proc.Process, spec proc.Spec) error {
	// The caller may have been paused since it opened the run.
	if claim, found, _ := r.Claim(); found && (claim.Env.Attempt != r.Env.Attempt || !claim.KeptUntil.IsZero()) {
		return proc.ErrClosed
	}
	binary, err := reexec.Pin(r.cache)
	if err != nil {
		return err
	}
	spec.Deadline = r.Env.Deadline
	if spec.Deadline.IsZero() {
		spec.Lease = timeout.RunLease
	}
	if err = p.Start(ctx, binary, spec); errors.Is(err, proc.ErrShim) {
		return verdict.OfMachine(err)
	}
	return err
}

// StartHelper starts one of longhaul's own helpers on a folder.
func (r Run) StartHelper(ctx context.Context, p proc.Process, helper, dir string) error {
	binary, err := reexec.Pin(r.cache)
	if err != nil {
		return err
	}
	return r.start(ctx, p, proc.Spec{Args: []string{binary, helper, dir}})
}

// StepLog ships a file as a step's log.
func (r Run) StepLog(stepID, path string) logship.Shipper {
	return logship.Shipper{
		Store: r.Store, Chunks: r.Keys.StepLog(stepID), Cursor: r.Path("steps", stepID, "log-cursor.json"),
		Files: func() map[string]string { return map[string]string{"": path} },
	}
}
