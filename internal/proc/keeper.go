package proc

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/longhaul-tests/longhaul/internal/disk"
	"github.com/longhaul-tests/longhaul/internal/self"
)

const (
	keeperHelper = "__keep"
	defaultGrace = 3 * time.Second
	keeperTick   = 100 * time.Millisecond
)

func init() { self.Helper(keeperHelper, keep) }

type keeper struct {
	process Process
	spec    Spec
	signals chan os.Signal
	// leaseStamp is the lease file's last time, and leaseSeen when it changed by
	// this process's clock, which does not count a suspended machine's sleep.
	leaseStamp, leaseSeen time.Time
}

func keep(dir string) error {
	self.HoldLock()
	k := &keeper{process: Process(dir), signals: make(chan os.Signal, 1), leaseSeen: time.Now()}
	signal.Notify(k.signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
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
	if err := disk.Create(k.process.file(startedFile), nil, disk.Private); err != nil {
		return err
	}
	if why, _ := k.mustEnd(); why != nil {
		why.Code = -1
		return k.record(*why)
	}

	cmd := exec.Command(k.spec.Args[0], k.spec.Args[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = k.spec.Dir, os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return k.record(Exit{Code: -1, StartError: err.Error()})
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

	sweep := func() error {
		err := killAll(context.Background(), k.process.marked)
		select { // Otherwise the dead would be left for init to collect.
		case <-childless:
		case <-time.After(time.Second):
		}
		return err
	}
	if !k.spec.Linger || why != nil {
		return errors.Join(sweep(), k.record(exit))
	}
	err := k.record(exit)
	for why == nil {
		select {
		case <-childless:
			return err
		case <-time.After(keeperTick):
			why, _ = k.mustEnd()
		}
	}
	return errors.Join(err, sweep())
}

// awaitEnd waits for the child, and ends it when it must. It also returns the
// cause, if the end was the keeper's doing.
func (k *keeper) awaitEnd(child int, ended <-chan syscall.WaitStatus) (syscall.WaitStatus, *Exit) {
	var why *Exit
	var killAt time.Time
	for tick, began := time.Tick(keeperTick), time.Now(); ; {
		select {
		case status := <-ended:
			return status, why
		case now := <-tick:
			if why == nil {
				var grace time.Duration
				if why, grace = k.mustEnd(); why == nil && k.spec.Timeout > 0 && now.Sub(began) > k.spec.Timeout {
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
	if asked, _ := disk.ReadJSON(k.process.file(stopFile), &grace); asked || k.process.group().Closed() {
		return &Exit{Stopped: true}, grace
	}
	select {
	case <-k.signals:
		return &Exit{Interrupted: true}, grace
	default:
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

func (k *keeper) record(exit Exit) error {
	exit.At = time.Now()
	return disk.WriteJSON(k.process.file(exitFile), exit)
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
