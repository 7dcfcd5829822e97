// Package logtailtest has what every logtail.Source must pass.
package logtailtest

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/base/logtail"
)

// Script prints Text, over several seconds.
const (
	Script = `for line in one "two é" "" three; do echo "$line"; sleep 0.7; done`
	Text   = "one\ntwo é\n\nthree\n"
)

// Contract checks a source whose log has ended, with Text.
func Contract(t *testing.T, source logtail.Source) {
	read := func(cursor int64) (text string, entries []logtail.Entry) {
		require.NoError(t, source.Read(t.Context(), cursor, false, func(entry logtail.Entry) {
			text, entries = text+entry.Text, append(entries, entry)
		}))
		return text, entries
	}
	whole, entries := read(0)
	require.True(t, strings.HasSuffix(whole, Text), "the log is %q", whole)
	rest := whole
	for _, entry := range entries {
		require.True(t, strings.HasSuffix(entry.Text, "\n"), "%q is not whole lines", entry.Text)
		rest = rest[len(entry.Text):]
		after, _ := read(entry.Position)
		require.Equal(t, rest, after, "a reading goes on after %q", entry.Text)
	}

	followed := ""
	follower := logtail.Follower{Source: source, Silence: time.Minute, Sink: func(entry logtail.Entry) error {
		followed += entry.Text
		return nil
	}}
	require.NoError(t, follower.Follow(t.Context(), time.Minute, func() bool { return len(followed) >= len(whole) }))
	require.NoError(t, follower.Drain(t.Context()))
	require.Equal(t, whole, followed, "a stream and a reading after it give each line once")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	require.Error(t, source.Read(ctx, 0, true, func(logtail.Entry) {}), "a reading ends with its context")
}
