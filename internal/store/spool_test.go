package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

// flaky fails a call if fails says so. A write that it fails may have happened.
type flaky struct {
	Store
	fails func() bool
}

var errDown = &Error{errors.New("down")}

func (f flaky) Get(ctx context.Context, key string) ([]byte, error) {
	if f.fails() {
		return nil, errDown
	}
	return f.Store.Get(ctx, key)
}

func (f flaky) Create(ctx context.Context, key string, content []byte) error {
	if f.fails() {
		return errDown
	}
	if err := f.Store.Create(ctx, key, content); !f.fails() {
		return err
	}
	return errDown
}

func newSpool(t *testing.T, fails func() bool) (Spool, Store) {
	behind := folder(t.TempDir())
	return Spool{Store: flaky{behind, fails}, Dir: t.TempDir(), Attempt: AttemptOf("run", 1)}, behind
}

func usage(t *testing.T, dir string) (files int, size int64) {
	require.NoError(t, filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			files, size = files+1, size+info.Size()
		}
		return err
	}))
	return files, size
}

func TestAStepDoesNotNoticeAnOutage(t *testing.T) {
	var down atomic.Bool
	s, behind := newSpool(t, down.Load)
	series, ctx := s.Attempt.Series("load"), t.Context()
	const chunks = 160
	for n := 1; n <= chunks; n++ {
		down.Store(n > 70 && n <= 150)
		// This is what a load's collector does.
		_, err := s.Get(ctx, series.Key(n))
		require.ErrorIs(t, err, fs.ErrNotExist)
		if n > 1 {
			require.Equal(t, fmt.Sprint(n-1), textAt(t, s, series.Key(n-1)))
		}
		require.NoError(t, s.Create(ctx, series.Key(n), fmt.Append(nil, n)))
		require.ErrorIs(t, s.Create(ctx, series.Key(n), []byte("again")), fs.ErrExist)
		require.Equal(t, down.Load(), s.Flush(ctx) != nil)
	}
	for n := 1; n <= chunks; n++ {
		assert.Equal(t, fmt.Sprint(n), textAt(t, behind, series.Key(n)))
	}
	files, _ := usage(t, s.Dir)
	assert.LessOrEqual(t, files, keepAtMost+2)

	assert.ErrorIs(t, s.Create(ctx, series.Key(1), []byte("from a worker that slept")), fs.ErrExist)
	assert.Equal(t, "1", textAt(t, s, series.Key(1)))
	down.Store(true)
	_, err := s.Get(ctx, series.Key(2))
	assert.ErrorIs(t, err, errDown, "what was dropped is not missing")
}

func TestASpoolKeepsFewLargeChunks(t *testing.T) {
	s, _ := newSpool(t, func() bool { return false })
	for n := range 8 {
		require.NoError(t, s.Create(t.Context(), s.Attempt.ClusterLog().Key(n+1), make([]byte, keepBytes)))
	}
	require.NoError(t, s.Flush(t.Context()))
	_, size := usage(t, s.Dir)
	assert.EqualValues(t, keepAtLeast*keepBytes, size)
}

func TestWorkersShareASpool(t *testing.T) {
	var mu sync.Mutex
	var calm atomic.Bool
	random := rand.New(rand.NewPCG(5, 0))
	s, behind := newSpool(t, func() bool {
		mu.Lock()
		defer mu.Unlock()
		return !calm.Load() && random.IntN(5) == 0
	})
	kills, ctx := s.Attempt.Kills("kill_pods"), t.Context()
	const chunks, padding = 60, keepBytes / 4
	var seen sync.Map
	var wg sync.WaitGroup
	for worker := range 4 {
		wg.Go(func() {
			for n := 1; n <= chunks; {
				_ = Put(ctx, s, kills.Key(n), []byte(fmt.Sprint(worker)+strings.Repeat(" ", padding)))
				if content, err := s.Get(ctx, kills.Key(n)); err == nil {
					first, _ := seen.LoadOrStore(n, content[0])
					assert.Equal(t, first, content[0], "chunk %d", n)
					n++
				} else if !assert.ErrorIs(t, err, errDown) {
					return
				}
				_ = s.Flush(ctx)
			}
		})
	}
	wg.Wait()
	calm.Store(true)
	require.NoError(t, s.Flush(ctx))
	for n := 1; n <= chunks; n++ {
		first, _ := seen.Load(n)
		assert.Equal(t, first, textAt(t, behind, kills.Key(n))[0])
	}
}

func TestWhatASpoolLeavesToTheStore(t *testing.T) {
	s, behind := newSpool(t, func() bool { return false })
	for _, key := range []string{s.Attempt.Plan(), s.Attempt.Carried("load"), AttemptOf("run", 10).Series("load").Key(1)} {
		require.NoError(t, behind.Create(t.Context(), key, []byte("there")))
		assert.Equal(t, "there", textAt(t, s, key))
	}

	require.NoError(t, os.RemoveAll(s.Dir))
	code, _ := verdict.Of(s.Create(t.Context(), s.Attempt.Series("load").Key(1), nil))
	assert.Equal(t, result.ExitLost, code, "a late write is refused")
	assert.NoDirExists(t, s.Dir)
}
