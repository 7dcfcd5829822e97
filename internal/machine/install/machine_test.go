package install

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	patience = 30 * time.Second
	tick     = 10 * time.Millisecond

	temporalScript = `echo "temporal version 1.7.0 (Server 1.31.0)"`
	// makeTemporal is the part of a fake conda that fills the prefix.
	makeTemporal = `mkdir -p "$4/bin"; printf '#!/bin/sh\n%s\n' '` + temporalScript + `' > "$4/bin/temporal"; chmod +x "$4/bin/temporal"`
)

// machine is a test's environment: an empty PATH and cache, and no settings.
type machine struct {
	Installer
	t   *testing.T
	bin string // all of PATH
	// scratch is $SCRATCH, where fake programs leave notes for the test.
	scratch string
}

func newMachine(t *testing.T) *machine {
	m := &machine{Installer: Installer{Cache: filepath.Join(t.TempDir(), "my cache")}, t: t, bin: t.TempDir(), scratch: t.TempDir()}
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		for _, prefix := range []string{"LONGHAUL_", "MAMBA_", "CONDA_", "PIP_", "UV_", "PYTHON", "VIRTUAL_ENV", "HTTP_PROXY", "ALL_PROXY"} {
			if strings.HasPrefix(strings.ToUpper(name), prefix) {
				t.Setenv(name, "") // Restores it afterwards.
				require.NoError(t, os.Unsetenv(name))
			}
		}
	}
	t.Setenv("PATH", m.bin)
	t.Setenv("HOME", t.TempDir())
	t.Setenv("SCRATCH", m.scratch)
	t.Setenv(mirrorSetting, "none:") // No mistake in a test can reach the real releases.
	return m
}

// script writes a fake program. A bare name goes on PATH.
func (m *machine) script(path, body string) string {
	if !filepath.IsAbs(path) {
		path = filepath.Join(m.bin, path)
	}
	writeFile(m.t, path, "#!/bin/sh\nPATH=/usr/bin:/bin\n"+body+"\n")
	return path
}

func (m *machine) link(name, target string) {
	require.NoError(m.t, os.Symlink(target, filepath.Join(m.bin, name)))
}

// note waits until a fake program has written a line to $SCRATCH/name, and returns the file.
func (m *machine) note(name string) string {
	var data []byte
	require.Eventually(m.t, func() bool {
		data, _ = os.ReadFile(filepath.Join(m.scratch, name))
		return strings.HasSuffix(string(data), "\n")
	}, patience, tick)
	return strings.TrimSpace(string(data))
}

func (m *machine) temporalDir() string { return filepath.Join(m.Cache, "temporal-"+TemporalVersion) }

func writeFile(t *testing.T, path, content string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o755))
}

// realProgram must be called before newMachine empties PATH.
func realProgram(t *testing.T, name string) string {
	path, err := exec.LookPath(name)
	if err != nil {
		unavailable(t, name)
	}
	return path
}

func unavailable(t *testing.T, what string) {
	if os.Getenv("CI") != "" {
		t.Fatalf("%s must be installed in CI", what)
	}
	t.Skipf("%s is not installed", what)
}

// realPython looks through a version manager's shim, which needs the real PATH.
func realPython(t *testing.T) string {
	path, err := exec.Command(realProgram(t, "python3"), "-c", "import sys; print(sys.executable)").Output()
	require.NoError(t, err)
	return strings.TrimSpace(string(path))
}
