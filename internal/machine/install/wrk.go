package install

import (
	"cmp"
	"context"
	"errors"
	"strings"
)

// Wrk returns the load generator wrk, which longhaul cannot install.
func (in Installer) Wrk(ctx context.Context) (Program, error) {
	r := recipe{title: "wrk", folder: "wrk", program: "wrk", setting: "LONGHAUL_WRK", remedy: `run "apt install wrk" or "brew install wrk"`}
	return in.binary(ctx, r, func(ctx context.Context, path string) (string, error) {
		// It prints its version before its usage, and exits with 1.
		text, err := ask(ctx, nil, path, "--version")
		if words := strings.Fields(text); len(words) > 1 && words[0] == "wrk" {
			return words[1], nil
		}
		return "", cmp.Or(err, errors.New("its --version is not that of the load generator"))
	})
}
