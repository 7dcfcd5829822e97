package install

import (
	"context"
	"os"
	"path/filepath"
)

// manager is a package manager on this machine. The zero value means none.
type manager struct {
	name string
	path string // for pip, the Python that makes the virtual environment
}

// Method names what would install Ray or Locust: "micromamba", "mamba",
// "conda", "uv" or "pip". It is empty if nothing could.
func (in Installer) Method() string { return findPythonManager().name }

func findPythonManager() manager {
	if conda, found := findConda(); found {
		return conda
	}
	for _, candidate := range []struct{ name, command string }{{"uv", "uv"}, {"pip", "python3"}} {
		if path, err := locate(candidate.command); err == nil {
			return manager{candidate.name, path}
		}
	}
	return manager{}
}

// findConda also reads the variables of shell set-ups that define these
// commands as functions, and so leave them off PATH.
func findConda() (manager, bool) {
	mambaName := "mamba"
	if filepath.Base(os.Getenv("MAMBA_EXE")) == "micromamba" {
		mambaName = "micromamba"
	}
	for _, candidate := range []struct{ name, command string }{
		{"micromamba", "micromamba"},
		{"mamba", "mamba"},
		{mambaName, os.Getenv("MAMBA_EXE")},
		{"conda", "conda"},
		{"conda", os.Getenv("CONDA_EXE")},
	} {
		if path, err := locate(candidate.command); err == nil {
			return manager{candidate.name, path}, true
		}
	}
	return manager{}, false
}

// createCondaPrefix ignores the user's channels, some of which need a paid licence.
func (j *job) createCondaPrefix(ctx context.Context, conda manager, packages ...string) error {
	args := append([]string{"create", "-y", "-p", j.dir, "--override-channels", "-c", "conda-forge"}, packages...)
	return j.run(ctx, nil, conda.path, args...)
}
