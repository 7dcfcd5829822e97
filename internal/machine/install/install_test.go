package install

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSettingBeatsPathBeatsCache(t *testing.T) {
	m := newMachine(t)
	expect := func(want Program) {
		t.Helper()
		program, err := m.Temporal(t.Context())
		require.NoError(t, err)
		assert.Equal(t, want, program)
	}
	cached := Program{filepath.Join(m.temporalDir(), "bin", "temporal"), "cache", TemporalVersion}

	m.script("micromamba", `echo "$@" >> "$SCRATCH/calls"; `+makeTemporal)
	expect(cached)
	m.script("temporal", "echo no version is set for this shim; exit 1")
	expect(cached)
	assert.Equal(t, "create -y -p "+m.temporalDir()+" --override-channels -c conda-forge temporalio-cli=1.7.0", m.note("calls"))

	expect(Program{m.script("temporal", "echo temporal version 1.6.2"), "PATH", "1.6.2"})

	own := m.script(filepath.Join(m.scratch, "own"), "echo temporal version 0.0.0-DEV")
	t.Chdir(m.scratch)
	t.Setenv(temporalSetting, "./own")
	expect(Program{own, "setting", ""})
}

func TestBrokenSettingIsAnError(t *testing.T) {
	m := newMachine(t)
	m.script("temporal", temporalScript)
	plainFile := filepath.Join(m.scratch, "plain")
	require.NoError(t, os.WriteFile(plainFile, nil, 0o644))
	for value, cause := range map[string]string{
		filepath.Join(m.scratch, "absent"):     "there is no such file",
		"absent":                               "not found",
		m.scratch:                              "is a directory",
		plainFile:                              "it is not executable",
		m.script("other", "echo other 1.0"):    "not that of Temporal's CLI",
		m.script("crash", "echo boom; exit 3"): "boom",
	} {
		t.Setenv(temporalSetting, value)
		_, err := m.Temporal(t.Context())
		assert.ErrorContains(t, err, "LONGHAUL_TEMPORAL is "+value)
		assert.ErrorContains(t, err, cause)
		assert.NotErrorIs(t, err, ErrMissing)
	}
}

func TestOfflineOnlyLooks(t *testing.T) {
	m := newMachine(t)
	m.script("micromamba", makeTemporal)
	m.script("go", "exit 1")
	offline := Installer{Cache: m.Cache, Offline: true}

	_, err := offline.Temporal(t.Context())
	assert.ErrorIs(t, err, ErrMissing)
	_, err = offline.Ray(t.Context(), "", "")
	assert.ErrorIs(t, err, ErrMissing)
	_, err = offline.Tool(t.Context(), "hey")
	assert.ErrorIs(t, err, ErrMissing)
	_, err = offline.Tool(t.Context(), "locust")
	assert.ErrorIs(t, err, ErrMissing)
	assert.NoDirExists(t, m.Cache)

	installed, err := m.Temporal(t.Context())
	require.NoError(t, err)
	found, err := offline.Temporal(t.Context())
	require.NoError(t, err)
	assert.Equal(t, installed, found)
}

func TestMethod(t *testing.T) {
	m := newMachine(t)
	assert.Empty(t, m.Method())
	m.script("python3", "")
	assert.Equal(t, "pip", m.Method())
	m.script("uv", "")
	assert.Equal(t, "uv", m.Method())
	t.Setenv("CONDA_EXE", m.script(filepath.Join(m.scratch, "conda"), ""))
	assert.Equal(t, "conda", m.Method())
	t.Setenv("MAMBA_EXE", m.script(filepath.Join(m.scratch, "micromamba"), ""))
	assert.Equal(t, "micromamba", m.Method())
	m.script("mamba", "")
	assert.Equal(t, "mamba", m.Method())
}

func TestHeyIsBuiltWithGo(t *testing.T) {
	m := newMachine(t)
	m.script("hey", "echo a mail client of the same name")
	_, err := m.Tool(t.Context(), "hey")
	assert.ErrorIs(t, err, ErrMissing)
	assert.ErrorContains(t, err, "brew install hey")

	m.script(filepath.Join(m.scratch, "hey"), "echo 'Usage: hey [options...] <url>' >&2; exit 2")
	m.script("go", `echo "$@" > "$SCRATCH/calls"; mkdir -p "$GOBIN"; cp "$SCRATCH/hey" "$GOBIN"`)
	program, err := m.Tool(t.Context(), "hey")
	require.NoError(t, err)
	assert.Equal(t, Program{filepath.Join(m.Cache, "hey-0.1.5", "bin", "hey"), "cache", "0.1.5"}, program)
	assert.Equal(t, "install github.com/rakyll/hey@v0.1.5", m.note("calls"))
}

func TestProgressIsShortAndSparse(t *testing.T) {
	var lines []string
	p := progress{report: func(line string) { lines = append(lines, line) }}
	p.announce("installing")
	p.last = time.Now().Add(time.Hour)
	p.update("too soon")
	p.last = time.Now().Add(-updateInterval)
	p.update(strings.Repeat("é", 500))
	assert.Equal(t, []string{"installing", strings.Repeat("é", maxProgressBytes/2) + "…"}, lines)
}
