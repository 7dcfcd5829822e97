package machine

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/machine/home"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/step"
)

func attemptOn(t *testing.T, h Host, runID string) step.Env {
	root, err := h.Home.Workspaces()
	require.NoError(t, err)
	workspace := NewWorkspace(root, runID, 1)
	require.NoError(t, workspace.Create())
	return step.Env{RunID: runID, Attempt: 1, Workspace: string(workspace), Results: filepath.Join(t.TempDir(), "out")}
}

func spools(h Host) []string {
	found, _ := filepath.Glob(filepath.Join(h.Home.Dir, spoolsDir, "*"))
	return found
}

func TestWhatWasNotSavedOutlivesItsRun(t *testing.T) {
	h, ctx := Host{Home: home.Home{Dir: t.TempDir()}}, t.Context()
	env := attemptOn(t, h, "soak")
	require.NoError(t, os.WriteFile(env.Results, nil, 0o600)) // The store is down.
	run, err := h.Open(env)
	require.NoError(t, err)
	key := run.Keys.Series("load").Key(1)
	require.NoError(t, run.Store.Create(ctx, key, []byte("measured")))
	require.NoError(t, run.Remove(ctx))

	assert.IsType(t, &store.Error{}, h.Flush(ctx, env))
	require.NoError(t, h.Release(env))
	assert.Error(t, h.FlushAbandoned(ctx, func(string, int) bool { return false }))
	require.NoError(t, os.Remove(env.Results))
	require.NoError(t, h.FlushAbandoned(ctx, func(runID string, attempt int) bool { return runID == "soak" && attempt == 1 }))
	assert.Len(t, spools(h), 1, "that of an open run stays")

	require.NoError(t, h.FlushAbandoned(ctx, func(string, int) bool { return false }))
	assert.FileExists(t, filepath.Join(env.Results, key))
	assert.Error(t, run.Store.Create(ctx, run.Keys.Series("load").Key(2), nil), "a late write")
	late, err := h.Store(env)
	require.NoError(t, err)
	_, err = late.Get(ctx, key)
	assert.NoError(t, err)
	assert.Empty(t, spools(h))
}

func TestNoSpoolIsLeftByAWorkerThatWasKilledOrPaused(t *testing.T) {
	h := Host{Home: home.Home{Dir: t.TempDir()}}
	for name, interrupt := range map[string]func(dir string) error{
		"half made":    func(dir string) error { return os.Remove(filepath.Join(dir, labelFile)) },
		"half removed": func(dir string) error { return os.Rename(dir, dir+".removing") },
	} {
		env := attemptOn(t, h, "soak")
		run, err := h.Open(env)
		require.NoError(t, err)
		require.NoError(t, interrupt(h.spoolDir(env)))
		require.NoError(t, run.Remove(t.Context()))
		require.NoError(t, h.Release(env))
		assert.Empty(t, spools(h), name)

		require.NoError(t, h.makeSpool(env, h.spoolDir(env)))
		assert.Empty(t, spools(h), "made late")
	}
}
