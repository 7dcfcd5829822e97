package install

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
)

const lockPollInterval = 100 * time.Millisecond

// fileLock keeps other processes out of an install's folder. Installers inherit
// its descriptor, so one that outlives a killed longhaul still holds the lock.
type fileLock struct{ file *os.File }

// acquireLock calls onWait once if it has to wait. The file is never removed,
// since two processes could then lock two different files.
func acquireLock(ctx context.Context, path string, onWait func()) (fileLock, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return fileLock{}, err
	}
	var lock fileLock
	onWait = sync.OnceFunc(onWait)
	err := poll.Until(ctx, lockPollInterval, func() (taken bool, err error) {
		if lock.file, err = disk.TryLock(path); lock.file == nil && err == nil {
			onWait()
		}
		return lock.file != nil, err
	})
	return lock, err
}

// release unlocks explicitly, so that a daemon started by an installer cannot keep the lock.
func (l fileLock) release() {
	_ = syscall.Flock(int(l.file.Fd()), syscall.LOCK_UN)
	_ = l.file.Close()
}
