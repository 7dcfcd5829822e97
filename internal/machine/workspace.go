package machine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/machine/home"
	"github.com/longhaul-tests/longhaul/internal/machine/proc"
)

// Workspace is the private folder of a run on its machine.
type Workspace string

// NewWorkspace gives a name that no other call gets. So a worker that wakes late cannot make
// again the workspace that a run has cleaned up, and an id can be used again with another store.
func NewWorkspace(root, runID string, attempt int) Workspace {
	return Workspace(filepath.Join(root, fmt.Sprintf("%s.%d.%s", home.FolderName(runID), attempt, strings.ToLower(rand.Text()))))
}

// workspaceName matches what NewWorkspace gives, also while it is being removed.
var workspaceName = regexp.MustCompile(`^[^.].*\.\d+\.[a-z2-7]{26,}(\.removing)?$`)

// Path gives the path of something in the workspace.
func (w Workspace) Path(parts ...string) string {
	return filepath.Join(append([]string{string(w)}, parts...)...)
}

// Processes is the group of all the run's processes.
func (w Workspace) Processes() proc.Group { return proc.Group(w.Path("processes")) }

// CommandPrefix and a step's id name the process of a command.
const CommandPrefix = "command."

// Create makes the workspace, if it is not there.
func (w Workspace) Create() error {
	return errors.Join(disk.Mkdir(string(w)), disk.Mkdir(string(w.Processes())), disk.Mkdir(w.Path("steps")))
}

// ShortTemp is the file that names the run's folder in /tmp. Ray needs one,
// because the paths of its sockets must be short.
func (w Workspace) ShortTemp() string { return w.Path("short-temp") }

// ClusterEnv is the file that lists the variables with which a command reaches
// the run's cluster.
func (w Workspace) ClusterEnv() string { return w.Path("cluster-env.json") }

// LocalToken is the file that has the token of a local cluster.
func (w Workspace) LocalToken() string { return w.Path("cluster", "token") }

// InlineSecrets is the file that has the values of the Secrets in the run's manifest, if they could be read.
func (w Workspace) InlineSecrets() string { return w.Path("inline-secrets.json") }

// FailedRollout is the file that exists while the latest upgrade has failed, as it was meant to.
func (w Workspace) FailedRollout() string { return w.Path("failed-rollout") }

// ClusterLogCursor and KubernetesLogCursor record how far a cluster's logs have been saved.
func (w Workspace) ClusterLogCursor() string    { return w.Path("cluster-log-cursor.json") }
func (w Workspace) KubernetesLogCursor() string { return w.Path("kubernetes-log-cursor.json") }

// NoteApp records one that a step has deployed, and that must then keep running.
func (w Workspace) NoteApp(name string) error {
	return disk.Append(w.Path("apps"), []byte(strconv.Quote(name)+"\n"))
}

// Apps gives those that have been noted.
func (w Workspace) Apps() (names []string, err error) {
	content, err := disk.ReadRange(w.Path("apps"), 0, 1<<20)
	for line := range strings.Lines(string(content)) {
		if name, err := strconv.Unquote(strings.TrimSpace(line)); err == nil {
			names = append(names, name)
		}
	}
	return names, err
}

// Kubernetes is the folder of what the run keeps of its place there.
func (w Workspace) Kubernetes() string { return w.Path("kubernetes") }

const removingSuffix = ".removing"

// Remove ends the run's processes and deletes its files. After it, nothing of
// the run can start. A second call does nothing.
func (w Workspace) Remove(ctx context.Context) error {
	if err := w.Processes().Close(ctx); err != nil {
		return err
	}
	if temp, err := os.ReadFile(w.ShortTemp()); err == nil {
		if err := os.RemoveAll(string(temp)); err != nil {
			return err
		}
	}
	// After the rename, a late activity cannot add files while they are deleted.
	doomed := string(w) + removingSuffix
	if err := os.Rename(string(w), doomed); err != nil && disk.Exists(string(w)) {
		return err
	}
	return os.RemoveAll(doomed)
}
