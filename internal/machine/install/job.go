package install

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/text"
)

// job is one attempt to install into dir, made while holding its lock.
type job struct {
	dir string
	// Installers inherit the lock, so one that outlives a killed longhaul still holds it.
	// A daemon that one started loses it when the job ends.
	lock     *os.File
	log      io.Writer
	progress *progress
}

func (j *job) bin(program string) string { return filepath.Join(j.dir, "bin", program) }

// run runs one command of the install, with env added to its environment.
func (j *job) run(ctx context.Context, env []string, path string, args ...string) error {
	_, _ = fmt.Fprintln(j.log, "$", path, strings.Join(args, " "))
	return command{
		path: path,
		args: args,
		env:  append(isolatedEnv(), env...),
		// The caller's folder may hold a project whose settings the tool would pick up.
		dir:     filepath.Dir(j.dir),
		inherit: []*os.File{j.lock},
		onLine: func(line string) {
			_, _ = fmt.Fprintln(j.log, line)
			j.progress.update(line)
		},
	}.run(ctx)
}

// isolatedEnv hides the user's Python packages. Otherwise pip would count them
// as installed, and the cached copy would work only in this shell.
func isolatedEnv() []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "PYTHONPATH=") || strings.HasPrefix(entry, "PYTHONHOME=")
	})
	return append(env, "PYTHONNOUSERSITE=1")
}

const (
	updateInterval   = time.Second
	maxProgressBytes = 100
)

// progress passes lines to an Installer's Progress, which may be nil.
type progress struct {
	report func(string)
	last   time.Time
}

// announce always reports the line.
func (p *progress) announce(line string) {
	p.last = time.Now()
	if p.report != nil {
		p.report(line)
	}
}

// update drops the line if it comes soon after another.
func (p *progress) update(line string) {
	if time.Since(p.last) >= updateInterval {
		p.announce(text.Clip(text.OneLine(line), maxProgressBytes))
	}
}
