// Package install finds the programs that longhaul needs, or installs them.
//
// Each is looked for in its setting, then on PATH, then in the cache. Failing
// that it is installed into the cache, once, however many processes ask for it.
// A setting that does not work is an error; a program on PATH that does not
// work is passed over.
package install

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// The versions that are installed when no other is asked for.
const (
	TemporalVersion = "1.7.0"
	RayVersion      = "2.54.0"
)

const (
	temporalSetting = "LONGHAUL_TEMPORAL"
	pythonSetting   = "LONGHAUL_PYTHON"
	mirrorSetting   = "LONGHAUL_TEMPORAL_MIRROR"

	fromSetting = "setting"
	fromPath    = "PATH"
	fromCache   = "cache"
)

// ErrMissing is wrapped by the error for a program that was not found and was
// not installed, because the installer is Offline or has nothing to install with.
var ErrMissing = errors.New("not installed")

// Installer finds and installs programs. It is safe for concurrent use.
type Installer struct {
	// Cache is the folder that programs are installed under.
	Cache string
	// Progress, if set, gets one short line per call, on the caller's goroutine.
	// An installer's own output comes at most once a second.
	Progress func(string)
	// Offline means look only: nothing is installed or written.
	Offline bool
}

// Program is a program that is ready to run.
type Program struct {
	Path    string // absolute
	Source  string // "setting", "PATH" or "cache"
	Version string // empty if the program does not tell
}

// identifyFunc checks that path is the wanted program, and returns its version if it tells.
type identifyFunc func(ctx context.Context, path string) (version string, err error)

// binary finds or installs a program for which any version will do.
func (in Installer) binary(ctx context.Context, r recipe, identify identifyFunc) (Program, error) {
	if value := os.Getenv(r.setting); value != "" {
		program, err := inspect(ctx, value, fromSetting, identify)
		if err != nil {
			return Program{}, fmt.Errorf("%s is %s, which does not work as %s (%w); correct it or unset it", r.setting, value, r.program, err)
		}
		return program, nil
	}
	if program, err := inspect(ctx, r.program, fromPath, identify); err == nil {
		return program, nil
	}
	return in.cachedOrInstalled(ctx, r)
}

func inspect(ctx context.Context, name, source string, identify identifyFunc) (Program, error) {
	path, err := locate(name)
	if err != nil {
		return Program{}, err
	}
	version, err := identify(ctx, path)
	if err != nil {
		return Program{}, err
	}
	return Program{Path: path, Source: source, Version: version}, nil
}

// locate gives the absolute path of a command name or path. It keeps symbolic
// links, since a virtual environment's Python is one.
func locate(name string) (string, error) {
	path, err := exec.LookPath(name)
	switch {
	case errors.Is(err, os.ErrNotExist):
		return "", errors.New("there is no such file")
	case errors.Is(err, os.ErrPermission):
		return "", errors.New("it is not executable")
	case err != nil:
		return "", errors.Unwrap(err) // The wrapper only repeats the name.
	}
	return filepath.Abs(path)
}
