package machine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/machine/home"
	"github.com/longhaul-tests/longhaul/internal/machine/proc"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/step"
)

const claimFile = "claim.json"

// Claim says whose a workspace is. It has all that is needed to clean up after a run
// whose workflow is gone.
type Claim struct {
	Env step.Env `json:"env"`
	// Namespace is the id of the Temporal namespace that holds the run, if that is known.
	Namespace string `json:"namespace,omitempty"`
	// Cluster is the kind of the run's cluster.
	Cluster protocol.ClusterKind `json:"cluster"`
	// Monitored says that the monitor judges the loss of a node, so that the run can go on after one.
	Monitored bool `json:"monitored,omitempty"`
	// Local and Attach stand in its place in a claim of the first release, whose reaper may still read them.
	Local  bool            `json:"local,omitempty"`
	Attach json.RawMessage `json:"attach,omitempty"`

	// KeptUntil is set while --keep leaves the cluster. Ready names the set-up steps that
	// had passed on it when it was last kept.
	KeptUntil time.Time `json:"kept_until,omitzero"`
	Ready     []string  `json:"ready,omitempty"`
}

// Workspace is the folder that is claimed.
func (c Claim) Workspace() Workspace { return Workspace(c.Env.Workspace) }

// Kept says whether --keep still leaves the cluster.
func (c Claim) Kept() bool { return time.Now().Before(c.KeptUntil) }

// Expired says whether the time has passed by which the run would have ended.
func (c Claim) Expired() bool {
	expiry := cmp.Or(c.KeptUntil, c.Env.Deadline)
	return !expiry.IsZero() && time.Now().After(expiry) || expiry.IsZero() && c.Workspace().Processes().Unrenewed() > OpenEndedExpiry
}

// OpenEndedExpiry is how long the things of a run with no deadline last without a worker.
const OpenEndedExpiry = 24 * time.Hour

// Claim says whether the workspace has one.
func (w Workspace) Claim() (claim Claim, found bool, err error) {
	found, err = disk.ReadJSON(w.Path(claimFile), &claim)
	switch {
	case claim.Cluster != "":
	case claim.Local:
		claim.Cluster = protocol.KindLocal
	case claim.Attach != nil:
		claim.Cluster = protocol.KindAttach
	case claim.Env.Kubernetes != nil:
		claim.Cluster = protocol.KindKubeRay // If the run has only pods, that removes them as well.
	default:
		claim.Cluster = protocol.KindNone
	}
	return claim, found, err
}

// ChangeClaim replaces the claim by what change makes of it, with no other change in between.
func (w Workspace) ChangeClaim(ctx context.Context, change func(*Claim) error) error {
	lock, err := disk.Lock(ctx, w.Path("claim.lock"))
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	claim, _, err := w.Claim()
	if err == nil {
		err = change(&claim)
	}
	if err != nil {
		return err
	}
	return disk.WriteJSON(w.Path(claimFile), claim)
}

// Workspaces lists the folders of this machine's runs, those that are being made or removed too.
// It leaves out any other folder that a user has there.
func (h Host) Workspaces() (all []Workspace, err error) {
	root, err := h.Home.Workspaces()
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(root)
	for _, entry := range entries {
		if entry.IsDir() && workspaceName.MatchString(entry.Name()) {
			all = append(all, Workspace(filepath.Join(root, entry.Name())))
		}
	}
	return all, err
}

// Claims lists those of this machine's workspaces.
func (h Host) Claims() (claims []Claim, err error) {
	all, err := h.Workspaces()
	for _, w := range all {
		// One that is being made or removed at this moment has none.
		if claim, found, _ := w.Claim(); found && claim.Workspace() == w {
			claims = append(claims, claim)
		}
	}
	return claims, err
}

// Unfinished says that a worker died as it made or removed the workspace, so that no claim leads to it.
func (w Workspace) Unfinished() bool {
	_, claimErr := os.Stat(w.Path(claimFile))
	info, err := os.Stat(string(w))
	unclaimed := errors.Is(claimErr, fs.ErrNotExist) || strings.HasSuffix(string(w), removingSuffix)
	return unclaimed && err == nil && time.Since(info.ModTime()) > timeout.UnclaimedWorkspace
}

// Superseded says whether a later attempt has taken over the workspace of env.
func Superseded(env step.Env) bool {
	claim, found, _ := Workspace(env.Workspace).Claim()
	return found && claim.Env.Attempt != env.Attempt
}

// CheckExecution is for the activities of a run's own workflow. It refuses one that was reset.
func CheckExecution(ctx context.Context, env step.Env) error {
	if env.Execution != activity.GetInfo(ctx).WorkflowExecution.RunID {
		return verdict.Reset.New("the workflow was reset")
	}
	return nil
}

// StopSteps ends the processes of every step that is not spared, and gives them. Those
// of a step are named KIND.STEP or KIND.STEP.MORE; the cluster's have other names.
func (w Workspace) StopSteps(ctx context.Context, spared []string) (stopped []proc.Process, err error) {
	entries, err := os.ReadDir(string(w.Processes()))
	for _, entry := range entries {
		parts := strings.Split(entry.Name(), ".")
		if entry.IsDir() && len(parts) > 1 && !slices.Contains(spared, parts[1]) {
			stopped = append(stopped, w.Processes().Process(entry.Name()))
			err = errors.Join(err, stopped[len(stopped)-1].Stop(ctx, time.Second))
		}
	}
	return stopped, err
}

// ForgetSteps readies a kept workspace for another attempt: only the cluster and the
// spared steps stay.
func (w Workspace) ForgetSteps(ctx context.Context, spared []string) error {
	stopped, err := w.StopSteps(ctx, spared)
	if err != nil {
		return err
	}
	doomed := []string{w.ClusterLogCursor(), w.KubernetesLogCursor()}
	for _, p := range stopped {
		doomed = append(doomed, string(p))
	}
	steps, err := os.ReadDir(w.Path("steps"))
	for _, entry := range steps {
		if !slices.Contains(spared, entry.Name()) {
			doomed = append(doomed, w.Path("steps", entry.Name()))
		}
	}
	for _, path := range doomed {
		err = errors.Join(err, os.RemoveAll(path))
	}
	return err
}

// HasWorkspaceOf says whether any attempt of a run with that id has one here.
func (h Host) HasWorkspaceOf(runID string) bool {
	all, _ := h.Workspaces() // If they cannot be listed, there is none.
	prefix := home.FolderName(runID) + "."
	return slices.ContainsFunc(all, func(w Workspace) bool { return strings.HasPrefix(filepath.Base(string(w)), prefix) })
}
