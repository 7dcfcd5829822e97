package bundle

import (
	"archive/zip"
	"bytes"
	"crypto/rand"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAFolderTravelsWithoutItsSecretsAndCaches(t *testing.T) {
	root := t.TempDir()
	require.NoError(t, os.CopyFS(root, fstest.MapFS{
		"tests/run.sh": {Mode: 0o755}, "tests/.env": {}, "tests/venv/pyvenv.cfg": {}, "tests/__pycache__/a.pyc": {}, "tests/pkg/a.py": {}, "shared/b.py": {},
		"tests/out/run/result.json": {}, "tests/run.log": {},
	}))
	require.NoError(t, os.Symlink("..", filepath.Join(root, "tests/pkg/loop")))
	packed, err := Pack(filepath.Join(root, "tests"), []string{"run.sh", ".", "../shared"}, filepath.Join(root, "tests/out"), fstest.MapFS{})
	require.NoError(t, err)
	dest := filepath.Join(t.TempDir(), "files")
	require.NoError(t, Unpack(packed, dest))
	require.NoError(t, Unpack(packed, dest))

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

func TestTooMuchIsRefused(t *testing.T) {
	dir, noise := t.TempDir(), make([]byte, MaxPacked+1)
	_, _ = rand.Read(noise)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "model.bin"), noise, 0o600))
	_, err := Pack(dir, []string{"."}, "", fstest.MapFS{})
	assert.ErrorIs(t, err, errTooLarge)
}

func TestNothingIsWrittenOutsideTheFolder(t *testing.T) {
	for name, mode := range map[string]fs.FileMode{"../x": 0o644, "/x": 0o644, "link": fs.ModeSymlink} {
		var packed bytes.Buffer
		w, header := zip.NewWriter(&packed), &zip.FileHeader{Name: name}
		header.SetMode(mode)
		_, err := w.CreateHeader(header)
		require.NoError(t, err)
		require.NoError(t, w.Close())
		assert.ErrorContains(t, Unpack(packed.Bytes(), filepath.Join(t.TempDir(), "files")), "not a plain file inside", name)
	}
}
