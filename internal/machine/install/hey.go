package install

import (
	"cmp"
	"context"
	"debug/buildinfo"
	"errors"
	"runtime"
	"strings"
)

const heyModule = "github.com/rakyll/hey"

// Hey returns the load generator hey. Installing it takes Go.
func (in Installer) Hey(ctx context.Context) (Program, error) {
	r := recipe{
		title:   "hey " + HeyVersion,
		folder:  "hey-" + HeyVersion,
		program: "hey",
		setting: heySetting,
		method:  "with go install",
		remedy:  `run "apt install hey" or "brew install hey", put Go on PATH so that longhaul can build it`,
	}
	if goPath, err := locate("go"); err == nil {
		r.build = func(ctx context.Context, j *job) (string, error) {
			// The user's shell may be set up for a cross build or a vendor folder.
			env := []string{"GOBIN=" + j.bin(""), "GOOS=" + runtime.GOOS, "GOARCH=" + runtime.GOARCH, "GOFLAGS=", "CGO_ENABLED=0"}
			if err := j.run(ctx, env, goPath, "install", heyModule+"@v"+HeyVersion); err != nil {
				return "", err
			}
			_, err := identifyHey(ctx, j.bin("hey"))
			return HeyVersion, err
		}
	}
	return in.binary(ctx, r, identifyHey)
}

// identifyHey reads the usage text, since other programs are named hey too and
// this one has no flag for its version.
func identifyHey(ctx context.Context, path string) (string, error) {
	if usage, err := ask(ctx, nil, path, "-h"); !strings.Contains(usage, "Usage: hey [options") {
		return "", cmp.Or(err, errors.New("its -h is not that of the load generator"))
	}
	if info, err := buildinfo.ReadFile(path); err == nil && info.Main.Path == heyModule {
		if version, released := strings.CutPrefix(info.Main.Version, "v"); released {
			return version, nil
		}
	}
	return "", nil
}
