package machine

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/machine/home"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

func TestEachNamedCommandOfAStepRunsOnceIntoItsLog(t *testing.T) {
	h := Host{Home: home.Home{Dir: t.TempDir(), Cache: t.TempDir()}}
	root, err := h.Home.Workspaces()
	require.NoError(t, err)
	w := NewWorkspace(root, "run", 1)
	require.NoError(t, w.Create())
	defer func() { assert.NoError(t, w.Remove(context.Background())) }()
	run, err := h.Open(step.Env{RunID: "run", Attempt: 1, Workspace: string(w), Dir: t.TempDir(), Results: h.Home.Results()})
	require.NoError(t, err)
	judge := func(c Command) (int, string) {
		end, err := run.RunCommand(t.Context(), "s", c)
		if err == nil {
			err = end.Err()
		}
		return verdict.Of(err)
	}

	require.NoError(t, run.StopCommand(t.Context(), "s", "stopped", 0))
	shell := func(script string) []string { return []string{"sh", "-c", "echo $WORD >> ran; echo $WORD; " + script} }
	for _, c := range []struct {
		Command
		code   int
		reason string
	}{
		{Command{Name: "a", Args: shell(""), Env: []string{"WORD=one"}}, 0, ""},
		{Command{Name: "b", Args: shell("exit 3"), Env: []string{"WORD=two"}}, 40, "the command exited with 3: two"},
		{Command{Name: "a", Args: shell("exit 1"), Env: []string{"WORD=again"}}, 0, ""},
		{Command{Name: "stopped", Args: shell(""), Env: []string{"WORD=never"}}, result.ExitCancelled, "still running"},
		{Command{Name: "slow", Args: []string{"sleep", "600"}, Timeout: step.Duration(time.Millisecond)}, 40, "ran past its timeout"},
		{Command{Name: "missing", Args: []string{"./no-such-tool"}}, result.ExitTool, "could not be started"},
		{Command{Name: "../up", Args: shell("")}, 11, "name"},
		{Command{Name: "empty"}, 11, "no program"},
	} {
		code, reason := judge(c.Command)
		assert.Equal(t, c.code, code, c.Name)
		assert.Contains(t, reason, c.reason)
	}
	assert.Equal(t, "one\ntwo\n", disk.Tail(filepath.Join(run.Env.Dir, "ran"), 100))
	chunk := func(n int) string {
		return disk.Tail(filepath.Join(run.Env.Results, run.Keys.StepLog("s").Key(n)), 100)
	}
	assert.Equal(t, "==> a <==\none\n==> b <==\ntwo\n", chunk(1)+chunk(2)+chunk(3))
}
