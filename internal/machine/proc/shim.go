package proc

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
)

const (
	shimHelper   = "__keep"
	defaultGrace = 3 * time.Second
	shimTick     = 100 * time.Millisecond

	// An end waits for a signal to the shim: briefly, or longer if it looks like a signal's work.
	shortDoubt = 500 * time.Millisecond
	longDoubt  = 2 * time.Second

	// fullDiskCounts is how long after a full disk a failure is put down to it, and how
	// long a record waits for space.
	fullDiskCounts = time.Minute
)

var shutdownSignals = []os.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP}

func init() { reexec.Helper(shimHelper, runShim) }

type shim struct {
	process Process
	spec    Spec
	signals chan os.Signal
	// leaseStamp is the lease file's last time, and leaseSeen when it changed by
	// this process's clock, which does not count a suspended machine's sleep.
	leaseStamp, leaseSeen time.Time
	// fullAt is when the disk was last seen full.
	fullAt time.Time
	// children are those that it had at notedAt.
	children []Identity
	notedAt  time.Time
}

func runShim(dir string) error {
	reexec.HoldLock()
	s := &shim{process: Process(dir), signals: make(chan os.Signal, 1), leaseSeen: time.Now()}
	signal.Notify(s.signals, shutdownSignals...)
	if _, err := disk.ReadJSON(s.process.file(specFile), &s.spec); err != nil {
		return err
	}
	if s.process.group().Closed() {
		return ErrClosed
	}
	if err := adoptOrphans(); err != nil {
		return err
	}
	// The claim comes before the start, so that no crash can lead to a second one.
	identity, _ := json.Marshal(Identify(os.Getpid())) // A number and a text always encode.
	if err := disk.Create(s.process.file(startedFile), identity, disk.Private); err != nil {
		return err
	}
	if why, _ := s.mustEnd(); why != nil {
		why.Code = -1
		return s.record(exitFile, *why)
	}

	cmd := exec.Command(s.spec.Args[0], s.spec.Args[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.spec.Dir, os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.ExtraFiles = make([]*os.File, markerFD-2)
	cmd.ExtraFiles[markerFD-3], _ = os.Open(s.process.file(startedFile)) // Without it, the other marks remain.
	if err := cmd.Start(); err != nil {
		return s.record(exitFile, Exit{Code: -1, StartError: err.Error()})
	}
	return s.supervise(cmd.Process.Pid)
}

func (s *shim) supervise(child int) error {
	ended, childless := reap(child)
	status, why := s.awaitEnd(child, ended)
	var exit Exit
	if why != nil {
		exit = *why
	}
	exit.Code = status.ExitStatus()
	if status.Signaled() {
		exit.Signal = unix.SignalName(status.Signal())
	}
	if why == nil {
		exit.DiskFull = s.diskWasFull()
		exit.Interrupted = s.signalledWithin(s.doubt(status))
	}
	if !s.spec.Linger || why != nil || exit.Interrupted {
		return errors.Join(s.sweep(childless), s.record(exitFile, exit))
	}
	s.noteChildren()
	exit.Background = s.hasChildren(childless)
	err := s.record(exitFile, exit)
	if exit.Background {
		err = errors.Join(err, s.linger(childless))
	}
	return err
}

// doubt is how long an end may still turn out to be part of a shutdown, which signals
// processes one by one and in any order.
func (s *shim) doubt(status syscall.WaitStatus) time.Duration {
	byShutdown := slices.ContainsFunc(shutdownSignals, func(sig os.Signal) bool {
		return status.Signal() == sig || status.ExitStatus() == 128+int(sig.(syscall.Signal))
	})
	switch {
	case s.spec.Foreign && byShutdown:
		return longDoubt
	case s.spec.Foreign || status.ExitStatus() > 0:
		return shortDoubt
	default:
		return 0
	}
}

func (s *shim) signalledWithin(wait time.Duration) bool {
	select {
	case <-s.signals:
		return true
	case <-time.After(wait):
		return len(s.signals) > 0
	}
}

func (s *shim) sweep(childless <-chan struct{}) error {
	err := killAll(context.Background(), s.process.marked)
	select { // Otherwise the dead would be left for init to collect.
	case <-childless:
	case <-time.After(time.Second):
	}
	return err
}

// look is the work of each tick. Listing the children may take a search of the machine, so it is rarer.
func (s *shim) look() {
	if s.diskFull() {
		s.fullAt = time.Now()
	}
	if time.Since(s.notedAt) > time.Second {
		s.noteChildren()
	}
}

// awaitEnd waits for the child, and ends it when it must. It also returns the
// cause, if the end was the shim's doing.
func (s *shim) awaitEnd(child int, ended <-chan syscall.WaitStatus) (syscall.WaitStatus, *Exit) {
	var why *Exit
	var killAt time.Time
	began := time.Now()
	for tick, last := time.Tick(shimTick), began; ; {
		select {
		case status := <-ended:
			return status, why
		case <-tick:
			// The timeout goes by the tick before, so a shim that was paused first sees an end that it missed.
			now, ran := time.Now(), last.Sub(began)
			last = now
			s.look()
			if why == nil {
				var grace time.Duration
				why, grace = s.mustEnd()
				if why == nil && s.spec.Timeout > 0 && ran > s.spec.Timeout {
					why = &Exit{Overran: true}
				}
				if why != nil {
					killAt = now.Add(grace)
					_ = syscall.Kill(-child, syscall.SIGTERM) // It may have ended just now.
				}
			} else if !now.Before(killAt) {
				_ = syscall.Kill(child, syscall.SIGKILL)
			}
		}
	}
}

// mustEnd gives the cause and the grace, or nil if the process may run on.
func (s *shim) mustEnd() (*Exit, time.Duration) {
	grace := cmp.Or(s.spec.Grace, defaultGrace)
	if len(s.signals) > 0 {
		return &Exit{Interrupted: true}, grace
	}
	if asked, _ := disk.ReadJSON(s.process.file(stopFile), &grace); asked || s.process.group().Closed() {
		return &Exit{Stopped: true}, grace
	}
	if info, err := os.Stat(filepath.Join(string(s.process.group()), leaseFile)); err == nil && !info.ModTime().Equal(s.leaseStamp) {
		s.leaseStamp, s.leaseSeen = info.ModTime(), time.Now()
	}
	pastDeadline := !s.spec.Deadline.IsZero() && time.Now().After(s.spec.Deadline) && !s.process.group().extended()
	if pastDeadline || s.spec.Lease > 0 && time.Since(s.leaseSeen) > s.spec.Lease {
		return &Exit{Expired: true}, grace
	}
	return nil, grace
}

// record waits for space on a full disk, since with no record the process counts as lost.
func (s *shim) record(file string, exit Exit) error {
	for exit.At = time.Now(); ; time.Sleep(shimTick) {
		if err := disk.WriteJSON(s.process.file(file), exit); !outOfSpace(err) || time.Since(exit.At) > fullDiskCounts {
			return err
		}
	}
}

// reap collects every child, adopted ones too. It reports the end of the one
// that the shim started, and then the end of the last.
func reap(child int) (<-chan syscall.WaitStatus, <-chan struct{}) {
	ended, childless := make(chan syscall.WaitStatus, 1), make(chan struct{})
	go func() {
		defer close(childless)
		for {
			var status syscall.WaitStatus
			pid, err := syscall.Wait4(-1, &status, 0, nil)
			if err != nil && !errors.Is(err, syscall.EINTR) {
				return
			}
			if pid == child {
				ended <- status
				child = 0
			}
		}
	}()
	return ended, childless
}

func (s *shim) diskWasFull() bool { return s.diskFull() || time.Since(s.fullAt) < fullDiskCounts }

// diskFull says whether a write to the process's own folder, which has its output, or to
// its working folder would fail for lack of space.
func (s *shim) diskFull() bool {
	// Most file systems refuse writes before they count no free block, so near the end one is tried.
	const nearlyFull = 64 << 20
	if free, known := freeSpace(string(s.process)); known && free < nearlyFull {
		probe := s.process.file(probeFile)
		err := os.WriteFile(probe, make([]byte, 8<<10), disk.Private)
		_ = os.Remove(probe)
		if outOfSpace(err) {
			return true
		}
	}
	free, known := freeSpace(s.spec.Dir)
	return known && free == 0 && unix.Access(s.spec.Dir, unix.W_OK) == nil
}

func freeSpace(dir string) (bytes uint64, known bool) {
	var stat unix.Statfs_t
	known = unix.Statfs(dir, &stat) == nil && stat.Blocks > 0
	return stat.Bavail * uint64(stat.Bsize), known
}

func outOfSpace(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}
