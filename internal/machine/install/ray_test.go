package install

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var serveModules = []string{"fastapi", "uvicorn", "starlette", "watchfiles", "aiohttp", "grpc"}

// fakePackage is an empty Python package as it is installed, or laid out in a wheel.
func fakePackage(name, version, moreMetadata string) fstest.MapFS {
	info := name + "-" + version + ".dist-info/"
	return fstest.MapFS{
		name + "/__init__.py": {},
		info + "METADATA":     {Data: []byte("Metadata-Version: 2.1\nName: " + name + "\nVersion: " + version + "\n" + moreMetadata)},
		info + "WHEEL":        {Data: []byte("Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")},
		info + "RECORD":       {},
	}
}

// newVenv returns the Python of a real virtual environment with fake packages.
// An empty version leaves Ray out.
func newVenv(t *testing.T, python, rayVersion string, modules ...string) string {
	dir := t.TempDir()
	output, err := exec.Command(python, "-m", "venv", "--without-pip", dir).CombinedOutput()
	require.NoError(t, err, "%s", output)
	site, err := filepath.Glob(filepath.Join(dir, "lib", "python*", "site-packages"))
	require.NoError(t, err)
	require.Len(t, site, 1)
	if rayVersion != "" {
		require.NoError(t, os.CopyFS(site[0], fakePackage("ray", rayVersion, "")))
	}
	for _, module := range modules {
		require.NoError(t, os.CopyFS(site[0], fakePackage(module, "1.0", "")))
	}
	return filepath.Join(dir, "bin", "python3")
}

func TestRayPrecedence(t *testing.T) {
	python := realPython(t)
	m := newMachine(t)
	m.Offline = true
	given := newVenv(t, python, "2.50.0", serveModules...)
	setting := newVenv(t, python, "2.51.0", serveModules...)
	onPath := newVenv(t, python, "2.52.1", serveModules...)
	t.Setenv("PATH", filepath.Dir(onPath))
	t.Setenv(pythonSetting, setting)

	for _, c := range []struct {
		version, python string
		want            Program
	}{
		{"", given, Program{given, "setting", "2.50.0"}},
		{"2.50", given, Program{given, "setting", "2.50.0"}},
		{"", "", Program{setting, "setting", "2.51.0"}},
		{"2.51.0", "", Program{setting, "setting", "2.51.0"}},
		{"2.52", "", Program{onPath, "PATH", "2.52.1"}},
	} {
		program, err := m.Ray(t.Context(), c.version, c.python)
		require.NoError(t, err)
		assert.Equal(t, c.want, program)
	}
	for _, version := range []string{"2.5", "2.52.0"} {
		_, err := m.Ray(t.Context(), version, "")
		assert.ErrorIs(t, err, ErrMissing)
	}
	_, err := m.Ray(t.Context(), "2.51.0", given)
	assert.ErrorContains(t, err, "has Ray 2.50.0, not 2.51.0")
}

func TestNamedPythonWithoutServeIsAnError(t *testing.T) {
	python := realPython(t)
	m := newMachine(t)
	for path, cause := range map[string]string{
		newVenv(t, python, ""):                            "it has no Ray",
		newVenv(t, python, "2.54.0", serveModules[2:]...): "lacks Serve's fastapi, uvicorn)",
		m.script("other", "echo hello"):                   "it is not Python",
	} {
		_, err := m.Ray(t.Context(), "", path)
		assert.ErrorContains(t, err, cause)
		t.Setenv(pythonSetting, path)
		_, err = m.Ray(t.Context(), "", "")
		assert.ErrorContains(t, err, "LONGHAUL_PYTHON is "+path)
		assert.ErrorContains(t, err, cause)
	}
}

func TestRayIsFoundBehindLinksAndShims(t *testing.T) {
	python := newVenv(t, realPython(t), "2.53.0", serveModules...)
	for name, setUp := range map[string]func(m *machine){
		"link to ray": func(m *machine) { m.link("ray", m.script(filepath.Join(filepath.Dir(python), "ray"), "exit 1")) },
		"shim":        func(m *machine) { m.script("python", `echo a warning >&2; exec "`+python+`" "$@"`) },
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			setUp(m)
			program, err := m.Ray(t.Context(), "", "")
			require.NoError(t, err)
			assert.Equal(t, "PATH", program.Source)
			assert.True(t, sameFile(filepath.Dir(python), filepath.Dir(program.Path)), program.Path)
		})
	}
}

func TestProbeIgnoresTheCurrentFolder(t *testing.T) {
	python := newVenv(t, realPython(t), "", serveModules...)
	m := newMachine(t)
	require.NoError(t, os.CopyFS(m.scratch, fakePackage("ray", "2.54.0", "")))
	writeFile(t, filepath.Join(m.scratch, "json.py"), "raise SystemExit(1)")
	t.Chdir(m.scratch)
	_, err := m.Ray(t.Context(), "", python)
	assert.ErrorContains(t, err, "it has no Ray")
}

func TestOnlyPlainVersionsAreAccepted(t *testing.T) {
	m := newMachine(t)
	for _, version := range []string{"2", "latest", ">=2.54", "2.54.*", "2.54.0/..", "--help", "2.54.0 numpy", "2.54.0\n"} {
		_, err := m.Ray(t.Context(), version, "")
		assert.ErrorContains(t, err, "is not a Ray version", version)
	}
	for _, version := range []string{"2.54", "2.54.0", "2.55.0rc1", "3.0.0.dev0"} {
		_, err := m.Ray(t.Context(), version, "")
		assert.ErrorIs(t, err, ErrMissing, version)
	}
}
