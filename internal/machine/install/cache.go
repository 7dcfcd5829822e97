package install

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/google/renameio/v2"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
)

const markerName = ".longhaul-complete"

// recipe says how to put one version of a program into the cache.
type recipe struct {
	title   string // "Ray 2.54.0"
	folder  string // under the cache
	program string // under the folder's bin
	setting string // the variable that names a copy of the user's own
	method  string // "with micromamba"
	// build fills the job's folder, which does not exist yet, and checks the
	// result. It is nil if this machine has nothing to install with.
	build func(ctx context.Context, j *job) (version string, err error)
	// remedy is what the user can do if build is nil.
	remedy string
}

// marker is written last. Conda prefixes and virtual environments cannot be
// moved, so they are built in place, and only the marker says that one is whole.
type marker struct {
	Version string `json:"version"`
	Dir     string `json:"dir"`
}

// completed returns the program in dir, if its install ran to the end in that place.
func completed(dir, program string) (Program, bool) {
	var m marker
	data, err := os.ReadFile(filepath.Join(dir, markerName))
	if err != nil || json.Unmarshal(data, &m) != nil || !sameFile(m.Dir, dir) {
		return Program{}, false
	}
	path, err := locate(filepath.Join(dir, "bin", program))
	if err != nil {
		return Program{}, false
	}
	return Program{Path: path, Source: fromCache, Version: m.Version}, true
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func (in Installer) cacheDir() (string, error) {
	if in.Cache == "" {
		return "", errors.New("there is no folder to install programs in; set LONGHAUL_CACHE")
	}
	return filepath.Abs(in.Cache)
}

func (in Installer) cachedOrInstalled(ctx context.Context, r recipe) (Program, error) {
	// A cancelled search of PATH proves nothing about what is missing.
	if err := ctx.Err(); err != nil {
		return Program{}, err
	}
	cache, err := in.cacheDir()
	if err != nil {
		return Program{}, err
	}
	dir := filepath.Join(cache, r.folder)
	if program, found := completed(dir, r.program); found {
		return program, nil
	}
	switch {
	case r.build == nil:
		return Program{}, fmt.Errorf("%s is %w; %s, or set %s", r.title, ErrMissing, r.remedy, r.setting)
	case in.Offline:
		return Program{}, fmt.Errorf("%s is %w; the first run that needs it installs it %s, or set %s", r.title, ErrMissing, r.method, r.setting)
	}

	limited, cancel := context.WithTimeout(ctx, timeout.Install)
	defer cancel()
	program, err := in.installOnce(limited, r, dir)
	switch {
	case err == nil:
		return program, nil
	case ctx.Err() != nil:
		return Program{}, fmt.Errorf("installing %s was stopped (%w); run the command again to start over", r.title, ctx.Err())
	case limited.Err() != nil:
		return Program{}, fmt.Errorf("%s was not installed within %.0f minutes; "+
			"check the network and try again, or install it yourself and set %s", r.title, timeout.Install.Minutes(), r.setting)
	}
	return Program{}, err
}

func (in Installer) installOnce(ctx context.Context, r recipe, dir string) (Program, error) {
	progress := &progress{report: in.Progress}
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return Program{}, unwritableCache(r, err)
	}
	// The file is never removed, since two processes could then lock two different files.
	lock, err := disk.LockOr(ctx, dir+".lock", sync.OnceFunc(func() {
		progress.announce("waiting for another process that is installing " + r.title)
	}))
	if err != nil {
		return Program{}, unwritableCache(r, err)
	}
	defer func() { _ = lock.Close() }()
	if program, found := completed(dir, r.program); found {
		return program, nil
	}

	if err := os.RemoveAll(dir); err != nil {
		return Program{}, unwritableCache(r, err)
	}
	log, err := os.Create(dir + ".log")
	if err != nil {
		return Program{}, unwritableCache(r, err)
	}
	defer func() { _ = log.Close() }()

	progress.announce("installing " + r.title + " " + r.method)
	program, err := buildAndMark(ctx, r, &job{dir: dir, lock: lock.File, log: log, progress: progress})
	if err != nil {
		_ = os.RemoveAll(dir) // What stays has no marker, so the next attempt removes it.
		_, _ = fmt.Fprintln(log, err)
		return Program{}, fmt.Errorf("could not install %s %s (%w); see %s and try again, or install it yourself and set %s", r.title, r.method, err, log.Name(), r.setting)
	}
	return program, nil
}

func buildAndMark(ctx context.Context, r recipe, j *job) (Program, error) {
	version, err := r.build(ctx, j)
	if err != nil {
		return Program{}, err
	}
	data, err := json.Marshal(marker{Version: version, Dir: j.dir})
	if err != nil {
		return Program{}, err
	}
	if err := renameio.WriteFile(filepath.Join(j.dir, markerName), data, 0o644); err != nil {
		return Program{}, err
	}
	return Program{Path: j.bin(r.program), Source: fromCache, Version: version}, nil
}

func unwritableCache(r recipe, err error) error {
	return fmt.Errorf("could not install %s (%w); set LONGHAUL_CACHE to a folder that you can write to", r.title, err)
}
