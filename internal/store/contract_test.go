package store

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

// TestEveryStoreBehavesAlike runs one suite on a folder, on S3, and on a spool before S3.
func TestEveryStoreBehavesAlike(t *testing.T) {
	inS3 := func(t *testing.T) Store { location, _ := newBucket(t); return mustOpen(t, location) }
	for name, open := range map[string]func(*testing.T) Store{
		"folder": func(t *testing.T) Store { return mustOpen(t, t.TempDir()) },
		"S3":     inS3,
		"spool":  func(t *testing.T) Store { return Spool{Store: inS3(t), Dir: t.TempDir(), Attempt: "run/attempt-1"} },
	} {
		t.Run(name, func(t *testing.T) {
			s := open(t)
			for name, test := range map[string]func(*testing.T, Store){
				"contents": keepsContents, "creates": firstCreateStands, "updates": updatesTakeTurns, "lists": listsOneLevel, "records": keepsRecords,
			} {
				t.Run(name, func(t *testing.T) { t.Parallel(); test(t, s) })
			}
		})
	}
}

func keepsContents(t *testing.T, s Store) {
	large := make([]byte, 5<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	for name, content := range map[string][]byte{"empty": {}, "large.log": large, "a b+c%2F?#~é.json": []byte("{}"), "packed.gz": {0x1f, 0x8b, 0}} {
		key := "run/attempt-1/contents/" + name
		_, err := s.Get(t.Context(), key)
		require.ErrorIs(t, err, fs.ErrNotExist)
		require.NoError(t, s.Create(t.Context(), key, content))
		assert.True(t, string(content) == textAt(t, s, key), name)
	}
	_, err := s.Get(t.Context(), "run/attempt-1/contents/empty/below")
	assert.ErrorIs(t, err, fs.ErrNotExist)
}

func firstCreateStands(t *testing.T, s Store) {
	for round := range 2 {
		key := fmt.Sprint("run/attempt-1/creates/", round)
		var winners sync.Map
		var wins atomic.Int64
		var wg sync.WaitGroup
		for writer := range 3 {
			wg.Go(func() {
				if err := s.Create(t.Context(), key, []byte(strconv.Itoa(writer))); err == nil {
					winners.Store(strconv.Itoa(writer), wins.Add(1))
				} else {
					assert.ErrorIs(t, err, fs.ErrExist)
				}
			})
		}
		wg.Wait()
		assert.ErrorIs(t, s.Create(t.Context(), key, []byte("late")), fs.ErrExist)
		require.EqualValues(t, 1, wins.Load())
		_, won := winners.Load(textAt(t, s, key))
		assert.True(t, won)
	}
}

func updatesTakeTurns(t *testing.T, s Store) {
	const key = "updates/count"
	var wg sync.WaitGroup
	for range 3 {
		wg.Go(func() {
			for range 3 {
				assert.NoError(t, s.Update(t.Context(), key, func(old []byte) ([]byte, error) { return append(old, '+'), nil }))
			}
		})
	}
	wg.Wait()
	assert.NoError(t, s.Update(t.Context(), key, func([]byte) ([]byte, error) { return nil, nil }))
	refusal := errors.New("no")
	assert.ErrorIs(t, s.Update(t.Context(), key, func([]byte) ([]byte, error) { return []byte("half"), refusal }), refusal)
	assert.Len(t, textAt(t, s, key), 9)
}

func listsOneLevel(t *testing.T, s Store) {
	for _, key := range []string{"list/b/1", "list/b/2", "list/b-1", "list/a b+c", "list/.own", "listed/c"} {
		require.NoError(t, s.Create(t.Context(), "run/attempt-1/"+key, []byte("x")))
	}
	for prefix, want := range map[string][]string{"list": {"a b+c", "b", "b-1"}, "list/b/": {"1", "2"}, "lis": nil, "list/b-1": nil} {
		names, err := s.List(t.Context(), "run/attempt-1/"+prefix)
		require.NoError(t, err)
		assert.Equal(t, want, names, prefix)
	}
}

func keepsRecords(t *testing.T, s Store) {
	ids := []string{"nightly-412", "release/2.54 #412", "..", "é"}
	var group errgroup.Group
	for _, id := range ids {
		for revision := 2; revision > 0; revision-- {
			group.Go(func() error { return SaveRecord(t.Context(), s, record(id, 2, revision)) })
		}
	}
	require.NoError(t, group.Wait())
	require.NoError(t, SaveRecord(t.Context(), s, record(ids[0], 1, 99)))
	records, err := Records(t.Context(), s)
	require.NoError(t, err)
	require.Len(t, records, len(ids))
	for _, stored := range records {
		assert.Equal(t, record(stored.ID, 2, 2), stored)
	}
	_, err = LoadRecord(t.Context(), s, "nightly-41")
	assert.ErrorIs(t, err, fs.ErrNotExist)
}
