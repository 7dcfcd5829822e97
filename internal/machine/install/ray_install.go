package install

import (
	"context"
	"fmt"
)

// rayPython has builds of far more Ray versions than the newest Python does.
const rayPython = "3.11"

func rayRecipe(version, folder string) recipe {
	packages := pythonPackages{
		python: rayPython,
		pip:    "ray[serve]==" + version,
		conda:  []string{"ray-default=" + version, "fastapi", "uvicorn", "starlette", "watchfiles"},
	}
	if isSeries(version) {
		packages.pip += ".*"
	}
	r := recipe{title: "Ray " + version, folder: folder, program: "python", setting: pythonSetting}
	return r.inPythonEnvironment(packages, func(ctx context.Context, j *job) (string, error) { return j.verifyRay(ctx, version) })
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
