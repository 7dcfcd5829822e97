// Package reexec starts the running binary again, as a helper process.
package reexec

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"debug/elf"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	"github.com/google/renameio/v2"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

// Helper turns this process into the helper called name, if it was started as
// that, and then never returns. Packages call it from init, so that any binary
// which links the worker can serve as its helpers, whatever its main does.
func Helper(name string, run func(dir string) error) {
	if len(os.Args) != 3 || os.Args[1] != name {
		return
	}
	// Where no shim watches over a helper, whoever started it holds its standard input.
	if os.Getenv("LONGHAUL_END_WITH_STDIN") != "" && syscall.Setpgid(0, 0) == nil {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			_ = syscall.Kill(0, syscall.SIGKILL) // The group is this helper and its tool.
		}()
	}
	if err := run(os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// binary stays open, so it can be copied after `go run` or an upgrade removed it.
type binary struct {
	*io.SectionReader
	digest string
}

var running = sync.OnceValues(func() (binary, error) {
	path := "/proc/self/exe"
	if !disk.Exists(path) {
		var err error
		if path, err = os.Executable(); err != nil {
			return binary{}, err
		}
	}
	f, err := os.Open(path)
	if err != nil {
		return binary{}, err
	}
	info, err := f.Stat()
	if err != nil {
		return binary{}, err
	}
	hash := sha256.New()
	_, err = io.Copy(hash, identity(f, info.Size()))
	return binary{io.NewSectionReader(f, 0, info.Size()), hex.EncodeToString(hash.Sum(nil)[:10])}, err
})

// identity is the Go build id, which is a hash of the content, or else the content
// itself. Hashing that would add half a second to each start.
func identity(f *os.File, size int64) io.Reader {
	const wholeID = 80 // A shorter one was set by hand.
	if program, err := elf.NewFile(f); err == nil {
		if id := program.Section(".note.go.buildid"); id != nil && id.Size > wholeID {
			return id.Open()
		}
	}
	return io.NewSectionReader(f, 0, size)
}

// Digest tells this build from any other. It is empty if the binary cannot be read.
func Digest() string {
	bin, _ := running()
	return bin.digest
}

// ForLinux gives the content of the binary at path or, with none, of the running one. Its error is a verdict.
func ForLinux(path string) (*io.SectionReader, error) {
	bin, err := running()
	content := bin.SectionReader
	if path != "" {
		var own []byte
		own, err = os.ReadFile(path)
		content = io.NewSectionReader(bytes.NewReader(own), 0, int64(len(own)))
	}
	if err != nil {
		return nil, verdict.Newf(result.ExitTool, "the binary to send the load with cannot be read: %v", err)
	}
	if _, err := elf.NewFile(content); err != nil {
		name := cmp.Or(path, "longhaul's own binary")
		return nil, verdict.Newf(result.ExitTool, "%s is not a program for Linux: give the step a binary that is", name)
	}
	return io.NewSectionReader(content, 0, content.Size()), nil
}

// Pin returns the path of a copy of the running binary in cache, which outlives
// the original.
func Pin(cache string) (string, error) {
	bin, err := running()
	if err != nil {
		return "", fmt.Errorf("read longhaul's own binary: %w", err)
	}
	dir := filepath.Join(cache, "bin", bin.digest)
	path := filepath.Join(dir, "longhaul")
	if disk.Exists(path) {
		now := time.Now()
		_ = os.Chtimes(dir, now, now) // It only postpones Prune.
		return path, nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	// A child forked meanwhile would hold the file open for writing, and starting
	// it would fail with "text file busy".
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	f, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir), renameio.WithPermissions(0o755))
	if err != nil {
		return "", err
	}
	defer func() { _ = f.Cleanup() }()
	if _, err := io.Copy(f, io.NewSectionReader(bin, 0, bin.Size())); err != nil {
		return "", err
	}
	return path, f.CloseAtomicallyReplace()
}

// Prune removes the pinned copies that nothing has used for 30 days.
func Prune(cache string) {
	dirs, _ := filepath.Glob(filepath.Join(cache, "bin", "*"))
	for _, dir := range dirs {
		if info, err := os.Stat(dir); err == nil && time.Since(info.ModTime()) > 30*24*time.Hour {
			_ = os.RemoveAll(dir) // What is left is tried again next time.
		}
	}
}

// Version names this build: its module version or, from a checkout, its commit.
func Version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "unknown"
	}
	for _, dep := range info.Deps {
		if dep.Path == "github.com/longhaul-tests/longhaul" {
			return dep.Version
		}
	}
	return info.Main.Version
}

// Daemon is a detached process that belongs to no run's processes, and so has no shim:
// it outlives them, or is the worker that supervises them. It runs while it holds its lock.
type Daemon struct{ Lock, Log string }

// Alive says whether it is running.
func (d Daemon) Alive() bool {
	alive, _ := disk.Locked(d.Lock)
	return alive
}

// Start is Detach, unless the daemon is running: then the channel is nil.
func (d Daemon) Start(cmd *exec.Cmd) (ended <-chan struct{}, err error) {
	lock, err := disk.TryLock(d.Lock)
	for lock == nil && err == nil && !d.Alive() {
		time.Sleep(10 * time.Millisecond) // Another's Alive holds the lock for an instant.
		lock, err = disk.TryLock(d.Lock)
	}
	if lock == nil {
		return nil, err
	}
	defer func() { _ = lock.Close() }()
	return Detach(cmd, lock, d.Log)
}

// Detach starts cmd in a session of its own, with its output appended to the
// file log, and hands it lock to hold for as long as it lives; see [HoldLock].
// The channel closes when the process ends.
func Detach(cmd *exec.Cmd, lock *disk.FileLock, log string) (<-chan struct{}, error) {
	output, err := os.OpenFile(log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, disk.Private)
	if err != nil {
		return nil, err
	}
	defer func() { _ = output.Close() }()
	cmd.Dir, cmd.Stdout, cmd.Stderr = cmp.Or(cmd.Dir, "/"), output, output
	cmd.ExtraFiles = []*os.File{lock.File}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	lock.HandOver()
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait() // The process tells of its end through files.
		close(ended)
	}()
	return ended, nil
}

// HoldLock keeps the lock given to Detach from this process's own children, so
// that it is free exactly when this process is gone.
func HoldLock() { syscall.CloseOnExec(3) }
