package install

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// withoutCurrentDir starts a script, so that a folder named ray beside the user is not taken for Ray.
const withoutCurrentDir = `
import sys
sys.path[:] = [entry for entry in sys.path if entry not in ("", ".")]
`

const probeMark = "longhaul-probe "

// probeScript imports none of the packages: that takes seconds.
const probeScript = withoutCurrentDir + `
import json
from importlib import metadata, util

def present(name):
    spec = util.find_spec(name)
    return spec is not None and spec.origin is not None  # An empty leftover folder has no origin.

try:
    version = metadata.version("ray") if present("ray") else None
except metadata.PackageNotFoundError:
    version = None
needed = ["fastapi", "uvicorn", "starlette", "watchfiles", "aiohttp", "grpc"]
missing = [name for name in needed if not present(name)]
print("\n` + probeMark + `" + json.dumps({"executable": sys.executable, "ray": version, "missing": missing}))
`

// pythonFacts is what probeScript prints.
type pythonFacts struct {
	Executable string   `json:"executable"`
	Ray        string   `json:"ray"`
	Missing    []string `json:"missing"`
}

// probePython returns an error unless the Python has Ray and what Serve needs.
func probePython(ctx context.Context, env []string, path string) (pythonFacts, error) {
	var facts pythonFacts
	answer, err := ask(ctx, env, path, "-B", "-c", probeScript)
	if err != nil {
		return facts, err
	}
	// Start-up hooks and warnings may print around the answer.
	_, answer, _ = strings.Cut("\n"+answer, "\n"+probeMark)
	switch {
	case json.NewDecoder(strings.NewReader(answer)).Decode(&facts) != nil:
		return facts, errors.New("it is not Python")
	case facts.Ray == "":
		return facts, errors.New("it has no Ray")
	case len(facts.Missing) > 0:
		return facts, fmt.Errorf("it has Ray %s, but lacks Serve's %s", facts.Ray, strings.Join(facts.Missing, ", "))
	}
	return facts, nil
}

func identifyRay(ctx context.Context, python string) (string, error) {
	facts, err := probePython(ctx, nil, python)
	return facts.Ray, err
}

// pythonsOnPath lists the Pythons that may have the user's Ray, the likeliest first.
func pythonsOnPath() []string {
	names := []string{"python3", "python"}
	if ray, err := locate("ray"); err == nil {
		// pipx and uv link the command from a virtual environment.
		if target, err := filepath.EvalSymlinks(ray); err == nil {
			ray = target
		}
		names = append(names, filepath.Join(filepath.Dir(ray), "python3"), filepath.Join(filepath.Dir(ray), "python"))
	}
	var paths []string
	for _, name := range names {
		path, err := locate(name)
		if err != nil {
			continue
		}
		// One binary in two folders may be two virtual environments.
		listed := func(other string) bool { return filepath.Dir(other) == filepath.Dir(path) && sameFile(other, path) }
		if !slices.ContainsFunc(paths, listed) {
			paths = append(paths, path)
		}
	}
	return paths
}
