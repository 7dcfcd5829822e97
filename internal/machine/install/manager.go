package install

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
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
	return findIndexManager()
}

// findIndexManager gives one that installs from Python's own index.
func findIndexManager() manager {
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

// pythonPackages is the content of an environment, as pip and as conda name it.
type pythonPackages struct {
	python string // the version, unless pip installs: that takes the one on PATH
	pip    string
	conda  []string
	// more are named alike by both.
	more []string
}

// inPythonEnvironment completes the recipe of a program that gets a Python
// environment of its own. verify checks the result and returns its version.
func (r recipe) inPythonEnvironment(packages pythonPackages, verify func(context.Context, *job) (string, error)) recipe {
	m := findPythonManager()
	r.method = "with " + m.name
	r.remedy = "put micromamba, conda, uv or python3 on PATH so that longhaul can install it"
	if m.name != "" {
		r.build = func(ctx context.Context, j *job) (string, error) {
			err := j.createPythonEnvironment(ctx, m, packages)
			// conda-forge lacks many releases.
			if other := findIndexManager(); err != nil && ctx.Err() == nil && other.name != "" && other != m {
				j.progress.announce(m.name + " could not install " + r.title + ", so " + other.name + " is tried")
				if second := cmp.Or(os.RemoveAll(j.dir), j.createPythonEnvironment(ctx, other, packages)); second != nil {
					return "", fmt.Errorf("%w; and with %s: %w", err, other.name, second)
				}
			} else if err != nil {
				return "", err
			}
			return verify(ctx, j)
		}
	}
	return r
}

func (j *job) createPythonEnvironment(ctx context.Context, m manager, packages pythonPackages) error {
	switch m.name {
	case "uv":
		if err := j.run(ctx, nil, m.path, "venv", "--no-project", "--python", cmp.Or(os.Getenv("UV_PYTHON"), packages.python), j.dir); err != nil {
			return err
		}
		// Ray needs pip in its own environment to make a runtime environment.
		return j.run(ctx, nil, m.path, append([]string{"pip", "install", "--python", j.bin("python"), packages.pip, "pip"}, packages.more...)...)
	case "pip":
		if err := j.run(ctx, nil, m.path, "-m", "venv", j.dir); err != nil {
			return err
		}
		return j.pipInstall(ctx, append([]string{packages.pip}, packages.more...)...)
	}
	return j.createCondaPrefix(ctx, m, slices.Concat([]string{"python=" + packages.python}, packages.conda, packages.more)...)
}

func (j *job) pipInstall(ctx context.Context, packages ...string) error {
	return j.run(ctx, nil, j.bin("python"), append([]string{"-m", "pip", "install", "--no-input", "--no-user", "--disable-pip-version-check"}, packages...)...)
}
