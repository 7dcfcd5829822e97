// Package disk writes small files so that a crash never leaves half of one, and
// locks them between processes. It never makes a missing folder: that a run's
// workspace is gone is what refuses a late write.
package disk

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/longhaul-tests/longhaul/internal/base/text"
)

// Private is the mode of files that only their owner may read.
const Private = 0o600

// Create writes a file unless it exists, in which case the error is fs.ErrExist.
func Create(path string, content []byte, mode fs.FileMode) error {
	f, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(mode))
	if err != nil {
		return err
	}
	defer func() { _ = f.Cleanup() }()
	if _, err := f.Write(content); err != nil {
		return err
	}
	if err := f.Sync(); err != nil {
		return err
	}
	return os.Link(f.Name(), path)
}

// Replace writes a file atomically.
func Replace(path string, content []byte, mode fs.FileMode) error {
	return renameio.WriteFile(path, content, mode, renameio.WithTempDir(filepath.Dir(path)))
}

// Append adds to a private file in one write, so that a reader never sees two mixed.
func Append(path string, content []byte) error {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, Private)
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	return errors.Join(err, f.Close())
}

// WriteOnce gives the content of a private file, and writes proposal to it first if
// there is none. Of several callers at once, all get the same answer.
func WriteOnce(path, proposal string) (string, error) {
	if !Exists(path) {
		if err := Create(path, []byte(proposal), Private); err != nil && !errors.Is(err, fs.ErrExist) {
			return "", err
		}
	}
	content, err := os.ReadFile(path)
	return string(content), err
}

// WriteJSON replaces a private file.
func WriteJSON(path string, value any) error {
	content, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return Replace(path, content, Private)
}

// ReadJSON says whether the file exists, and decodes it if so.
func ReadJSON(path string, into any) (bool, error) {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if err := json.Unmarshal(content, into); err != nil {
		return false, fmt.Errorf("%s: %w", path, err)
	}
	return true, nil
}

// Exists says whether path can be found.
func Exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Mkdir makes one private folder, which may exist already.
func Mkdir(path string) error {
	if err := os.Mkdir(path, 0o700); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// ReadRange reads up to size bytes from offset. A missing file has none.
func ReadRange(path string, offset, size int64) ([]byte, error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return io.ReadAll(io.NewSectionReader(f, offset, size))
}

// Tail gives the last bytes of a file, or none if it cannot be read. A cut within a
// line is marked, so that what it leaves of a secret can be masked.
func Tail(path string, size int64) string {
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}
	tail, _ := ReadRange(path, max(info.Size()-size-1, 0), size+1)
	switch {
	case int64(len(tail)) <= size:
		return string(tail)
	case tail[0] == '\n':
		return string(tail[1:])
	default:
		return "…" + string(tail[1:])
	}
}

// LastLine gives the last line of a log that is not blank, cut to a readable length.
func LastLine(path string) string {
	const longest = 300
	tail := strings.TrimSpace(Tail(path, 4096))
	line := strings.TrimSpace(tail[strings.LastIndexAny(tail, "\r\n")+1:])
	return text.Clip(strings.ToValidUTF8(line, ""), longest)
}
