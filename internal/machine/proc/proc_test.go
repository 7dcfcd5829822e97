package proc

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
)

type fixture struct {
	t *testing.T
	Process
	dir string
}

func newFixture(t *testing.T) fixture {
	t.Parallel()
	group := Group(t.TempDir())
	t.Cleanup(func() { assert.NoError(t, group.Close(context.Background())) })
	return fixture{t, group.Process("p"), t.TempDir()}
}

func (f fixture) start(script string, spec Spec) error {
	shim, err := os.Executable()
	require.NoError(f.t, err)
	spec.Args, spec.Dir = []string{"sh", "-c", script}, f.dir
	return f.Start(f.t.Context(), shim, spec)
}

func (f fixture) await(phase Phase) (state State) {
	require.Eventually(f.t, func() bool {
		state, _ = f.State()
		return state.Phase == phase
	}, time.Minute, 10*time.Millisecond)
	assert.Equal(f.t, phase == Exited, !state.Exit.At.IsZero())
	state.Exit.At = time.Time{}
	return state
}

func (f fixture) awaitFile(name string) {
	require.Eventually(f.t, func() bool { return disk.Exists(filepath.Join(f.dir, name)) }, time.Minute, 10*time.Millisecond)
}

func TestManyStartsRunAProcessOnce(t *testing.T) {
	f := newFixture(t)
	start := func() { assert.NoError(t, f.start("echo ran; exit 3", Spec{})) }
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(start)
	}
	wg.Wait()
	assert.Equal(t, Exit{Code: 3}, f.await(Exited).Exit)
	start()
	output, err := os.ReadFile(f.Output())
	require.NoError(t, err)
	assert.Equal(t, "ran\n", string(output))
}

func TestStopEndsEveryDescendant(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, f.start("trap '' TERM; (sleep 600 &); env -i sleep 600 & touch ready; wait", Spec{}))
	f.awaitFile("ready")
	family := f.marked()
	require.GreaterOrEqual(t, len(family), 4)

	require.NoError(t, f.Stop(t.Context(), 0))
	assert.Equal(t, Exit{Code: -1, Signal: "SIGKILL", Stopped: true}, f.await(Exited).Exit)
	for _, pid := range family {
		require.Eventually(t, func() bool { return syscall.Kill(pid, 0) != nil }, time.Minute, 10*time.Millisecond)
	}
}

func TestWhatAKilledShimLeftIsFoundByItsMarker(t *testing.T) {
	f, stranger := newFixture(t), fixture{t, Group(t.TempDir()).Process("p"), t.TempDir()}
	require.NoError(t, stranger.start("sleep 600", Spec{}))
	defer func() { assert.NoError(t, stranger.Stop(t.Context(), 0)) }()
	require.NoError(t, f.start("sleep 600 & kill -9 $PPID; wait", Spec{}))
	f.await(Lost)
	require.NoError(t, f.start("touch again", Spec{}))
	require.Len(t, f.marked(), 2)

	require.NoError(t, f.Stop(t.Context(), 0))
	assert.Empty(t, f.marked())
	assert.NoFileExists(t, filepath.Join(f.dir, "again"))
	stranger.await(Running)
}

func TestAFrozenShimIsNotLeftBehind(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, f.start("kill -STOP $PPID; touch ready; sleep 600", Spec{}))
	f.awaitFile("ready")

	require.NoError(t, f.Stop(t.Context(), 0))
	kept, err := disk.Locked(f.file(lockFile))
	require.NoError(t, err)
	assert.False(t, kept)
}

func TestALateStartIsRefused(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, f.Stop(t.Context(), 0))
	require.NoError(t, f.start("touch ran", Spec{}))
	assert.True(t, f.await(Exited).Exit.Stopped)

	f.Process = f.group().Process("after-close")
	require.NoError(t, f.group().Close(t.Context()))
	assert.ErrorIs(t, f.start("touch ran", Spec{}), ErrClosed)
	require.NoError(t, os.RemoveAll(string(f.group())))
	assert.ErrorIs(t, f.start("touch ran", Spec{}), ErrClosed)
	assert.NoFileExists(t, filepath.Join(f.dir, "ran"))
}

func TestAProcessEndsIfNobodyComesBack(t *testing.T) {
	for name, spec := range map[string]Spec{"deadline": {Deadline: time.Now().Add(time.Second)}, "lease": {Lease: 200 * time.Millisecond}} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			require.NoError(t, f.start("sleep 600", spec))
			assert.True(t, f.await(Exited).Exit.Expired)
			require.Eventually(t, func() bool { return len(f.marked()) == 0 }, time.Minute, 10*time.Millisecond)
		})
	}
}

func TestLeftoversLingerOnlyIfAsked(t *testing.T) {
	for linger, left := range map[bool]int{false: 0, true: 2} {
		t.Run("", func(t *testing.T) {
			f := newFixture(t)
			require.NoError(t, f.start("sleep 600 &", Spec{Linger: linger}))
			f.await(Exited)
			require.Eventually(t, func() bool { return len(f.marked()) == left }, time.Minute, 10*time.Millisecond)
			require.NoError(t, f.group().Close(t.Context()))
			assert.Empty(t, f.marked())
		})
	}
}

// pid waits for the file into which the script writes a process id.
func (f fixture) pid(name string) (pid int) {
	require.Eventually(f.t, func() bool {
		pid, _ = strconv.Atoi(disk.LastLine(filepath.Join(f.dir, name)))
		return pid != 0
	}, time.Minute, time.Millisecond)
	return pid
}

func TestAShutdownIsSeenWhicheverProcessItReachesFirst(t *testing.T) {
	// The signal to the shim comes from the background, as soon as the script has ended.
	const thenTheShim = `(while kill -0 $$; do :; done; kill $PPID) 2>&- & `
	for name, script := range map[string]string{
		"a script that exits 0": thenTheShim + "trap 'exit 0' TERM; kill $$; sleep 600",
		"a script that dies":    thenTheShim + "kill $$; sleep 600",
		"the shim":              "trap 'exit 0' TERM; kill $PPID $$; sleep 600",
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			require.NoError(t, f.start(script, Spec{Foreign: true, Linger: true}))
			assert.True(t, f.await(Exited).Exit.Interrupted)
		})
	}
	t.Run("a helper whose tool it ended", func(t *testing.T) {
		f := newFixture(t)
		require.NoError(t, f.start(thenTheShim+"exit 1", Spec{}))
		assert.True(t, f.await(Exited).Exit.Interrupted)
	})
	t.Run("no shutdown", func(t *testing.T) {
		f := newFixture(t)
		require.NoError(t, f.start("kill $$", Spec{Foreign: true}))
		assert.False(t, f.await(Exited).Exit.Interrupted)
	})
}

func TestAPausedShimIsWoken(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, f.start("kill -STOP $PPID; exit 3", Spec{}))
	assert.Equal(t, 3, f.await(Exited).Exit.Code)
}

func TestADaemonWithNoEnvironmentDoesNotOutliveItsShim(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux adopts orphans and shows open files")
	}
	const daemon = `setsid -f env -i sh -c 'echo $$ > daemon; exec sleep 600'`
	for name, c := range map[string]struct {
		script string
		phase  Phase
	}{
		"before the shim has seen it": {daemon + "; kill -9 $PPID", Lost},
		"with its files closed":       {`echo $PPID > shim; exec bash -c '"$@" 100<&-' bash ` + daemon, Exited},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			require.NoError(t, f.start(c.script, Spec{Linger: true, Foreign: true}))
			survivor := Identify(f.pid("daemon"))
			defer survivor.Signal(syscall.SIGKILL)
			if f.await(c.phase); c.phase == Exited {
				require.NoError(t, syscall.Kill(f.pid("shim"), syscall.SIGKILL))
			}
			require.True(t, survivor.Alive())

			require.NoError(t, f.group().Close(t.Context()))
			assert.False(t, survivor.Alive())
		})
	}
}

func TestAProcessIDAloneProvesNothing(t *testing.T) {
	f, stranger := newFixture(t), exec.Command("sleep", "600")
	require.NoError(t, stranger.Start())
	defer func() { _, _ = stranger.Process.Kill(), stranger.Wait() }()
	earlier := Identity{stranger.Process.Pid, birth(1)}
	require.NoError(t, disk.Mkdir(string(f.Process)))
	require.NoError(t, disk.WriteJSON(f.file(childrenFile), []Identity{earlier, {PID: earlier.PID}}))

	earlier.Signal(syscall.SIGKILL)
	require.NoError(t, f.Stop(t.Context(), 0))
	assert.True(t, Identify(stranger.Process.Pid).Alive())
}
