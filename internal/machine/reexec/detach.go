package reexec

import (
	"cmp"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
)

// Daemon is a detached process that belongs to no run's processes, and so has no shim:
// it outlives them, or is the worker that supervises them. It runs while it holds its lock.
type Daemon struct{ Lock, Log string }

// Alive says whether it is running.
func (d Daemon) Alive() bool {
	alive, _ := disk.Locked(d.Lock)
	return alive
}

// Start is Detach, unless the daemon is running: then the channel is nil.
func (d Daemon) Start(cmd *exec.Cmd) (ended <-chan struct{}, err error) {
	lock, err := disk.TryLock(d.Lock)
	if lock == nil && err == nil && !d.Alive() {
		time.Sleep(10 * time.Millisecond) // Another's Alive holds the lock for an instant.
		lock, err = disk.TryLock(d.Lock)
	}
	if lock == nil {
		return nil, err
	}
	defer func() { _ = lock.Close() }()
	return Detach(cmd, lock, d.Log)
}

// Detach starts cmd in a session of its own, with its output appended to the
// file log, and hands it lock to hold for as long as it lives; see [HoldLock].
// The channel closes when the process ends.
func Detach(cmd *exec.Cmd, lock *os.File, log string) (<-chan struct{}, error) {
	output, err := os.OpenFile(log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, disk.Private)
	if err != nil {
		return nil, err
	}
	defer func() { _ = output.Close() }()
	cmd.Dir, cmd.Stdout, cmd.Stderr = cmp.Or(cmd.Dir, "/"), output, output
	cmd.ExtraFiles = []*os.File{lock}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait() // The process tells of its end through files.
		close(ended)
	}()
	return ended, nil
}

// HoldLock keeps the lock given to Detach from this process's own children, so
// that it is free exactly when this process is gone.
func HoldLock() { syscall.CloseOnExec(3) }
