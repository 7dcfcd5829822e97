package disk

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
)

// FileLock is a lock that is held. A child can inherit it with the file, and the
// kernel releases it when the last holder ends, whichever way it does.
type FileLock struct{ *os.File }

// Close releases the lock at once, also from any child that has inherited it. To close
// the file would not: each child of any goroutine has a copy between its fork and its exec.
func (l *FileLock) Close() error {
	return errors.Join(syscall.Flock(int(l.Fd()), syscall.LOCK_UN), l.File.Close())
}

// HandOver leaves the lock to the child that has inherited it. A later Close releases nothing.
func (l *FileLock) HandOver() { _ = l.File.Close() }

// TryLock takes an exclusive lock, or returns nil if another holds it.
func TryLock(path string) (*FileLock, error) {
	return tryLock(path, os.O_CREATE, syscall.LOCK_EX)
}

// Lock waits for TryLock.
func Lock(ctx context.Context, path string) (*FileLock, error) { return LockOr(ctx, path, func() {}) }

// LockOr is Lock, and calls held each time that it finds another holding the lock.
func LockOr(ctx context.Context, path string, held func()) (lock *FileLock, err error) {
	err = poll.Until(ctx, 10*time.Millisecond, func() (bool, error) {
		lock, err = TryLock(path)
		if lock == nil && err == nil {
			held()
		}
		return lock != nil, err
	})
	return lock, err
}

// Locked says whether a live process holds the exclusive lock. While it looks, TryLock fails.
func Locked(path string) (bool, error) {
	probe, err := tryLock(path, 0, syscall.LOCK_SH)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if probe == nil {
		return err == nil, err
	}
	return false, probe.Close()
}

func tryLock(path string, flags, how int) (*FileLock, error) {
	f, err := os.OpenFile(path, os.O_RDWR|flags, Private)
	if err != nil {
		return nil, err
	}
	if err = syscall.Flock(int(f.Fd()), how|syscall.LOCK_NB); err == nil {
		return &FileLock{f}, nil
	}
	_ = f.Close()
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, nil
	}
	return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
}
