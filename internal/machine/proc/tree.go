package proc

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
)

// Identity names one process for good, where its id alone may pass to a stranger.
type Identity struct {
	PID int `json:"pid"`
	// Birth says when it started, and in which boot.
	Birth string `json:"birth"`
}

// Identify gives the identity of a process that the caller knows to be its own.
func Identify(pid int) Identity { return Identity{pid, birth(pid)} }

// Alive says whether that very process still runs.
func (id Identity) Alive() bool { return id.Birth != "" && birth(id.PID) == id.Birth }

// Frozen says whether a signal has stopped it.
func (id Identity) Frozen() bool { return id.Alive() && Frozen(id.PID) }

// Signal does nothing if the process has ended.
func (id Identity) Signal(signal syscall.Signal) {
	// On Linux the handle stays with the process that has the id now, so the check holds for the signal.
	if handle, err := os.FindProcess(id.PID); err == nil {
		if id.Alive() {
			_ = handle.Signal(signal) // It may have ended just now.
		}
		_ = handle.Release()
	}
}

// marker is the variable that a shim and all below it inherit. It identifies
// them when the shim is gone, where a stored process id could since belong to
// a stranger.
func (p Process) marker() string { return "LONGHAUL_PROCESS=" + string(p) }

// markerFD is where they also inherit p's startedFile. A daemon such as nginx overwrites its
// environment, but leaves that open. Scripts use lower numbers.
const markerFD = 100

// marked lists the live processes that carry either marker or were the shim's children,
// and their descendants, which may have lost both. It leaves out the caller.
func (p Process) marked() []int {
	needle := append([]byte(p.marker()), 0)
	pids, _ := process.Pids()
	started, _ := filepath.EvalSymlinks(p.file(startedFile)) // Before the start there is none.
	var found []int
	for _, pid := range pids {
		if bytes.Contains(environment(int(pid)), needle) || started != "" && openFile(int(pid), markerFD) == started {
			found = append(found, int(pid))
		}
	}
	for _, child := range p.children() {
		if child.Alive() {
			found = append(found, child.PID)
		}
	}
	found = append(found, descendants(found)...)
	slices.Sort(found)
	return slices.DeleteFunc(slices.Compact(found), func(pid int) bool { return pid == os.Getpid() })
}

// descendants lists the live processes below roots.
func descendants(roots []int) []int {
	if len(roots) == 0 {
		return nil
	}
	pids, _ := process.Pids()
	children := map[int][]int{}
	for _, pid := range pids {
		if parent, err := (&process.Process{Pid: pid}).Ppid(); err == nil && parent != pid {
			children[int(parent)] = append(children[int(parent)], int(pid))
		}
	}
	family := slices.Clone(roots)
	for i := 0; i < len(family); i++ {
		family = append(family, children[family[i]]...)
		delete(children, family[i])
	}
	return slices.DeleteFunc(family[len(roots):], func(pid int) bool { return hasStatus(pid, process.Zombie) })
}

// Frozen says whether a signal has stopped the process.
func Frozen(pid int) bool { return hasStatus(pid, process.Stop) }

func hasStatus(pid int, want string) bool {
	status, _ := (&process.Process{Pid: int32(pid)}).Status()
	return slices.Contains(status, want)
}

// killAll kills what find lists, again and again until it lists nothing, since
// a process may fork as it is killed.
func killAll(ctx context.Context, find func() []int) error {
	var left []int
	err := poll.Policy{Every: pollEvery, Within: timeout.Kill}.Until(ctx, func(context.Context) (bool, error) {
		left = find()
		for _, pid := range left {
			_ = syscall.Kill(pid, syscall.SIGKILL) // One that is not gone is listed again.
		}
		return len(left) == 0, nil
	})
	if err != nil {
		return fmt.Errorf("the processes %v did not end: %w", left, err)
	}
	return nil
}
