package install

import (
	"context"
	"errors"
	"regexp"
)

// locustPython has builds of all of Locust's compiled dependencies.
const locustPython = "3.12"

var locustVersionLine = regexp.MustCompile(`(?mi)^locust (\d+\.\S+)`)

// Locust returns the load generator Locust. In the cache it has a Python environment apart from Ray's.
func (in Installer) Locust(ctx context.Context) (Program, error) {
	r := recipe{title: "Locust " + LocustVersion, folder: "locust-" + LocustVersion, program: "locust", setting: locustSetting}
	packages := pythonPackages{python: locustPython, pip: "locust==" + LocustVersion, conda: []string{"locust=" + LocustVersion}}
	r = r.inPythonEnvironment(packages, func(ctx context.Context, j *job) (string, error) {
		return askLocustVersion(ctx, isolatedEnv(), j.bin("locust"))
	})
	return in.binary(ctx, r, func(ctx context.Context, path string) (string, error) {
		return askLocustVersion(ctx, nil, path)
	})
}

// askLocustVersion also proves that Locust imports, which it does before it reads its flags.
func askLocustVersion(ctx context.Context, env []string, path string) (string, error) {
	answer, err := ask(ctx, env, path, "--version")
	if err != nil {
		return "", err
	}
	match := locustVersionLine.FindStringSubmatch(answer)
	if match == nil {
		return "", errors.New("its --version is not that of Locust")
	}
	return match[1], nil
}
