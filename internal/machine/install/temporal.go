package install

import (
	"context"
	"errors"
	"regexp"
)

var temporalVersionLine = regexp.MustCompile(`(?m)^temporal version (\S+)`)

// Temporal returns Temporal's command-line program, which holds the development server.
func (in Installer) Temporal(ctx context.Context) (Program, error) {
	method, fetch := "from its release archive", downloadTemporal
	if conda, found := findConda(); found {
		method, fetch = "with "+conda.name, func(ctx context.Context, j *job) error {
			return j.createCondaPrefix(ctx, conda, "temporalio-cli="+TemporalVersion)
		}
	}
	return in.binary(ctx, recipe{
		title:   "Temporal " + TemporalVersion,
		folder:  "temporal-" + TemporalVersion,
		program: "temporal",
		setting: temporalSetting,
		method:  method,
		build: func(ctx context.Context, j *job) (string, error) {
			if err := fetch(ctx, j); err != nil {
				return "", err
			}
			_, err := identifyTemporal(ctx, j.bin("temporal"))
			return TemporalVersion, err
		},
	}, identifyTemporal)
}

func identifyTemporal(ctx context.Context, path string) (string, error) {
	answer, err := ask(ctx, nil, path, "--version")
	if err != nil {
		return "", err
	}
	match := temporalVersionLine.FindStringSubmatch(answer)
	switch {
	case match == nil:
		return "", errors.New("its --version is not that of Temporal's CLI")
	case match[1] == "0.0.0-DEV": // conda-forge's build, whatever its version.
		return "", nil
	}
	return match[1], nil
}
