package machine

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/machine/proc"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
)

const idleHelper = "__idle"

func init() {
	reexec.Helper(idleHelper, func(string) error {
		fmt.Println(os.Getpid(), os.Getppid())
		time.Sleep(10 * time.Minute)
		return nil
	})
}

func TestAHelperIsReplacedOnceAndOnlyIfItWasKilledFromOutside(t *testing.T) {
	run := Run{Workspace: Workspace(filepath.Join(t.TempDir(), "run")), cache: t.TempDir()}
	require.NoError(t, run.Create())
	defer func() { assert.NoError(t, run.Remove(context.Background())) }()
	line := Line{run.Processes().Process("idle")}
	revive := func() {
		var both sync.WaitGroup
		for range 2 {
			both.Go(func() { assert.NoError(t, run.Revive(t.Context(), line, idleHelper, ".", nil)) })
		}
		both.Wait()
	}
	require.NoError(t, run.StartHelper(t.Context(), line.First, idleHelper, "."))

	const helper, keeper = 0, 1
	for i, blow := range []struct {
		victim int
		signal syscall.Signal
	}{{keeper, syscall.SIGKILL}, {keeper, syscall.SIGTERM}, {helper, syscall.SIGKILL}} {
		revive()
		require.Len(t, line.Members(), i+1)
		var pids []string
		require.Eventually(t, func() bool { pids = strings.Fields(disk.LastLine(line.Latest().Output())); return len(pids) == 2 }, time.Minute, 10*time.Millisecond)
		pid, err := strconv.Atoi(pids[blow.victim])
		require.NoError(t, err)
		require.NoError(t, syscall.Kill(pid, blow.signal))
		require.Eventually(t, func() bool { state, _ := line.Latest().State(); return state.Phase != proc.Running }, time.Minute, 10*time.Millisecond)
	}
	revive()
	require.NoError(t, line.Latest().Stop(t.Context(), 0))
	revive()
	assert.Len(t, line.Members(), 4)
}
