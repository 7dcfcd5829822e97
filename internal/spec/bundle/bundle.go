// Package bundle carries the files that a test names from the starter to the
// worker, as a zip.
package bundle

import (
	"archive/zip"
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/protocol"
)

const (
	// MaxInline keeps a request, in base64, under Temporal's payload limit of 2 MiB. A larger zip is a blob.
	MaxInline   = 1 << 20
	maxUnpacked = 1 << 30
	maxEntries  = 100_000
)

var errTooLarge = errors.New("the files to ship are more than 1 GiB or 100,000 entries: leave some out with exclude")

// Name gives the place in a bundle of a path written in a test file. A path
// that leaves the test's folder gets a place inside all the same.
func Name(written string) string {
	parts := strings.Split(path.Clean(written), "/")
	for i, part := range parts {
		switch part {
		case "":
			parts[i] = "_root"
		case "..":
			parts[i] = "_up"
		}
	}
	return path.Join(parts...)
}

// Locate gives the place on disk of a path written in a test file in dir.
func Locate(dir, written string) string {
	if filepath.IsAbs(written) {
		return written
	}
	return filepath.Join(dir, written)
}

// Open checks a bundle against the limits, and that every entry stays inside it.
// No bytes are an empty bundle.
func Open(s protocol.Shipment) (*zip.Reader, error) {
	blob := cmp.Or(s.Blob, &protocol.Blob{Content: bytes.NewReader(s.Files), Size: int64(len(s.Files))})
	if blob.Size == 0 {
		return &zip.Reader{}, nil
	} else if blob.Content == nil {
		return nil, errors.New("the shipped files are in a store that has not been opened")
	}
	r, err := zip.NewReader(blob.Content, blob.Size)
	if err != nil {
		return nil, fmt.Errorf("the shipped files are not a zip: %w", err)
	}
	var plain uint64
	for _, f := range r.File {
		if !filepath.IsLocal(f.Name) || !f.Mode().IsRegular() && !f.Mode().IsDir() {
			return nil, fmt.Errorf("the shipped file %q is not a plain file inside the run's folder", f.Name)
		}
		plain += min(f.UncompressedSize64, maxUnpacked+1)
		if plain > maxUnpacked || len(r.File) > maxEntries {
			return nil, errTooLarge
		}
	}
	return r, nil
}

// Unpack writes a bundle to the folder dest, which appears whole or not at all.
// If dest exists, it is left as it is.
func Unpack(s protocol.Shipment, dest string) error {
	r, err := Open(s)
	if err != nil {
		return err
	}
	partial, err := os.MkdirTemp(filepath.Dir(dest), ".unpack-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(partial) }()
	if err := os.CopyFS(partial, r); err != nil {
		return err
	}
	if err := os.Rename(partial, dest); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// ZipFolder packs files under a top folder, which may be "".
func ZipFolder(files fs.FS, top string, out io.Writer) error {
	w := zip.NewWriter(out)
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := files.Open(name)
		if err != nil {
			return err
		}
		defer func() { _ = content.Close() }()
		header := &zip.FileHeader{Name: path.Join(top, name), Method: zip.Deflate}
		if info, err := entry.Info(); err == nil && info.Mode()&0o100 != 0 {
			header.SetMode(0o755)
		}
		f, err := w.CreateHeader(header)
		if err == nil {
			_, err = io.Copy(f, content)
		}
		return err
	})
	return errors.Join(err, w.Close())
}

// WriteZip is ZipFolder into a new file in dir, which is named after its content.
func WriteZip(files fs.FS, top, dir string) (name string, err error) {
	out, err := os.CreateTemp(dir, ".zip-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.Remove(out.Name()) }()
	sum := sha256.New()
	if err := errors.Join(ZipFolder(files, top, io.MultiWriter(out, sum)), out.Sync(), out.Close()); err != nil {
		return "", err
	}
	name = fmt.Sprintf("code_%.8x.zip", sum.Sum(nil))
	return name, os.Rename(out.Name(), filepath.Join(dir, name))
}
