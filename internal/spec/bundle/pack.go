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

	"github.com/longhaul-tests/longhaul/internal/protocol"
)

// Packed is the files of one test.
type Packed struct {
	protocol.Shipment
	// LeftOut names what lies in a shipped folder, and was not packed.
	LeftOut []string
}

// Pack zips a plan's files and folders, whose paths start at dir. The folder `results` is never
// part of a test. A path whose Name is in generated is taken from there.
func Pack(dir string, plan protocol.Plan, results string, generated fs.FS) (Packed, error) {
	out, err := os.CreateTemp("", "longhaul-files-")
	if err != nil {
		return Packed{}, err
	}
	_ = os.Remove(out.Name()) // It lasts for as long as it is open.
	p := packer{zip: zip.NewWriter(out), seen: map[string]bool{}, generated: generated}
	p.results, _ = os.Stat(results)
	for _, written := range plan.Files {
		p.written = written
		if err := p.add(Locate(dir, written), Name(written), newFilter(plan.Filters[written])); err != nil {
			return Packed{}, errors.Join(fmt.Errorf("cannot ship %s: %w", written, err), out.Close())
		}
	}
	if err := p.zip.Close(); err != nil {
		return Packed{}, errors.Join(err, out.Close())
	}
	packed := Packed{LeftOut: slices.DeleteFunc(p.leftOut, func(written string) bool { return p.seen[Name(written)] })}
	size, err := out.Seek(0, io.SeekCurrent)
	if err == nil && size > MaxInline {
		packed.Blob, err = NewBlob(out, size)
		return packed, err
	}
	packed.Files = make([]byte, size)
	_, readErr := out.ReadAt(packed.Files, 0)
	return packed, errors.Join(err, readErr, out.Close())
}

type packer struct {
	zip       *zip.Writer
	seen      map[string]bool
	plain     int64
	results   fs.FileInfo
	generated fs.FS

	// written is the path that is being packed, and parents are the folders down to the entry in hand.
	written string
	parents []fs.FileInfo
	leftOut []string
}

// add follows links, except one that leads back to a parent.
func (p *packer) add(source, name string, f filter) error {
	if content, err := fs.ReadFile(p.generated, name); err == nil {
		return p.addFile(name, 0o644, bytes.NewReader(content))
	}
	info, err := os.Stat(source)
	if err != nil {
		if len(p.parents) > 0 && errors.Is(err, fs.ErrNotExist) {
			return nil // A dangling link has nothing to ship.
		}
		return err
	}
	isParent := slices.ContainsFunc(p.parents, func(parent fs.FileInfo) bool { return os.SameFile(parent, info) })
	isResults := len(p.parents) > 0 && p.results != nil && os.SameFile(p.results, info)
	if isParent || isResults || !info.IsDir() && !info.Mode().IsRegular() {
		return nil
	}
	wasOut, final := f.out, false
	if f.out, final = f.leavesOut(source, info.IsDir()); f.out && !wasOut {
		p.leftOut = append(p.leftOut, path.Join(p.written, path.Join(f.path...)))
	}
	switch {
	case info.IsDir() && (!f.out || !final):
		return p.addFolder(source, name, info, f)
	case f.out:
		return nil
	}
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	return p.addFile(name, info.Mode(), file)
}

func (p *packer) addFile(name string, mode fs.FileMode, content io.Reader) error {
	if p.seen[name] {
		return nil
	}
	p.seen[name] = true
	header := &zip.FileHeader{Name: name, Method: zip.Deflate}
	header.SetMode(mode)
	w, err := p.zip.CreateHeader(header)
	if err != nil {
		return err
	}
	size, err := io.Copy(w, io.LimitReader(content, maxUnpacked-p.plain+1))
	if p.plain += size; p.plain > maxUnpacked || len(p.seen) > maxEntries {
		return fmt.Errorf("with %s, %w", name, errTooLarge)
	}
	return err
}

func (p *packer) addFolder(source, name string, info fs.FileInfo, f filter) error {
	if name != "." && !f.out && !p.seen[name] {
		p.seen[name] = true
		if _, err := p.zip.Create(name + "/"); err != nil {
			return err
		}
	}
	entries, err := os.ReadDir(source)
	if err == nil {
		f, err = f.withRulesOf(source)
	}
	p.parents = append(p.parents, info)
	defer func() { p.parents = p.parents[:len(p.parents)-1] }()
	for i := 0; i < len(entries) && err == nil; i++ {
		entry := entries[i].Name()
		err = p.add(filepath.Join(source, entry), path.Join(name, entry), f.below(entry))
	}
	return err
}
