package logship

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/secret"
	"github.com/longhaul-tests/longhaul/internal/store"
)

// lostReply stores a chunk and then reports a failure.
type lostReply struct{ store.Store }

func (s lostReply) Create(ctx context.Context, key string, content []byte) error {
	return errors.Join(s.Store.Create(ctx, key, content), errors.New("lost"))
}

func TestEachByteIsShippedOnce(t *testing.T) {
	dir := t.TempDir()
	s, err := store.Open(filepath.Join(dir, "store"))
	require.NoError(t, err)
	log := filepath.Join(dir, "a.log")
	shipper := Shipper{Store: s, Chunks: store.AttemptOf("run", 1).ClusterLog(), Cursor: filepath.Join(dir, "cursor"),
		Files: func() map[string]string { return map[string]string{"": log, "rotated": log + ".1"} }}
	write := func(text string) {
		f, err := os.OpenFile(log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
		require.NoError(t, err)
		_, err = f.WriteString(text)
		require.NoError(t, errors.Join(err, f.Close()))
	}
	large := strings.Repeat("x", maxChunk+10)

	write("one\n")
	failing := shipper
	failing.Store = lostReply{s}
	require.Error(t, failing.Ship(t.Context()))
	write("two\n" + large)
	require.NoError(t, shipper.Ship(t.Context()))
	write("three\n")
	require.NoError(t, os.Rename(log, log+".1"))
	write("four\n")
	require.NoError(t, shipper.Ship(t.Context()))
	require.NoError(t, shipper.Ship(t.Context()))

	var all strings.Builder
	for n := 1; ; n++ {
		chunk, err := s.Get(t.Context(), shipper.Chunks.Key(n))
		if err != nil {
			break
		}
		assert.LessOrEqual(t, len(chunk), maxChunk)
		all.Write(chunk)
	}
	assert.Equal(t, "one\ntwo\n<large>four\n==> rotated <==\nthree\n", strings.Replace(all.String(), large, "<large>", 1))
}

func TestASecretThatSpansTwoChunksIsMasked(t *testing.T) {
	secret.Add("planted-0123456789")
	filler := strings.Repeat("x", maxChunk-2)
	for name, writes := range map[string][]string{
		"at the size of a chunk": {filler + "planted-0123456789 after\n"},
		"half written":           {"planted-0123", "456789 after\n"},
	} {
		dir := t.TempDir()
		s, err := store.Open(filepath.Join(dir, "store"))
		require.NoError(t, err)
		log := filepath.Join(dir, "a.log")
		shipper := Shipper{Store: s, Chunks: store.AttemptOf("run", 1).ClusterLog(), Cursor: filepath.Join(dir, "cursor"),
			Files: func() map[string]string { return map[string]string{"": log} }}
		for _, text := range writes {
			require.NoError(t, disk.Append(log, []byte(text)))
			require.NoError(t, shipper.Ship(t.Context()))
		}
		for n, want := range []string{"***", "*** after\n"} {
			chunk, err := s.Get(t.Context(), shipper.Chunks.Key(n+1))
			require.NoError(t, err)
			assert.Equal(t, want, strings.TrimPrefix(string(chunk), filler), name)
		}
	}
}
