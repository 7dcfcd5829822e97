package install

import (
	"cmp"
	"context"
	"fmt"
	"os"
)

// rayPython has builds of far more Ray versions than the newest Python does.
const rayPython = "3.11"

func rayRecipe(version, folder string) recipe {
	m := findRayManager()
	r := recipe{
		title:   "Ray " + version,
		folder:  folder,
		program: "python",
		setting: pythonSetting,
		method:  "with " + m.name,
		remedy:  "put micromamba, conda, uv or python3 on PATH so that longhaul can install it",
	}
	if m.name != "" {
		r.build = func(ctx context.Context, j *job) (string, error) {
			if err := j.installRay(ctx, m, version); err != nil {
				return "", err
			}
			return j.verifyRay(ctx, version)
		}
	}
	return r
}

func (j *job) installRay(ctx context.Context, m manager, version string) error {
	requirement := "ray[serve]==" + version
	if isSeries(version) {
		requirement += ".*"
	}
	switch m.name {
	case "uv":
		if err := j.run(ctx, nil, m.path, "venv", "--no-project", "--python", cmp.Or(os.Getenv("UV_PYTHON"), rayPython), j.dir); err != nil {
			return err
		}
		return j.run(ctx, nil, m.path, "pip", "install", "--python", j.bin("python"), requirement)
	case "pip":
		if err := j.run(ctx, nil, m.path, "-m", "venv", j.dir); err != nil {
			return err
		}
		return j.run(ctx, nil, j.bin("python"), "-m", "pip", "install", "--no-input", "--no-user", "--disable-pip-version-check", requirement)
	}
	return j.createCondaPrefix(ctx, m, "python="+rayPython, "ray-default="+version, "fastapi", "uvicorn", "starlette", "watchfiles")
}

// verifyRay returns the version that was installed. It imports Serve, since
// packages that resolve together may still not work together.
func (j *job) verifyRay(ctx context.Context, version string) (string, error) {
	j.progress.announce("checking that Ray Serve imports")
	if err := j.run(ctx, nil, j.bin("python"), "-c", withoutCurrentDir+"import ray.serve"); err != nil {
		return "", fmt.Errorf("import ray.serve failed: %w", err)
	}
	facts, err := probePython(ctx, isolatedEnv(), j.bin("python"))
	if err != nil {
		return "", err
	}
	if !satisfies(facts.Ray, version) {
		return "", fmt.Errorf("it gave Ray %s", facts.Ray)
	}
	return facts.Ray, nil
}
