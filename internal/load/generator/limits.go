package generator

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/longhaul-tests/longhaul/step"
)

// spareFiles are for the generator's own files and for name look-ups.
const spareFiles = 64

// openFileLimit is the hard limit, to which Go has raised the soft one.
func openFileLimit() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}

// poolSize gives the most connections of an open loop, and refuses a load whose
// connections this machine cannot open: they would fail as if the service had.
func poolSize(config step.Load, openFiles int) (int, error) {
	asked := cmp.Or(config.Users, config.Connections)
	if max(asked, 1)+spareFiles > openFiles {
		return 0, fmt.Errorf("%d connections need more than the worker's limit of %d open files: raise it with ulimit -n", max(asked, 1), openFiles)
	}
	if config.Rate > 0 && asked > 0 {
		return asked, nil
	}
	return min(step.DefaultPool, openFiles-spareFiles), nil
}

// makeRoomForFiles grows the process's table of files now. Linux otherwise doubles it as
// connections are opened, and in a process with threads each time blocks for some 15 ms.
// That would be just when a service slows down, and would count as its latency.
func makeRoomForFiles(files int) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return // The table still grows when it must.
	}
	defer func() { _ = null.Close() }()
	if last, err := unix.FcntlInt(null.Fd(), unix.F_DUPFD_CLOEXEC, files-1); err == nil {
		_ = unix.Close(last) // It holds no data.
	}
}

// exhausted says whether a connection failed for want of files, ports or the kernel's memory here.
func exhausted(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	switch errno {
	case syscall.EMFILE, syscall.ENFILE, syscall.EADDRNOTAVAIL, syscall.ENOBUFS, syscall.ENOMEM, syscall.ENOSPC:
		return true
	default:
		return false
	}
}

// ranOut is the error with which an outcome of causeGenerator ends the generator.
func ranOut(o outcome) error {
	return errors.New("this machine ran out of files or ports: " + o.detail)
}
