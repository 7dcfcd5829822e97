// Package bundle carries the files that a test names from the starter to the
// worker, as a zip.
package bundle

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

const (
	// MaxPacked keeps a request, in base64, under Temporal's payload limit of 2 MiB.
	MaxPacked   = 1 << 20
	maxUnpacked = 64 << 20
	maxEntries  = 10_000
)

var errTooLarge = errors.New("the files to ship are more than 1 MiB compressed, 64 MiB plain or 10000 entries: set working_dir to a folder that holds only the code")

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

// Pack zips files and folders, given relative to dir. Within a folder it leaves
// out what is hidden (.env, .git), logs, caches, Python environments and the
// folder results, none of which is the test. A path whose Name is in generated is
// taken from there.
func Pack(dir string, paths []string, results string, generated fs.FS) ([]byte, error) {
	p := packer{seen: map[string]bool{}, generated: generated}
	p.results, _ = os.Stat(results)
	p.zip = zip.NewWriter(&p.out)
	for _, written := range paths {
		if err := p.add(Locate(dir, written), Name(written), nil); err != nil {
			return nil, fmt.Errorf("cannot ship %s: %w", written, err)
		}
	}
	if err := p.zip.Close(); err != nil {
		return nil, err
	}
	return p.out.bytes, nil
}

// packed fails as soon as it is too large, so that a large file is not compressed to its end.
type packed struct{ bytes []byte }

func (p *packed) Write(more []byte) (int, error) {
	if len(p.bytes)+len(more) > MaxPacked {
		return 0, errTooLarge
	}
	p.bytes = append(p.bytes, more...)
	return len(more), nil
}

type packer struct {
	out       packed
	zip       *zip.Writer
	seen      map[string]bool
	plain     int64
	results   fs.FileInfo
	generated fs.FS
}

// add follows links, except one that leads back to a folder in parents.
func (p *packer) add(source, name string, parents []fs.FileInfo) error {
	if content, err := fs.ReadFile(p.generated, name); err == nil && !p.seen[name] {
		p.seen[name] = true
		return p.addFile(name, 0o644, bytes.NewReader(content))
	} else if err == nil {
		return nil
	}
	info, err := os.Stat(source)
	if err != nil {
		if len(parents) > 0 && errors.Is(err, fs.ErrNotExist) {
			return nil // A dangling link has nothing to ship.
		}
		return err
	}
	isParent := slices.ContainsFunc(parents, func(parent fs.FileInfo) bool { return os.SameFile(parent, info) })
	isResults := len(parents) > 0 && p.results != nil && os.SameFile(p.results, info)
	if p.seen[name] || isParent || isResults || !info.IsDir() && !info.Mode().IsRegular() {
		return nil
	}
	p.seen[name] = true
	p.plain += info.Size()
	if p.plain > maxUnpacked || len(p.seen) > maxEntries {
		return fmt.Errorf("with %s, %w", name, errTooLarge)
	}
	if info.IsDir() {
		return p.addFolder(source, name, append(parents, info))
	}
	f, err := os.Open(source)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	if err = p.addFile(name, info.Mode(), f); errors.Is(err, errTooLarge) {
		return fmt.Errorf("with %s, %w", name, errTooLarge)
	}
	return err
}

func (p *packer) addFile(name string, mode fs.FileMode, content io.Reader) error {
	header := &zip.FileHeader{Name: name, Method: zip.Deflate}
	header.SetMode(mode)
	w, err := p.zip.CreateHeader(header)
	if err == nil {
		_, err = io.Copy(w, content)
	}
	return err
}

func (p *packer) addFolder(source, name string, parents []fs.FileInfo) error {
	if name != "." {
		if _, err := p.zip.Create(name + "/"); err != nil {
			return err
		}
	}
	entries, err := os.ReadDir(source)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		child := filepath.Join(source, entry.Name())
		if leftOut(child) {
			continue
		}
		if err := p.add(child, path.Join(name, entry.Name()), parents); err != nil {
			return err
		}
	}
	return nil
}

func leftOut(source string) bool {
	name := filepath.Base(source)
	holds := func(marker string) bool {
		_, err := os.Stat(filepath.Join(source, marker))
		return err == nil
	}
	return strings.HasPrefix(name, ".") || strings.HasSuffix(name, ".log") || name == "__pycache__" || name == "node_modules" ||
		holds("pyvenv.cfg") || holds("conda-meta")
}

// Open checks a bundle against the limits, and that every entry stays inside it.
// No bytes are an empty bundle.
func Open(packed []byte) (*zip.Reader, error) {
	if len(packed) == 0 {
		return &zip.Reader{}, nil
	}
	r, err := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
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
func Unpack(packed []byte, dest string) error {
	r, err := Open(packed)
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
		content, err := fs.ReadFile(files, name)
		if err != nil {
			return err
		}
		header := &zip.FileHeader{Name: path.Join(top, name), Method: zip.Deflate}
		if info, err := entry.Info(); err == nil && info.Mode()&0o100 != 0 {
			header.SetMode(0o755)
		}
		f, err := w.CreateHeader(header)
		if err == nil {
			_, err = f.Write(content)
		}
		return err
	})
	return errors.Join(err, w.Close())
}
