package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

// Spool is a Store for one attempt that works while the store behind it is down. The
// attempt's new objects go to a folder on this machine, from which Flush sends them.
//
// It must be the only writer of the attempt's chunks: that is how it knows, without
// asking, that one does not exist. It takes no locks, since a worker that is paused
// would hold them. Any number of processes may use it at once.
type Spool struct {
	// Store is the one behind. Updates, and keys of other attempts, go straight to it.
	Store
	// Dir must exist. Once it is gone, writes are refused.
	Dir     string
	Attempt Attempt
}

// prefixDir is the folder of the objects whose keys differ only in their last part.
type prefixDir string

// Files that start with a dot are half written, or this folder. It has an empty file
// with the name of the last chunk that was dropped: for that and all before it, the
// store has the answer. The highest name counts, so a late writer cannot move it back.
const droppedDir = ".dropped"

// place gives no folder for a key that is not the spool's.
func (s Spool) place(key string) (dir prefixDir, name string) {
	rest, ours := strings.CutPrefix(key, string(s.Attempt)+"/")
	if !ours {
		return "", ""
	}
	prefix, name := path.Split(rest)
	return prefixDir(filepath.Join(s.Dir, url.PathEscape("/"+prefix))), name
}

// numbered tells chunks from single objects such as the plan, which others write too.
func numbered(name string) bool { return strings.IndexAny(name, "0123456789") == 0 }

func (dir prefixDir) path(parts ...string) string {
	return filepath.Join(append([]string{string(dir)}, parts...)...)
}

// inOrder also holds past chunk 999,999.
func inOrder(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }

func namesIn(dir string) ([]string, error) {
	names, err := folder(dir).List(context.Background(), "")
	slices.SortFunc(names, inOrder)
	return names, errors.Unwrap(err)
}

func (dir prefixDir) dropped(name string) (bool, error) {
	marks, err := namesIn(dir.path(droppedDir))
	return numbered(name) && len(marks) > 0 && inOrder(name, marks[len(marks)-1]) <= 0, err
}

// Get asks the store only for what the spool has dropped or never had.
func (s Spool) Get(ctx context.Context, key string) ([]byte, error) {
	dir, name := s.place(key)
	if dir == "" {
		return s.Store.Get(ctx, key)
	}
	// In this order, a chunk that is dropped meanwhile is not taken for a missing one.
	content, readErr := os.ReadFile(dir.path(name))
	dropped, err := dir.dropped(name)
	switch {
	case err != nil || readErr != nil && !isMissing(readErr):
		return nil, verdict.OfMachine(cmp.Or(err, readErr))
	case readErr == nil && !dropped:
		return content, nil
	case !dropped && numbered(name) && disk.Exists(s.Dir):
		return nil, fmt.Errorf("%s: %w", key, fs.ErrNotExist)
	}
	stored, err := s.Store.Get(ctx, key)
	if errors.Is(err, fs.ErrNotExist) && readErr == nil {
		return content, nil
	}
	return stored, err
}

// Create returns once the object is on this machine's disk.
func (s Spool) Create(ctx context.Context, key string, content []byte) error {
	dir, name := s.place(key)
	if dir == "" {
		return s.Store.Create(ctx, key, content)
	}
	err := disk.Mkdir(string(dir))
	if err == nil {
		err = disk.Create(dir.path(name), content, disk.Private)
	}
	switch {
	case errors.Is(err, fs.ErrExist):
		return fmt.Errorf("%s: %w", key, fs.ErrExist)
	case errors.Is(err, fs.ErrNotExist):
		return verdict.Newf(result.ExitLost, "the run's spool %s is gone", s.Dir)
	case err != nil:
		return verdict.OfMachine(err)
	}
	if dropped, err := dir.dropped(name); !dropped {
		return verdict.OfMachine(err)
	}
	return s.Store.Create(ctx, key, content)
}

// List needs the store, and adds what still waits.
func (s Spool) List(ctx context.Context, prefix string) ([]string, error) {
	// The spool comes first: what it drops meanwhile is in the store.
	prefixDirs, err := s.prefixDirs()
	if err != nil {
		return nil, err
	}
	var waiting []string
	for dir, keyPrefix := range prefixDirs {
		names, err := namesIn(string(dir))
		if err != nil {
			return nil, verdict.OfMachine(err)
		}
		for _, name := range names {
			if rest, under := strings.CutPrefix(keyPrefix+name, strings.TrimPrefix(strings.Trim(prefix, "/")+"/", "/")); under {
				first, _, _ := strings.Cut(rest, "/")
				waiting = append(waiting, first)
			}
		}
	}
	stored, err := s.Store.List(ctx, prefix)
	if err != nil {
		return nil, err
	}
	return slices.Compact(slices.Sorted(slices.Values(append(waiting, stored...)))), nil
}

// prefixDirs gives each with the prefix of its keys.
func (s Spool) prefixDirs() (map[prefixDir]string, error) {
	names, err := namesIn(s.Dir)
	prefixDirs := map[prefixDir]string{}
	for _, name := range names {
		if dir, err := url.PathUnescape(name); err == nil && strings.HasPrefix(dir, "/") {
			prefixDirs[prefixDir(filepath.Join(s.Dir, name))] = string(s.Attempt) + dir
		}
	}
	return prefixDirs, verdict.OfMachine(err)
}

const (
	// Of each sequence, a spool keeps the last chunks that it has sent, because a step
	// reads those back: keepAtLeast, and more while they are within both other limits.
	keepAtLeast, keepAtMost, keepBytes = 2, 64, 1 << 20
	// sentMode marks the file of an object that the store has.
	sentMode = 0o400
)

// Waiting counts the objects that the store may lack.
func (s Spool) Waiting() (count int, err error) {
	prefixDirs, err := s.prefixDirs()
	for dir := range prefixDirs {
		names, err := namesIn(string(dir))
		if err != nil {
			return 0, verdict.OfMachine(err)
		}
		for _, name := range names {
			if info, err := os.Stat(dir.path(name)); !isMissing(err) && (err != nil || info.Mode().Perm() != sentMode) {
				count++
			}
		}
	}
	return count, err
}

// Flush sends what waits. Nil means that the store has all that was created before
// the call. Each sequence goes in its order, so a reader of the store sees no gap.
func (s Spool) Flush(ctx context.Context) error {
	prefixDirs, err := s.prefixDirs()
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(AtOnce)
	for dir, keyPrefix := range prefixDirs {
		group.Go(func() error { return s.flush(ctx, dir, keyPrefix) })
	}
	return group.Wait()
}

func (s Spool) flush(ctx context.Context, dir prefixDir, keyPrefix string) error {
	names, err := namesIn(string(dir))
	if err != nil {
		return verdict.OfMachine(err)
	}
	var kept []fs.FileInfo
	var size int64
	for _, name := range names {
		info, err := s.send(ctx, dir.path(name), keyPrefix+name)
		if err != nil {
			return err
		} else if info == nil || !numbered(name) {
			continue
		}
		for kept, size = append(kept, info), size+info.Size(); len(kept) > keepAtMost || len(kept) > keepAtLeast && size > keepBytes; {
			if err := dir.drop(kept[0].Name()); err != nil && !isMissing(err) {
				return verdict.OfMachine(err)
			}
			kept, size = kept[1:], size-kept[0].Size()
		}
	}
	return nil
}

// send gives nil for a file that another Flush has sent and dropped.
func (s Spool) send(ctx context.Context, file, key string) (fs.FileInfo, error) {
	info, err := os.Stat(file)
	if err == nil && info.Mode().Perm() != sentMode {
		var content []byte
		if content, err = os.ReadFile(file); err == nil {
			if err := cmp.Or(ctx.Err(), Put(ctx, s.Store, key, content)); err != nil {
				return nil, err
			}
			err = os.Chmod(file, sentMode)
		}
	}
	if isMissing(err) {
		return nil, nil
	}
	return info, verdict.OfMachine(err)
}

// drop writes the mark first, so that the chunk can be found at every moment.
func (dir prefixDir) drop(name string) error {
	if err := disk.Mkdir(dir.path(droppedDir)); err != nil {
		return err
	}
	if err := os.WriteFile(dir.path(droppedDir, name), nil, disk.Private); err != nil {
		return err
	}
	marks, _ := namesIn(dir.path(droppedDir))
	for _, mark := range marks[:max(len(marks)-2, 0)] {
		_ = os.Remove(dir.path(droppedDir, mark)) // One that stays does no harm.
	}
	return os.Remove(dir.path(name))
}
