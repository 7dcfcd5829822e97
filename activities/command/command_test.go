package command

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/home"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/step"
)

func runScript(t *testing.T, cache, script string) (step.Output, error) {
	h := machine.Host{Home: home.Home{Dir: t.TempDir(), Cache: cache}}
	root, err := h.Home.Workspaces()
	require.NoError(t, err)
	w := machine.NewWorkspace(root, "run", 1)
	require.NoError(t, w.Create())
	defer func() { assert.NoError(t, w.Remove(context.Background())) }()
	env := step.Env{RunID: "run", Attempt: 1, Workspace: string(w), Dir: t.TempDir(), Results: filepath.Join(h.Home.Dir, "results")}
	require.NoError(t, os.WriteFile(filepath.Join(env.Dir, "product.sh"), []byte("./missing\n"), 0o644))
	return activities{h}.run(t.Context(), protocol.Call[step.Command]{Env: env, StepID: "s", Config: step.Command{Run: step.Shell(script)}})
}

func TestWhoIsToBlameForAScript(t *testing.T) {
	cache := t.TempDir()
	for _, c := range []struct {
		script string
		code   int
		reason string
	}{
		{"false || true", 0, ""},
		{"test 1 = 2\necho done", 40, "the command exited with 1"},
		{"false | tee log", 40, "the command exited with 1"},
		{`echo '{"success": false}' > $TEST_OUTPUT_JSON`, 40, `has "success": false`},
		{"./upgarde.sh", 11, "the test is at fault: the shell could not run the command: line 1: ./upgarde.sh"},
		{"trap 'echo bye' EXIT; no-such-tool | tee log", 11, "no-such-tool"},
		{"./product.sh", 11, "./product.sh"},
		{"echo 'open", 11, "line 1"},
		{"if true; then fi", 11, "fi"},
		{"sh product.sh", 40, "the command exited with 127"},
		{"optional || exit 2", 40, "the command exited with 2"},
		{"seq 100000 > $TEST_OUTPUT_JSON", 11, "larger than 128 KiB"},
	} {
		t.Run(c.script, func(t *testing.T) {
			t.Parallel()
			_, err := runScript(t, cache, c.script)
			code, reason := verdict.Of(err)
			assert.Equal(t, c.code, code, reason)
			assert.Contains(t, reason, c.reason)
		})
	}
}

func TestWithoutBashTheFirstFailureStillEndsAScript(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	cache := t.TempDir()
	for script, want := range map[string]int{"false; echo done": 40, "./upgarde.sh": 11, "echo 'open": 11} {
		_, err := runScript(t, cache, script)
		code, reason := verdict.Of(err)
		assert.Equal(t, want, code, reason)
	}
}

func TestACommandSaysWhetherItLeftAProcess(t *testing.T) {
	cache := t.TempDir()
	for script, left := range map[string]bool{"sleep 600 &": true, "sleep 0 & wait": false} {
		out, err := runScript(t, cache, script)
		require.NoError(t, err)
		assert.Equal(t, left, out.Background, script)
	}
}
