package install

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// childCache makes the test binary a longhaul that installs Temporal there.
const childCache = "INSTALL_TEST_CHILD_CACHE"

// awaitRelease holds a fake program until the test says so, or has ended.
const awaitRelease = `while [ -d "$SCRATCH" ] && [ ! -e "$SCRATCH/release" ]; do sleep 0.02; done; `

func TestMain(m *testing.M) {
	if cache := os.Getenv(childCache); cache != "" {
		if _, err := (Installer{Cache: cache}).Temporal(context.Background()); err != nil {
			os.Exit(1)
		}
		return
	}
	m.Run()
}

func (m *machine) release() { writeFile(m.t, filepath.Join(m.scratch, "release"), "") }

// whenWaiting is an installer that calls do if it has to wait for the lock.
func (m *machine) whenWaiting(do func()) Installer {
	return Installer{Cache: m.Cache, Progress: func(line string) {
		if strings.HasPrefix(line, "waiting for another process") {
			do()
		}
	}}
}

func TestFailedInstallSaysWhyAndLeavesNothing(t *testing.T) {
	for name, c := range map[string]struct{ script, cause string }{
		"last line":         {`echo starting; printf '\033[31mthe mirror is down.\033[0m\n---\n'; exit 1`, "(the mirror is down)"},
		"error before hint": {`echo "ERROR: no route" >&2; echo "hint: see the docs"; exit 1`, "(ERROR: no route)"},
		"cause before verdict": {
			`echo "  └─ x =9 * does not exist"; echo "critical libmamba Could not solve"; exit 1`, "(x =9 * does not exist)",
		},
		"endless line":   {`head -c 500000 /dev/zero | tr '\0' x; echo; echo the end; exit 1`, "(the end)"},
		"silent":         {"exit 7", "(exit status 7)"},
		"killed":         {"echo linking; kill -9 $$", "(signal: killed)"},
		"broken program": {`printf '#!/bin/sh\necho wrong libc; exit 1\n' > "$4/bin/temporal"`, "(wrong libc)"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.script("micromamba", makeTemporal+"\n"+c.script)
			_, err := m.Temporal(t.Context())
			assert.ErrorContains(t, err, "could not install Temporal 1.7.0 with micromamba "+c.cause)
			assert.ErrorContains(t, err, "set LONGHAUL_TEMPORAL")
			assert.NoDirExists(t, m.temporalDir())
			assert.FileExists(t, m.temporalDir()+".log")

			m.script("micromamba", makeTemporal)
			_, err = m.Temporal(t.Context())
			assert.NoError(t, err)
		})
	}
}

func TestUnusableCache(t *testing.T) {
	m := newMachine(t)
	writeFile(t, m.Cache, "a file")
	for _, cache := range []string{m.Cache, ""} {
		_, err := Installer{Cache: cache}.Temporal(t.Context())
		assert.ErrorContains(t, err, "set LONGHAUL_CACHE")
	}
}

func TestCancelEndsTheInstallersChildren(t *testing.T) {
	ps := realProgram(t, "ps")
	m := newMachine(t)
	m.script("micromamba", makeTemporal+`; sh -c 'trap "" TERM; echo $$ > "$SCRATCH/child"; exec sleep 60' & wait`)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	done := make(chan error, 1)
	go func() {
		_, err := m.Temporal(ctx)
		done <- err
	}()
	child := m.note("child")
	cancel()

	assert.ErrorIs(t, <-done, context.Canceled)
	assert.NoDirExists(t, m.temporalDir())
	assert.Eventually(t, func() bool {
		state, _ := exec.Command(ps, "-o", "stat=", "-p", child).Output() // It fails if there is no such process.
		return len(state) == 0 || strings.Contains(string(state), "Z")
	}, patience, tick)
}

func TestIncompleteFolderIsReplaced(t *testing.T) {
	for name, spoil := range map[string]func(m *machine) error{
		"no marker":  func(m *machine) error { return os.Remove(filepath.Join(m.temporalDir(), markerName)) },
		"no program": func(m *machine) error { return os.Remove(filepath.Join(m.temporalDir(), "bin", "temporal")) },
		"moved": func(m *machine) error {
			old := m.Cache
			m.Cache += " moved"
			return os.Rename(old, m.Cache)
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.script("micromamba", makeTemporal)
			_, err := m.Temporal(t.Context())
			require.NoError(t, err)
			require.NoError(t, spoil(m))
			leftover := filepath.Join(m.temporalDir(), "leftover")
			writeFile(t, leftover, "")

			_, err = Installer{Cache: m.Cache, Offline: true}.Temporal(t.Context())
			assert.ErrorIs(t, err, ErrMissing)
			program, err := m.Temporal(t.Context())
			require.NoError(t, err)
			assert.FileExists(t, program.Path)
			assert.NoFileExists(t, leftover)
		})
	}
}

func TestConcurrentCallsInstallOnce(t *testing.T) {
	const callers = 4
	m := newMachine(t)
	m.script("micromamba", `echo install >> "$SCRATCH/calls"; `+awaitRelease+makeTemporal)
	waiting := make(chan struct{}, callers)
	var calls sync.WaitGroup
	for range callers {
		calls.Go(func() {
			program, err := m.whenWaiting(func() { waiting <- struct{}{} }).Temporal(t.Context())
			assert.NoError(t, err)
			assert.FileExists(t, program.Path)
		})
	}
	assert.Eventually(t, func() bool { return len(waiting) == callers-1 }, patience, tick)
	m.release()
	calls.Wait()
	assert.Equal(t, "install", m.note("calls"))
}

func TestOrphanedInstallerKeepsTheLock(t *testing.T) {
	self, err := os.Executable()
	require.NoError(t, err)
	m := newMachine(t)
	m.script("micromamba", makeTemporal+`; echo $PPID > "$SCRATCH/parent"; `+awaitRelease+`touch "$4/late"`)
	longhaul := exec.CommandContext(t.Context(), self)
	longhaul.Env = append(os.Environ(), childCache+"="+m.Cache)
	require.NoError(t, longhaul.Start())
	require.Equal(t, strconv.Itoa(longhaul.Process.Pid), m.note("parent"))
	require.NoError(t, longhaul.Process.Kill())
	require.Error(t, longhaul.Wait())
	m.script("conda", makeTemporal)
	require.NoError(t, os.Remove(filepath.Join(m.bin, "micromamba")))

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err = m.whenWaiting(cancel).Temporal(ctx)
	require.ErrorIs(t, err, context.Canceled)
	assert.DirExists(t, m.temporalDir(), "a caller that only waited removes nothing")

	program, err := m.whenWaiting(m.release).Temporal(t.Context())
	require.NoError(t, err)
	assert.FileExists(t, program.Path)
	assert.NoFileExists(t, filepath.Join(m.temporalDir(), "late"))
}
