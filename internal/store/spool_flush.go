package store

import (
	"cmp"
	"context"
	"io/fs"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
)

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
