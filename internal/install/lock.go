package install

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

const lockPollInterval = 100 * time.Millisecond

// fileLock keeps other processes out of an install's folder. Installers inherit
// its descriptor, so one that outlives a killed longhaul still holds the lock.
// That is why this calls flock itself: locking libraries hide the descriptor.
type fileLock struct{ file *os.File }

// acquireLock calls onWait once if it has to wait. The file is never removed,
// since two processes could then lock two different files.
func acquireLock(ctx context.Context, path string, onWait func()) (fileLock, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return fileLock{}, err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o644)
	if err != nil {
		return fileLock{}, err
	}
	lock := fileLock{file}
	onWait = sync.OnceFunc(onWait)
	for {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return lock, nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			lock.release()
			return fileLock{}, &os.PathError{Op: "lock", Path: path, Err: err}
		}
		onWait()
		select {
		case <-ctx.Done():
			lock.release()
			return fileLock{}, ctx.Err()
		case <-time.After(lockPollInterval):
		}
	}
}

// release unlocks explicitly, so that a daemon started by an installer cannot keep the lock.
func (l fileLock) release() {
	_ = syscall.Flock(int(l.file.Fd()), syscall.LOCK_UN)
	_ = l.file.Close()
}
