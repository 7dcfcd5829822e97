package bundle

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/step"
)

func TestAFolderTravelsWithoutItsSecretsAndCaches(t *testing.T) {
	root := t.TempDir()
	require.NoError(t, os.CopyFS(root, fstest.MapFS{
		"tests/run.sh": {Mode: 0o755}, "tests/.env": {}, "tests/venv/pyvenv.cfg": {}, "tests/__pycache__/a.pyc": {}, "tests/pkg/a.py": {}, "shared/b.py": {},
		"tests/out/run/result.json": {}, "tests/run.log": {},
	}))
	require.NoError(t, os.Symlink("..", filepath.Join(root, "tests/pkg/loop")))
	packed, err := Pack(filepath.Join(root, "tests"), protocol.Plan{Files: []string{"run.sh", ".", "../shared"}}, filepath.Join(root, "tests/out"), fstest.MapFS{})
	require.NoError(t, err)
	dest := filepath.Join(t.TempDir(), "files")
	require.NoError(t, Unpack(packed.Shipment, dest))
	require.NoError(t, Unpack(packed.Shipment, dest))

	var names []string
	require.NoError(t, fs.WalkDir(os.DirFS(dest), ".", func(name string, entry fs.DirEntry, err error) error {
		if !entry.IsDir() {
			names = append(names, name)
		}
		return err
	}))
	assert.Equal(t, []string{"_up/shared/b.py", "pkg/a.py", "run.sh"}, names)
	info, err := os.Stat(filepath.Join(dest, "run.sh"))
	require.NoError(t, err)
	assert.NotZero(t, info.Mode()&0o100)
}

func TestIgnoreFilesAndPatterns(t *testing.T) {
	root := t.TempDir()
	require.NoError(t, os.CopyFS(root, fstest.MapFS{
		".gitignore": {Data: []byte("\ufeff# data\r\n*.bin\r\n!small.bin\r\n/build/\r\n")}, "pkg/.rayignore": {Data: []byte("notes.md")},
		"large.bin": {}, "small.bin": {}, "notes.md": {}, "build/a": {}, "build/wanted": {}, "docs/a": {}, ".env": {},
		"pkg/notes.md": {}, "pkg/build/a": {}, "pkg/c.bin": {}, "pkg/.key": {}, "pkg/private": {}, ".docker/config.json": {},
	}))
	filters := map[string]step.Filter{".": {Include: []string{"/.env", "build/wanted", "pkg/build", "*.json", "pkg/private"}, Exclude: []string{"docs", "private"}}}
	packed, err := Pack(root, protocol.Plan{Files: []string{".", "pkg/c.bin"}, Filters: filters}, "", fstest.MapFS{})
	require.NoError(t, err)
	shipped, err := Open(packed.Shipment)
	require.NoError(t, err)
	var names []string
	for _, f := range shipped.File {
		names = append(names, f.Name)
	}
	assert.Equal(t, []string{".env", "build/wanted", "notes.md", "pkg/", "pkg/build/", "pkg/build/a", "small.bin", "pkg/c.bin"}, names)
	assert.Equal(t, []string{".docker", ".gitignore", "build", "docs", "large.bin", "pkg/.key", "pkg/.rayignore", "pkg/notes.md", "pkg/private"}, packed.LeftOut)
}

func TestNothingIsWrittenOutsideTheFolder(t *testing.T) {
	for name, mode := range map[string]fs.FileMode{"../x": 0o644, "/x": 0o644, "link": fs.ModeSymlink} {
		var packed bytes.Buffer
		w, header := zip.NewWriter(&packed), &zip.FileHeader{Name: name}
		header.SetMode(mode)
		_, err := w.CreateHeader(header)
		require.NoError(t, err)
		require.NoError(t, w.Close())
		assert.ErrorContains(t, Unpack(protocol.Shipment{Files: packed.Bytes()}, filepath.Join(t.TempDir(), "files")), "not a plain file inside", name)
	}
}
