package machine

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
)

// Notes are the files in a folder whose names have a prefix. Each stands for work, and is
// locked by the worker that is at it. So any worker finds what another has left undone.
type Notes struct{ Dir, Prefix string }

// Note is one that this worker holds.
type Note struct{ lock *os.File }

// Write makes a note, to be ended by Done or Leave.
func (n Notes) Write(content []byte) (Note, error) {
	for {
		lock, err := disk.TryLock(filepath.Join(n.Dir, n.Prefix+rand.Text()))
		switch {
		case err != nil:
			return Note{}, err
		case lock == nil: // Settle has met the file before it was locked.
		case !disk.Exists(lock.Name()):
			_ = lock.Close()
		default:
			if _, err := lock.Write(content); err != nil {
				return Note{}, errors.Join(err, os.Remove(lock.Name()), lock.Close())
			}
			return Note{lock}, nil
		}
	}
}

// Done removes the note. It does nothing for the zero Note, and neither does Leave.
func (n Note) Done() {
	if n.lock != nil {
		_ = os.Remove(n.lock.Name()) // Settle would find that nothing is left to do.
	}
	n.Leave()
}

// Leave passes the note on to Settle, as the worker's death would. It may follow Done.
func (n Note) Leave() { _ = n.lock.Close() }

// Settle shows each note that no worker holds to `finish`, and removes it on a yes.
func (n Notes) Settle(finish func(content []byte) bool) {
	entries, _ := os.ReadDir(n.Dir) // The next call tries again.
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), n.Prefix) {
			continue
		}
		if lock, _ := disk.TryLock(filepath.Join(n.Dir, entry.Name())); lock != nil {
			if content, err := io.ReadAll(lock); err == nil && (len(content) == 0 || finish(content)) {
				Note{lock}.Done()
			}
			Note{lock}.Leave()
		}
	}
}
