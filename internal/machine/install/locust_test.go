package install

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const locustScript = `echo "a warning" >&2; echo "locust 2.43.3 from /lib/locust (Python 3.11.9)"`

func (m *machine) locustDir() string { return filepath.Join(m.Cache, "locust-2.43.3") }

func TestLocustSettingBeatsPathBeatsCache(t *testing.T) {
	m := newMachine(t)
	expect := func(want Program) {
		t.Helper()
		program, err := m.Tool(t.Context(), "locust")
		require.NoError(t, err)
		assert.Equal(t, want, program)
	}
	_, err := m.Tool(t.Context(), "locust")
	assert.ErrorIs(t, err, ErrMissing)
	assert.ErrorContains(t, err, "or set LONGHAUL_LOCUST")

	m.script(filepath.Join(m.scratch, "locust"), locustScript)
	m.script("micromamba", `echo "$@" >> "$SCRATCH/calls"; mkdir -p "$4/bin"; cp "$SCRATCH/locust" "$4/bin"`)
	cached := Program{filepath.Join(m.locustDir(), "bin", "locust"), "cache", "2.43.3"}
	expect(cached)
	m.script("locust", "echo ModuleNotFoundError; exit 1")
	expect(cached)
	assert.Equal(t, "create -y -p "+m.locustDir()+" --override-channels -c conda-forge python=3.12 locust=2.43.3", m.note("calls"))

	expect(Program{m.script("locust", "echo locust 2.12.1"), "PATH", "2.12.1"})

	own := m.script(filepath.Join(m.scratch, "own"), "echo locust 2.44.0.dev3 from /src")
	t.Setenv("LONGHAUL_LOCUST", own)
	expect(Program{own, "setting", "2.44.0.dev3"})

	t.Setenv("LONGHAUL_LOCUST", m.script("other", "echo other 1.0"))
	_, err = m.Tool(t.Context(), "locust")
	assert.ErrorContains(t, err, "its --version is not that of Locust")
}

func TestUvIsAskedForThePinnedLocust(t *testing.T) {
	m := newMachine(t)
	m.script(filepath.Join(m.scratch, "locust"), locustScript)
	m.script("uv", `if [ "$1" = venv ]; then mkdir -p "$5/bin"; else echo "$@" > "$SCRATCH/calls"; cp "$SCRATCH/locust" "${4%/python}"; fi`)
	program, err := m.Tool(t.Context(), "locust")
	require.NoError(t, err)
	assert.Equal(t, Program{filepath.Join(m.locustDir(), "bin", "locust"), "cache", "2.43.3"}, program)
	assert.Equal(t, "pip install --python "+filepath.Join(m.locustDir(), "bin", "python")+" locust==2.43.3 pip", m.note("calls"))
}

func TestLocustThatDoesNotStartIsNotKept(t *testing.T) {
	m := newMachine(t)
	m.script(filepath.Join(m.scratch, "locust"), `echo "ImportError: no gevent"; exit 1`)
	m.script("conda", `mkdir -p "$4/bin"; cp "$SCRATCH/locust" "$4/bin"`)
	_, err := m.Tool(t.Context(), "locust")
	assert.ErrorContains(t, err, "could not install Locust 2.43.3 with conda (ImportError: no gevent)")
	assert.NoDirExists(t, m.locustDir())
}
