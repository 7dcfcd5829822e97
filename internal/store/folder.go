package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
)

// folder is a Store in the file system. Names that start with a dot are its own.
type folder string

// sharedMode leaves it to the umask who may read results.
const sharedMode = 0o666

func (f folder) path(key string) string { return filepath.Join(string(f), filepath.FromSlash(key)) }

func (f folder) Get(_ context.Context, key string) ([]byte, error) {
	content, err := os.ReadFile(f.path(key))
	if isMissing(err) {
		return nil, fmt.Errorf("%s: %w", f.path(key), fs.ErrNotExist)
	}
	return content, failure(err)
}

func (f folder) Create(_ context.Context, key string, content []byte) error {
	if err := f.makeParent(key); err != nil {
		return err
	}
	err := disk.Create(f.path(key), content, sharedMode)
	if errors.Is(err, fs.ErrExist) {
		return err
	}
	return failure(err)
}

func (f folder) Update(ctx context.Context, key string, change func([]byte) ([]byte, error)) error {
	if err := f.makeParent(key); err != nil {
		return err
	}
	lock, err := disk.Lock(ctx, filepath.Join(filepath.Dir(f.path(key)), ".lock"))
	if err != nil {
		return failure(err)
	}
	defer func() { _ = lock.Close() }()
	old, err := f.Get(ctx, key)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	content, err := change(old)
	if content == nil || err != nil {
		return err
	}
	return failure(disk.Replace(f.path(key), content, sharedMode))
}

func (f folder) List(_ context.Context, prefix string) ([]string, error) {
	entries, err := os.ReadDir(f.path(prefix))
	if isMissing(err) {
		return nil, nil
	}
	var names []string
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			names = append(names, entry.Name())
		}
	}
	return names, failure(err)
}

// check writes some bytes, since a full disk still takes an empty file.
func (f folder) check(ctx context.Context) error {
	key := ".check-" + rand.Text()
	defer func() { _ = os.Remove(f.path(key)) }()
	return f.Create(ctx, key, []byte("longhaul checks its access.\n"))
}

func (f folder) makeParent(key string) error {
	if err := os.MkdirAll(filepath.Dir(f.path(key)), 0o777); err != nil {
		// Flattened, so that it cannot pass for a missing or taken key.
		return &Error{errors.New(err.Error())}
	}
	return nil
}

func isMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func failure(err error) error {
	if err == nil {
		return nil
	}
	return &Error{err}
}
