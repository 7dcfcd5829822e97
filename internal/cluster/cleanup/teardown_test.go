package cleanup

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/home"
	"github.com/longhaul-tests/longhaul/internal/machine/proc"
	"github.com/longhaul-tests/longhaul/step"
)

func TestTheCleanupTellsALostServiceFromOneThatCrashed(t *testing.T) {
	const shim, service = 0, 1
	type blow struct {
		victim int
		signal syscall.Signal
	}
	for name, c := range map[string]struct {
		blows []blow
		code  int
		gone  bool
	}{
		"it runs":             {},
		"it crashed":          {[]blow{{service, syscall.SIGKILL}}, 0, true},
		"only its shim":       {[]blow{{shim, syscall.SIGKILL}}, 0, false},
		"a reboot":            {[]blow{{shim, syscall.SIGKILL}, {service, syscall.SIGKILL}}, 16, true},
		"a shutdown":          {[]blow{{shim, syscall.SIGTERM}}, 16, true},
		"a shutdown, it last": {[]blow{{service, syscall.SIGTERM}, {shim, syscall.SIGTERM}}, 16, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := machine.Host{Home: home.Home{Dir: t.TempDir()}}
			root, err := h.Home.Workspaces()
			require.NoError(t, err)
			w := machine.NewWorkspace(root, "run", 1)
			require.NoError(t, w.Create())
			defer func() { assert.NoError(t, w.Remove(context.Background())) }()
			env := step.Env{RunID: "run", Attempt: 1, Workspace: string(w), Results: filepath.Join(h.Home.Dir, "results")}
			binary, err := os.Executable()
			require.NoError(t, err)
			p := w.Processes().Process(machine.CommandPrefix + "up")
			require.NoError(t, p.Start(t.Context(), binary, proc.Spec{Args: []string{"sh", "-c", "sleep 600 & echo $PPID $!"}, Linger: true}))
			require.Eventually(t, func() bool { state, _ := p.State(); return state.Phase == proc.Exited }, time.Minute, 10*time.Millisecond)
			var pids [2]int
			_, err = fmt.Sscan(disk.LastLine(p.Output()), &pids[shim], &pids[service])
			require.NoError(t, err)

			for _, b := range c.blows {
				victim := proc.Identify(pids[b.victim])
				victim.Signal(b.signal)
				require.Eventually(t, func() bool { return !victim.Alive() }, time.Minute, time.Millisecond)
			}
			assert.Equal(t, c.gone, setUpIsGone(t.Context(), machine.Claim{Env: env, Ready: []string{"up"}}))
			for range 2 {
				end, err := RemoveWorkspace(t.Context(), h, env)
				require.NoError(t, err)
				assert.Equal(t, c.code, end.Code, end.Reason)
			}
		})
	}
}
