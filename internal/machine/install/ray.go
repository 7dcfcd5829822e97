package install

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

const rayFolderPrefix = "ray-"

// plainVersion admits nothing that a command line or a path would give a meaning to.
var plainVersion = regexp.MustCompile(`^\d{1,4}\.\d{1,4}(\.\d{1,4}((a|b|rc|\.dev|\.post)\d{1,4})?)?$`)

// Ray returns a Python that has Ray Serve, with Ray's version. It never starts Ray.
//
// If python is set, no other is considered. If version is set, only that
// version will do, and "2.54" means any 2.54.x. With neither, any Ray from the
// setting or PATH will do, and otherwise it is RayVersion.
func (in Installer) Ray(ctx context.Context, version, python string) (Program, error) {
	if version != "" && !plainVersion.MatchString(version) {
		return Program{}, fmt.Errorf("%q is not a Ray version; give one such as %s", version, RayVersion)
	}
	if python != "" {
		return rayInGivenPython(ctx, version, python)
	}
	if value := os.Getenv(pythonSetting); value != "" {
		program, err := inspect(ctx, value, fromSetting, identifyRay)
		if err != nil {
			return Program{}, fmt.Errorf(`%s is %s, which cannot run Ray Serve (%w); point it at a Python with "ray[serve]" or unset it`, pythonSetting, value, err)
		}
		if satisfies(program.Version, version) {
			return program, nil
		}
		(&progress{report: in.Progress}).announce(fmt.Sprintf("not using %s: it has Ray %s, not %s", pythonSetting, program.Version, version))
	}
	if program, found := rayOnPath(ctx, version); found {
		return program, nil
	}
	version = cmp.Or(version, RayVersion)
	return in.cachedOrInstalled(ctx, rayRecipe(version, in.rayFolder(version)))
}

func rayInGivenPython(ctx context.Context, version, python string) (Program, error) {
	program, err := inspect(ctx, python, fromSetting, identifyRay)
	if err != nil {
		return Program{}, fmt.Errorf(`%s cannot run Ray Serve (%w); name a Python with "ray[serve]", or none so that longhaul installs one`, python, err)
	}
	if !satisfies(program.Version, version) {
		return Program{}, fmt.Errorf("%s has Ray %s, not %s; give either the Python or the version", python, program.Version, version)
	}
	return program, nil
}

func rayOnPath(ctx context.Context, version string) (Program, bool) {
	for _, path := range pythonsOnPath() {
		facts, err := probePython(ctx, nil, path)
		if err != nil || !satisfies(facts.Ray, version) {
			continue
		}
		// A version manager's shim picks another Python in another folder or HOME.
		if filepath.IsAbs(facts.Executable) {
			path = facts.Executable
		}
		return Program{Path: path, Source: fromPath, Version: facts.Ray}, true
	}
	return Program{}, false
}

// rayFolder names the cache folder for a version, so that "2.54" and "2.54.0" share an install.
func (in Installer) rayFolder(version string) string {
	entries, _ := os.ReadDir(in.Cache) // An unreadable cache is reported by the install.
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), rayFolderPrefix) {
			continue
		}
		if program, found := completed(filepath.Join(in.Cache, entry.Name()), "python"); found && satisfies(program.Version, version) {
			return entry.Name()
		}
	}
	return rayFolderPrefix + version
}

func satisfies(have, want string) bool {
	release, _, _ := strings.Cut(have, "+") // "2.54.0+custom" is a build of 2.54.0.
	return want == "" || release == want || isSeries(want) && strings.HasPrefix(release, want+".")
}

// isSeries tells "2.54" from "2.54.0".
func isSeries(version string) bool { return strings.Count(version, ".") == 1 }

// rayPython has builds of far more Ray versions than the newest Python does.
const rayPython = "3.11"

func rayRecipe(version, folder string, more ...string) recipe {
	packages := pythonPackages{
		python: rayPython,
		more:   more,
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
