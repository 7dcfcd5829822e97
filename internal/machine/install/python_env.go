package install

import (
	"cmp"
	"context"
	"os"
)

// pythonPackages is the content of an environment, as pip and as conda name it.
type pythonPackages struct {
	python string // the version, unless pip installs: that takes the one on PATH
	pip    string
	conda  []string
}

// inPythonEnvironment completes the recipe of a program that gets a Python
// environment of its own. verify checks the result and returns its version.
func (r recipe) inPythonEnvironment(packages pythonPackages, verify func(context.Context, *job) (string, error)) recipe {
	m := findPythonManager()
	r.method = "with " + m.name
	r.remedy = "put micromamba, conda, uv or python3 on PATH so that longhaul can install it"
	if m.name != "" {
		r.build = func(ctx context.Context, j *job) (string, error) {
			if err := j.createPythonEnvironment(ctx, m, packages); err != nil {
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
		return j.run(ctx, nil, m.path, "pip", "install", "--python", j.bin("python"), packages.pip)
	case "pip":
		if err := j.run(ctx, nil, m.path, "-m", "venv", j.dir); err != nil {
			return err
		}
		return j.run(ctx, nil, j.bin("python"), "-m", "pip", "install", "--no-input", "--no-user", "--disable-pip-version-check", packages.pip)
	}
	return j.createCondaPrefix(ctx, m, append([]string{"python=" + packages.python}, packages.conda...)...)
}
