package proc

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/disk"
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
	keeper, err := os.Executable()
	require.NoError(f.t, err)
	spec.Args, spec.Dir = []string{"sh", "-c", script}, f.dir
	return f.Start(f.t.Context(), keeper, spec)
}

func (f fixture) await(phase Phase) (state State) {
	require.Eventually(f.t, func() bool {
		state, _ = f.State()
		return state.Phase == phase
	}, time.Minute, 10*time.Millisecond)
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

func TestWhatAKilledKeeperLeftIsFoundByItsMarker(t *testing.T) {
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

func TestAFrozenKeeperIsNotLeftBehind(t *testing.T) {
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
