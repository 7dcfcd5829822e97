package embedded

import (
	"errors"
	"io/fs"
	"os"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
)

const (
	databaseFile = "temporal.db"
	// unfinishedFile is there from before the database is made until its server has first answered.
	unfinishedFile = "temporal.db.unfinished"
)

// readyDatabase comes before a start. The server makes its tables only in a new file, so
// one that it was killed over would fail every later start. Such a file is removed.
func (e *Installation) readyDatabase() (err error) {
	if !disk.Exists(e.path(unfinishedFile)) && !surelyAbsent(e.path(databaseFile)) {
		return nil
	}
	for _, suffix := range []string{"-wal", "-shm", "-journal", ""} {
		err = errors.Join(err, unlessGone(os.Remove(e.path(databaseFile+suffix))))
	}
	return errors.Join(err, disk.Replace(e.path(unfinishedFile), nil, disk.Private))
}

func surelyAbsent(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// keepDatabase comes before a client is given the server.
func (e *Installation) keepDatabase() error { return unlessGone(os.Remove(e.path(unfinishedFile))) }

func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
