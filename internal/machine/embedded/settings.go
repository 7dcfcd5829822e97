package embedded

import (
	"os"
	"strconv"
	"syscall"

	"github.com/longhaul-tests/longhaul/internal/protocol"
)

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
