package embedded

import (
	"errors"
	"io/fs"
	"os"
	"strconv"
	"syscall"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/protocol"
)

const (
	databaseFile = "temporal.db"
	// unfinishedFile is there from before the database is made until its server has first answered.
	unfinishedFile = "temporal.db.unfinished"
)

// readyDatabase comes before a start. The server makes its tables only in a new file, so
// one that it was killed over would fail every later start. Such a file is removed.
func (e *Installation) readyDatabase() (err error) {
	_, statErr := os.Lstat(e.path(databaseFile))
	if !disk.Exists(e.path(unfinishedFile)) && !errors.Is(statErr, fs.ErrNotExist) {
		return nil
	}
	for _, suffix := range []string{"-wal", "-shm", "-journal", ""} {
		err = errors.Join(err, unlessGone(os.Remove(e.path(databaseFile+suffix))))
	}
	return errors.Join(err, disk.Replace(e.path(unfinishedFile), nil, disk.Private))
}

// keepDatabase comes before a client is given the server.
func (e *Installation) keepDatabase() error { return unlessGone(os.Remove(e.path(unfinishedFile))) }

func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Settings are the flags of a development server whose database is in dir.
func Settings(dir string) []string {
	flags := []string{
		"--dynamic-config-value", "limit.memoSize.warn=" + strconv.Itoa(protocol.MaxMemo),
		// The default of 20 makes a child workflow cost 300 ms.
		"--dynamic-config-value", "history.transferProcessorMaxPollRPS=1000",
	}
	for _, name := range protocol.Attributes {
		flags = append(flags, "--search-attribute", name+"=Keyword")
	}
	// The server does one transaction at a time. With a write-ahead log each takes
	// one sync in place of four, and still survives a loss of power.
	if mapsFiles(dir) {
		flags = append(flags, "--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=FULL")
	}
	return flags
}

// mapsFiles says whether a file in dir can be shared memory, as the index of that log is.
// In some folders that a virtual machine shares with its host it cannot.
func mapsFiles(dir string) bool {
	f, err := os.CreateTemp(dir, ".probe-")
	if err != nil {
		return false
	}
	defer func() { _ = f.Close() }()
	_ = os.Remove(f.Name()) // At worst an empty file stays.
	page, err := syscall.Mmap(int(f.Fd()), 0, os.Getpagesize(), syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	return err == nil && syscall.Munmap(page) == nil
}
