package embedded

import (
	"context"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/machine/home"
	"github.com/longhaul-tests/longhaul/internal/machine/proc"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

// WorkerFlag is the flag of `longhaul worker` that makes it the worker of one run.
const WorkerFlag = "embedded-run"

const startsLock = "starts.lock"

// maxFailedStarts is how often in a row a worker may exit with an error.
const maxFailedStarts = 3

// longestPause is how long a worker may be under SIGSTOP. By then it has lost its activities.
const longestPause = 5 * time.Second

// Worker is the background worker of one run.
type Worker struct {
	e     *Installation
	runID string

	// cmd is the process that this Worker started last.
	cmd      *exec.Cmd
	ended    <-chan struct{}
	failures int
}

// registration is how to start a run's worker again, the same as the first time.
// It holds the caller's environment, and so is private and goes with the run.
type registration struct {
	RunID  string   `json:"run_id"`
	Binary string   `json:"binary"`
	Dir    string   `json:"dir"`
	Env    []string `json:"env"`
}

// Worker gives the worker of a run.
func (e *Installation) Worker(runID string) *Worker { return &Worker{e: e, runID: runID} }

// Workers lists those of the runs that have not ended.
func (e *Installation) Workers() []*Worker {
	entries, _ := os.ReadDir(e.path("runs")) // Open made the folder.
	var workers []*Worker
	for _, entry := range entries {
		var registered registration
		if ok, _ := disk.ReadJSON(e.path("runs", entry.Name(), "worker.json"), &registered); ok {
			workers = append(workers, e.Worker(registered.RunID))
		}
	}
	return workers
}

// LockStarts is held from Register until the run has started, so that no other
// process sees the one without the other.
func (e *Installation) LockStarts(ctx context.Context) (*disk.FileLock, error) {
	return disk.LockOr(ctx, e.path(startsLock), func() {
		for _, w := range e.Workers() {
			w.endIfPaused() // It may hold the lock.
		}
	})
}

func (w *Worker) path(name string) string { return w.e.path("runs", home.FolderName(w.runID), name) }

// RunID names the worker's run.
func (w *Worker) RunID() string { return w.runID }

// TaskQueue is the run's own.
func (w *Worker) TaskQueue() string {
	return protocol.DefaultTaskQueue + "-" + home.FolderName(w.runID)
}

// Log is the path of the worker's output.
func (w *Worker) Log() string { return w.path("worker.log") }

func (w *Worker) daemon() reexec.Daemon {
	return reexec.Daemon{Lock: w.path("worker.lock"), Log: w.Log()}
}

// Alive says whether the worker's process is running.
func (w *Worker) Alive() bool { return w.daemon().Alive() }

// PID gives the id of the worker's process, if that is running.
func (w *Worker) PID() (pid int, running bool) {
	var process proc.Identity
	_, _ = disk.ReadJSON(w.path("process.json"), &process) // Without the file, no process is alive.
	return process.PID, process.Alive()
}

// Registered says whether the worker has been registered, and not unregistered since.
func (w *Worker) Registered() bool { return disk.Exists(w.path("worker.json")) }

// Register records this process's binary, folder and environment as the worker's.
func (w *Worker) Register() error {
	reexec.Prune(w.e.home.Cache)
	binary, err := reexec.Pin(w.e.home.Cache)
	if err != nil {
		return err
	}
	if err := disk.Mkdir(w.path("")); err != nil {
		return err
	}
	dir, _ := os.Getwd() // Without one, the worker runs in "/".
	env := append(os.Environ(), "LONGHAUL_HOME="+w.e.home.Dir, "LONGHAUL_CACHE="+w.e.home.Cache, "LONGHAUL_UI_URL="+w.e.Ports().UIURL())
	return disk.WriteJSON(w.path("worker.json"), registration{RunID: w.runID, Binary: binary, Dir: dir, Env: env})
}

// Unregister forgets the worker, once its run has ended.
func (w *Worker) Unregister() error {
	if err := unlessGone(os.Remove(w.path("worker.json"))); err != nil {
		return err
	}
	return os.RemoveAll(w.path(""))
}

// Pulse is for the worker's own process. It shows until ctx ends that this is not paused.
func (w *Worker) Pulse(ctx context.Context) {
	for poll.Sleep(ctx, time.Second) {
		_ = os.Chtimes(w.path("process.json"), time.Time{}, time.Now()) // It is gone once the worker is unregistered.
	}
}

// endIfPaused kills a worker that a signal has stopped for too long. One that is only slow is left alone.
func (w *Worker) endIfPaused() {
	var process proc.Identity
	info, err := os.Stat(w.path("process.json"))
	if err != nil || time.Since(info.ModTime()) < longestPause {
		return
	}
	if found, _ := disk.ReadJSON(w.path("process.json"), &process); found && process.Frozen() {
		process.Signal(syscall.SIGKILL)
		for giveUpAt := time.Now().Add(time.Second); w.Alive() && time.Now().Before(giveUpAt); {
			time.Sleep(10 * time.Millisecond)
		}
	}
}

// Ensure starts the worker, unless it is running or its run has ended. It replaces one that is paused.
func (w *Worker) Ensure() error {
	w.endIfPaused()
	if w.cmd != nil {
		select {
		case <-w.ended:
		default:
			return nil
		}
		w.failures++
		if w.cmd.ProcessState.ExitCode() <= 0 {
			w.failures = 0
		}
		w.cmd = nil
		if w.failures >= maxFailedStarts {
			return verdict.Newf(result.ExitError, "the run's worker keeps failing: %s (see %s)", disk.LastLine(w.Log()), w.Log())
		}
	}
	if w.Alive() {
		return nil
	}
	cmd, err := w.command()
	if cmd == nil {
		return err
	}
	w.ended, err = w.daemon().Start(cmd)
	if w.ended != nil {
		w.cmd = cmd
		_ = disk.WriteJSON(w.path("process.json"), proc.Identify(cmd.Process.Pid)) // Without it, only a pause goes unnoticed.
	}
	return unlessGone(err) // It may have been unregistered.
}

// command is nil if the worker is not registered.
func (w *Worker) command() (*exec.Cmd, error) {
	var registered registration
	found, err := disk.ReadJSON(w.path("worker.json"), &registered)
	if found && !disk.Exists(registered.Binary) { // The cache was cleared.
		registered.Binary, err = reexec.Pin(w.e.home.Cache)
	}
	if !found || err != nil {
		return nil, err
	}
	cmd := exec.Command(registered.Binary, "worker", "--"+WorkerFlag+"="+w.runID)
	cmd.Env = registered.Env
	if disk.Exists(registered.Dir) {
		cmd.Dir = registered.Dir
	}
	return cmd, nil
}
