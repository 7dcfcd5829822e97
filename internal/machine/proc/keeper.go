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
	keeperHelper = "__keep"
	defaultGrace = 3 * time.Second
	keeperTick   = 100 * time.Millisecond

	// An end waits for a signal to the keeper: briefly, or longer if it looks like a signal's work.
	shortDoubt = 500 * time.Millisecond
	longDoubt  = 2 * time.Second

	// fullDiskCounts is how long after a full disk a failure is put down to it, and how
	// long a record waits for space.
	fullDiskCounts = time.Minute
)

var shutdownSignals = []os.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP}

func init() { reexec.Helper(keeperHelper, keep) }

type keeper struct {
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

func keep(dir string) error {
	reexec.HoldLock()
	k := &keeper{process: Process(dir), signals: make(chan os.Signal, 1), leaseSeen: time.Now()}
	signal.Notify(k.signals, shutdownSignals...)
	if _, err := disk.ReadJSON(k.process.file(specFile), &k.spec); err != nil {
		return err
	}
	if k.process.group().Closed() {
		return ErrClosed
	}
	if err := adoptOrphans(); err != nil {
		return err
	}
	// The claim comes before the start, so that no crash can lead to a second one.
	identity, _ := json.Marshal(Identify(os.Getpid())) // A number and a text always encode.
	if err := disk.Create(k.process.file(startedFile), identity, disk.Private); err != nil {
		return err
	}
	if why, _ := k.mustEnd(); why != nil {
		why.Code = -1
		return k.record(exitFile, *why)
	}

	cmd := exec.Command(k.spec.Args[0], k.spec.Args[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = k.spec.Dir, os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.ExtraFiles = make([]*os.File, markerFD-2)
	cmd.ExtraFiles[markerFD-3], _ = os.Open(k.process.file(startedFile)) // Without it, the other marks remain.
	if err := cmd.Start(); err != nil {
		return k.record(exitFile, Exit{Code: -1, StartError: err.Error()})
	}
	return k.supervise(cmd.Process.Pid)
}

func (k *keeper) supervise(child int) error {
	ended, childless := reap(child)
	status, why := k.awaitEnd(child, ended)
	var exit Exit
	if why != nil {
		exit = *why
	}
	exit.Code = status.ExitStatus()
	if status.Signaled() {
		exit.Signal = unix.SignalName(status.Signal())
	}
	if why == nil {
		exit.DiskFull = k.diskWasFull()
		exit.Interrupted = k.signalledWithin(k.doubt(status))
	}
	if !k.spec.Linger || why != nil || exit.Interrupted {
		return errors.Join(k.sweep(childless), k.record(exitFile, exit))
	}
	k.noteChildren()
	exit.Background = k.hasChildren(childless)
	err := k.record(exitFile, exit)
	if exit.Background {
		err = errors.Join(err, k.linger(childless))
	}
	return err
}

// doubt is how long an end may still turn out to be part of a shutdown, which signals
// processes one by one and in any order.
func (k *keeper) doubt(status syscall.WaitStatus) time.Duration {
	byShutdown := slices.ContainsFunc(shutdownSignals, func(s os.Signal) bool {
		return status.Signal() == s || status.ExitStatus() == 128+int(s.(syscall.Signal))
	})
	switch {
	case k.spec.Foreign && byShutdown:
		return longDoubt
	case k.spec.Foreign || status.ExitStatus() > 0:
		return shortDoubt
	default:
		return 0
	}
}

func (k *keeper) signalledWithin(wait time.Duration) bool {
	select {
	case <-k.signals:
		return true
	case <-time.After(wait):
		return len(k.signals) > 0
	}
}

func (k *keeper) sweep(childless <-chan struct{}) error {
	err := killAll(context.Background(), k.process.marked)
	select { // Otherwise the dead would be left for init to collect.
	case <-childless:
	case <-time.After(time.Second):
	}
	return err
}

// look is the work of each tick. Listing the children may take a search of the machine, so it is rarer.
func (k *keeper) look() {
	if k.diskFull() {
		k.fullAt = time.Now()
	}
	if time.Since(k.notedAt) > time.Second {
		k.noteChildren()
	}
}

// awaitEnd waits for the child, and ends it when it must. It also returns the
// cause, if the end was the keeper's doing.
func (k *keeper) awaitEnd(child int, ended <-chan syscall.WaitStatus) (syscall.WaitStatus, *Exit) {
	var why *Exit
	var killAt time.Time
	began := time.Now()
	for tick, last := time.Tick(keeperTick), began; ; {
		select {
		case status := <-ended:
			return status, why
		case <-tick:
			// The timeout goes by the tick before, so a keeper that was paused first sees an end that it missed.
			now, ran := time.Now(), last.Sub(began)
			last = now
			k.look()
			if why == nil {
				var grace time.Duration
				if why, grace = k.mustEnd(); why == nil && k.spec.Timeout > 0 && ran > k.spec.Timeout {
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
func (k *keeper) mustEnd() (*Exit, time.Duration) {
	grace := cmp.Or(k.spec.Grace, defaultGrace)
	if len(k.signals) > 0 {
		return &Exit{Interrupted: true}, grace
	}
	if asked, _ := disk.ReadJSON(k.process.file(stopFile), &grace); asked || k.process.group().Closed() {
		return &Exit{Stopped: true}, grace
	}
	if info, err := os.Stat(filepath.Join(string(k.process.group()), leaseFile)); err == nil && !info.ModTime().Equal(k.leaseStamp) {
		k.leaseStamp, k.leaseSeen = info.ModTime(), time.Now()
	}
	pastDeadline := !k.spec.Deadline.IsZero() && time.Now().After(k.spec.Deadline) && !k.process.group().extended()
	if pastDeadline || k.spec.Lease > 0 && time.Since(k.leaseSeen) > k.spec.Lease {
		return &Exit{Expired: true}, grace
	}
	return nil, grace
}

// record waits for space on a full disk, since with no record the process counts as lost.
func (k *keeper) record(file string, exit Exit) error {
	for exit.At = time.Now(); ; time.Sleep(keeperTick) {
		if err := disk.WriteJSON(k.process.file(file), exit); !outOfSpace(err) || time.Since(exit.At) > fullDiskCounts {
			return err
		}
	}
}

// reap collects every child, adopted ones too. It reports the end of the one
// that the keeper started, and then the end of the last.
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
