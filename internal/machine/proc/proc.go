// Package proc runs named processes that outlive the program that started them.
//
// Each has a folder and a shim: longhaul's own binary, which starts the process
// once, records how it ended and ends all of its descendants. Messages and the
// manual call that its keeper. Everything passes through files and locks, so any
// later program can take over, and a stored process id is signalled only as an Identity.
package proc

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
)

// The files of a process, and of its group.
const (
	specFile    = "spec.json"
	lockFile    = "lock"
	startedFile = "started"
	stopFile    = "stop.json"
	exitFile    = "exit.json"
	outputFile  = "output.log"
	probeFile   = "probe"

	childrenFile       = "children.json"
	backgroundExitFile = "background-exit.json"

	closedFile   = ".closed"
	leaseFile    = ".lease"
	deadlineFile = ".deadline"
)

const pollEvery = 20 * time.Millisecond

// ErrClosed refuses a start in a group that has been cleaned up.
var ErrClosed = errors.New("the run has been cleaned up, so nothing more is started")

// ErrShim says that a shim ended before it had started its process.
var ErrShim = errors.New("the keeper ended at once")

// Spec says what to run.
type Spec struct {
	Args []string `json:"args"`
	Dir  string   `json:"dir,omitempty"`
	// Env is the whole environment. It is inherited, never written to disk.
	Env []string `json:"-"`
	// Deadline, if set, is when the shim stops the process.
	Deadline time.Time `json:"deadline,omitzero"`
	// Timeout, if set, stops it that long after its start. Unlike Deadline, it does
	// not apply to what lingers.
	Timeout time.Duration `json:"timeout,omitempty"`
	// Grace is the time between SIGTERM and SIGKILL when the shim decides to stop it.
	Grace time.Duration `json:"grace,omitempty"`
	// Lease, if set, stops it when Group.Renew has not been called for so long.
	Lease time.Duration `json:"lease,omitempty"`
	// Linger lets what the process put in the background run on, until it is
	// stopped or its group is closed.
	Linger bool `json:"linger,omitempty"`
	// Foreign marks a program that may answer a signal in any way, even with exit code 0.
	// Its end counts as its own only if no signal reaches the shim soon after.
	Foreign bool `json:"foreign,omitempty"`
}

// Phase is where a process stands.
type Phase int

// A Lost process had its shim killed, or its machine restarted.
const (
	NotStarted Phase = iota
	Running
	Exited
	Lost
)

// Exit is how a process ended.
type Exit struct {
	Code int `json:"code"`
	// Signal names the signal that killed the process, if one did.
	Signal string `json:"signal,omitempty"`
	// The shim ended it: because of Stop or Close, because its timeout passed,
	// or its deadline or lease, or because the shim got a signal, as at a shutdown.
	Stopped     bool `json:"stopped,omitempty"`
	Overran     bool `json:"overran,omitempty"`
	Expired     bool `json:"expired,omitempty"`
	Interrupted bool `json:"interrupted,omitempty"`
	// StartError says why it never ran.
	StartError string `json:"start_error,omitempty"`
	// DiskFull says that its disk was full in the last minute before it ended by itself.
	DiskFull bool `json:"disk_full,omitempty"`
	// Background says that it left processes which linger.
	Background bool `json:"background,omitempty"`
	// At is when the shim was sure of its end.
	At time.Time `json:"at,omitzero"`
}

// Succeeded says that the process exited with 0, and of its own accord.
func (e Exit) Succeeded() bool {
	return e.Code == 0 && !e.Stopped && !e.Overran && !e.Expired && !e.Interrupted
}

func (e Exit) String() string {
	switch {
	case e.StartError != "":
		return "could not be started: " + e.StartError
	case e.Expired:
		return "reached its deadline with no worker watching"
	case e.Interrupted:
		return "was ended by a signal to its keeper, as at a shutdown"
	case e.Signal != "":
		return "was killed by " + e.Signal
	default:
		return fmt.Sprintf("exited with %d", e.Code)
	}
}

// State is a Phase and, for Exited, the Exit.
type State struct {
	Phase Phase
	Exit  Exit
}

// Process is the folder of one process, in the folder of its Group.
type Process string

func (p Process) file(name string) string { return filepath.Join(string(p), name) }
func (p Process) group() Group            { return Group(filepath.Dir(string(p))) }

// Output is the path of the file that takes its standard output and error.
func (p Process) Output() string { return p.file(outputFile) }

// Start starts the process, with the binary `shim` as its shim, unless it
// was started before. A second call, even at the same time, does nothing.
func (p Process) Start(ctx context.Context, shim string, spec Spec) error {
	if err := disk.Mkdir(string(p)); errors.Is(err, fs.ErrNotExist) {
		return ErrClosed
	} else if err != nil {
		return err
	}
	var shimEnded <-chan struct{}
	return poll.Until(ctx, pollEvery/4, func() (bool, error) {
		ended := false
		select {
		case <-shimEnded:
			ended = true
		default:
		}
		switch {
		case disk.Exists(p.file(startedFile)):
			return true, nil
		case p.group().Closed():
			return false, ErrClosed
		case ended:
			return false, fmt.Errorf("%w, for %s: %s", ErrShim, filepath.Base(string(p)), disk.LastLine(p.Output()))
		}
		lock, err := disk.TryLock(p.file(lockFile))
		if lock == nil {
			return false, err
		}
		defer func() { _ = lock.Close() }()
		if disk.Exists(p.file(startedFile)) {
			return true, nil
		}
		if err := disk.WriteJSON(p.file(specFile), spec); err != nil {
			return false, err
		}
		cmd := exec.Command(shim, shimHelper, string(p))
		cmd.Env = spec.Env
		cmd.Env = append(cmd.Environ(), p.marker())
		shimEnded, err = reexec.Detach(cmd, lock, p.Output())
		return false, err
	})
}

// Leased says whether the process was started with a Lease.
func (p Process) Leased() bool {
	var spec Spec
	_, _ = disk.ReadJSON(p.file(specFile), &spec) // Without it, it was not started at all.
	return spec.Lease > 0
}

// State looks at the process. It changes nothing, but wakes a shim that was paused.
func (p Process) State() (State, error) { return p.stateBy(exitFile) }

func (p Process) stateBy(record string) (State, error) {
	// In this order, a shim that starts or ends meanwhile is never taken for lost.
	started := disk.Exists(p.file(startedFile))
	kept, err := disk.Locked(p.file(lockFile))
	if err != nil {
		return State{}, err
	}
	if kept {
		p.wakeShim()
	}
	var exit Exit
	exited, err := disk.ReadJSON(p.file(record), &exit)
	switch {
	case exited:
		return State{Phase: Exited, Exit: exit}, nil
	case kept:
		return State{Phase: Running}, err
	case started:
		return State{Phase: Lost}, err
	default:
		return State{Phase: NotStarted}, err
	}
}

// wakeShim undoes a SIGSTOP, under which a shim would record no end and hold to no timeout.
func (p Process) wakeShim() {
	var shim Identity
	if found, _ := disk.ReadJSON(p.file(startedFile), &shim); found && shim.Frozen() {
		shim.Signal(syscall.SIGCONT)
	}
}

// Stop ends the process and its descendants: SIGTERM, and after grace SIGKILL.
// It returns when they are gone. A process that has not started never will.
func (p Process) Stop(ctx context.Context, grace time.Duration) error {
	err := disk.Mkdir(string(p))
	if err == nil {
		err = disk.WriteJSON(p.file(stopFile), grace)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil // The group is gone.
	}
	if p.leftNothing() {
		return nil
	}
	// On a full disk the request cannot be written; then the sweep below does the work.
	if err == nil {
		policy := poll.Policy{Every: pollEvery, Within: grace + 10*time.Second}
		_ = policy.Until(ctx, func(context.Context) (bool, error) {
			p.wakeShim()
			kept, err := disk.Locked(p.file(lockFile))
			return !kept, err
		})
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	// This finds what a shim that was killed or frozen has left.
	return killAll(ctx, p.marked)
}

// leftNothing says that the shim has seen the end of the process and of all below it.
// It spares a run with thousands of past processes a search of the machine for each.
func (p Process) leftNothing() bool {
	var spec Spec
	_, specErr := disk.ReadJSON(p.file(specFile), &spec)
	kept, lockErr := disk.Locked(p.file(lockFile))
	return specErr == nil && lockErr == nil && !spec.Linger && !kept && disk.Exists(p.file(exitFile))
}

// Group is a folder of processes that end together.
type Group string

// Process gives the process of that name.
func (g Group) Process(name string) Process { return Process(filepath.Join(string(g), name)) }

// Renew tells the processes with a lease that somebody still wants them.
func (g Group) Renew() {
	path, now := filepath.Join(string(g), leaseFile), time.Now()
	if os.Chtimes(path, now, now) != nil {
		_ = os.WriteFile(path, nil, disk.Private) // A failure shows as a lease that ran out.
	}
}

// Unrenewed is the time since the last Renew, or zero if there was none.
func (g Group) Unrenewed() time.Duration {
	info, err := os.Stat(filepath.Join(string(g), leaseFile))
	if err != nil {
		return 0
	}
	return time.Since(info.ModTime())
}

// Extend moves the deadlines of the group's processes to a later time.
func (g Group) Extend(deadline time.Time) error {
	return disk.WriteJSON(filepath.Join(string(g), deadlineFile), deadline)
}

// extended says whether Extend still holds.
func (g Group) extended() bool {
	var deadline time.Time
	_, _ = disk.ReadJSON(filepath.Join(string(g), deadlineFile), &deadline) // Without it, there is no extension.
	return time.Now().Before(deadline)
}

// Close refuses further starts, and stops every process.
func (g Group) Close(ctx context.Context) error {
	if !disk.Exists(string(g)) {
		return nil
	}
	errs := []error{os.WriteFile(filepath.Join(string(g), closedFile), nil, disk.Private)}
	entries, err := os.ReadDir(string(g))
	for _, entry := range entries {
		if entry.IsDir() {
			errs = append(errs, g.Process(entry.Name()).Stop(ctx, defaultGrace))
		}
	}
	return errors.Join(append(errs, err)...)
}

// Closed says whether Close has been called.
func (g Group) Closed() bool {
	return disk.Exists(filepath.Join(string(g), closedFile)) || !disk.Exists(string(g))
}
