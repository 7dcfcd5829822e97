package generator

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"syscall"

	"github.com/longhaul-tests/longhaul/step"
)

const (
	// defaultPool caps the connections of an open loop.
	defaultPool = 10_000
	// spareFiles are for the generator's own files and for name look-ups.
	spareFiles = 64
)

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
	return min(defaultPool, openFiles-spareFiles), nil
}

// exhausted says whether a connection failed for want of files or ports here.
func exhausted(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, syscall.EADDRNOTAVAIL)
}
