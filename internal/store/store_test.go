package store

import (
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/result"
)

func record(id string, attempt, revision int) result.Record {
	return result.Record{Schema: result.Schema, ID: id, Status: result.Running, Attempt: attempt, Revision: revision}
}

func TestAFileInTheWayIsNoTakenKey(t *testing.T) {
	s := folder(t.TempDir())
	require.NoError(t, s.Create(t.Context(), "a", nil))
	assert.IsType(t, &Error{}, Put(t.Context(), s, "a/b", nil))
	assert.IsType(t, &Error{}, Check(t.Context(), s.path("a")))
	assert.NoError(t, Check(t.Context(), s.path("new")))
	left, _ := os.ReadDir(s.path("new"))
	assert.Empty(t, left)
}

func TestALateSaveReplacesNothing(t *testing.T) {
	s := folder(t.TempDir())
	var wg sync.WaitGroup
	for revision := 20; revision > 0; revision-- {
		wg.Go(func() { assert.NoError(t, SaveRecord(t.Context(), s, record("run", 2, revision))) })
	}
	wg.Wait()
	require.NoError(t, SaveRecord(t.Context(), s, record("run", 1, 99)))
	stored, err := LoadRecord(t.Context(), s, "run")
	require.NoError(t, err)
	assert.Equal(t, record("run", 2, 20), stored)
}

func TestAnyIDStaysInsideTheStoreAndApart(t *testing.T) {
	root := t.TempDir()
	s := folder(filepath.Join(root, "store"))
	ids := []string{"nightly-412", "release/2.54 #412", "release-2-54-412", "release/2.54/412", "..", ".", "../x", "/", ".lock", "é", "è"}
	for _, id := range ids {
		require.NoError(t, SaveRecord(t.Context(), s, record(id, 1, 1)))
	}
	records, err := Records(t.Context(), s)
	require.NoError(t, err)
	assert.Len(t, records, len(ids))
	assert.FileExists(t, filepath.Join(root, "store", "nightly-412", "result.json"))
	beside, _ := os.ReadDir(root)
	assert.Len(t, beside, 1)
}

func TestARecordThatCannotBeTrustedIsAnError(t *testing.T) {
	for content, want := range map[string]string{
		"{\n \"schema\": 1,\n \"id\" \"run\"}":           "run/result.json:3: invalid character",
		`{"schema": 2, "id": "run"}`:                     "read it with a newer longhaul",
		`{"schema": 1, "id": "run", "status": "passed"}`: "is not a result of longhaul's",
		`{"perf_metrics": []}`:                           "is not a result of longhaul's",
	} {
		s := folder(t.TempDir())
		require.NoError(t, s.Create(t.Context(), RecordKey("run"), []byte(content)))
		_, err := LoadRecord(t.Context(), s, "run")
		assert.ErrorContains(t, err, want)
	}
}
