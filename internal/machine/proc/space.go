package proc

import (
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
)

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
