package install

import (
	"archive/zip"
	"bytes"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// useIndex points pip and uv at an index of fake packages, and at nothing else.
// Its Ray 2.53.0 installs, but fails to import.
func useIndex(t *testing.T, python string) {
	index := fstest.MapFS{}
	publish := func(name, version string, files fstest.MapFS) {
		var wheel bytes.Buffer
		archive := zip.NewWriter(&wheel)
		require.NoError(t, archive.AddFS(files))
		require.NoError(t, archive.Close())
		index[name+"/"+name+"-"+version+"-py3-none-any.whl"] = &fstest.MapFile{Data: wheel.Bytes()}
	}
	extra := "Provides-Extra: serve\n"
	for _, module := range serveModules {
		publish(module, "1.0", fakePackage(module, "1.0", ""))
		extra += "Requires-Dist: " + module + "; extra == 'serve'\n"
	}
	publish("pip", "99.0", fakePackage("pip", "99.0", ""))
	for version, serve := range map[string]string{"2.53.0": "import pydantic", "2.54.1": "import fastapi", "2.55.0": ""} {
		files := fakePackage("ray", version, extra)
		files["ray/serve.py"] = &fstest.MapFile{Data: []byte(serve)}
		publish("ray", version, files)
	}
	server := httptest.NewServer(http.FileServerFS(index)) // A folder's listing is a valid index page.
	t.Cleanup(server.Close)
	for name, value := range map[string]string{
		"PIP_INDEX_URL": server.URL, "PIP_CONFIG_FILE": os.DevNull, "PIP_NO_CACHE_DIR": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1",
		"UV_DEFAULT_INDEX": server.URL, "UV_NO_CONFIG": "1", "UV_NO_CACHE": "1", "UV_PYTHON_DOWNLOADS": "never", "UV_PYTHON": python,
	} {
		t.Setenv(name, value)
	}
}

func TestInstallRayFromAnIndex(t *testing.T) {
	for _, method := range []string{"pip", "uv"} {
		t.Run(method, func(t *testing.T) {
			python := realPython(t)
			command, target := "python3", newVenv(t, python, "") // It hides any Ray on this machine.
			if method == "uv" {
				command, target = "uv", realProgram(t, "uv")
			} else if exec.Command(python, "-c", "import ensurepip").Run() != nil {
				unavailable(t, "Python's ensurepip")
			}
			m := newMachine(t)
			m.script(command, `exec "`+target+`" "$@"`)
			useIndex(t, python)
			require.Equal(t, method, m.Method())
			m.script("micromamba", `mkdir -p "$4/half"; echo "nothing provides ray-default"; exit 1`)
			// The install must not lean on the user's own packages.
			require.NoError(t, os.CopyFS(m.scratch, fakePackage("fastapi", "1.0", "")))
			t.Setenv("PYTHONPATH", m.scratch)

			installed, err := m.Ray(t.Context(), "2.54", "")
			require.NoError(t, err)
			assert.Equal(t, Program{filepath.Join(m.Cache, "ray-2.54", "bin", "python"), "cache", "2.54.1"}, installed)
			assert.NoError(t, exec.Command(installed.Path, "-I", "-c", "import ray.serve, pip").Run())
			found, err := Installer{Cache: m.Cache, Offline: true}.Ray(t.Context(), "2.54.1", "")
			require.NoError(t, err)
			assert.Equal(t, installed, found)

			for version, cause := range map[string]string{"2.53.0": "No module named 'pydantic'", "9.9.9": "==9.9.9"} {
				_, err = m.Ray(t.Context(), version, "")
				assert.ErrorContains(t, err, cause)
				assert.NoDirExists(t, filepath.Join(m.Cache, "ray-"+version))
			}
		})
	}
}

func TestCondaIsAskedForThePinnedRay(t *testing.T) {
	m := newMachine(t)
	m.script("conda", `echo "$@" > "$SCRATCH/calls"; exit 1`)
	_, err := m.Ray(t.Context(), "", "")
	require.ErrorContains(t, err, "could not install Ray 2.54.0 with conda")
	assert.Equal(t, "create -y -p "+filepath.Join(m.Cache, "ray-2.54.0")+
		" --override-channels -c conda-forge python=3.11 ray-default=2.54.0 fastapi uvicorn starlette watchfiles", m.note("calls"))
}
