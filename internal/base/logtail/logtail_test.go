package logtail_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/base/logtail"
	"github.com/longhaul-tests/longhaul/internal/base/logtail/logtailtest"
)

// fakeLog has a cursor in lines. If `per` is set, a stream brings so many, and then breaks or hangs.
type fakeLog struct {
	per     int
	hangs   bool
	streams atomic.Int32
}

func (l *fakeLog) Read(ctx context.Context, cursor int64, follow bool, take func(logtail.Entry)) error {
	l.streams.Add(1)
	for i, line := range slices.Collect(strings.Lines(logtailtest.Text))[cursor:] {
		if follow && l.per > 0 && i == l.per {
			break
		}
		take(logtail.Entry{Text: line, Position: cursor + int64(i) + 1})
	}
	if !follow {
		return nil
	} else if l.hangs {
		<-ctx.Done()
	}
	return io.ErrUnexpectedEOF
}

func never() bool { return false }

func TestTheFakeKeepsTheContract(t *testing.T) { logtailtest.Contract(t, &fakeLog{hangs: true}) }

func TestAStreamThatBreaksOrFallsSilentIsReplaced(t *testing.T) {
	for hangs, takes := range map[bool]time.Duration{false: 4 * time.Second, true: 34 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			log, text, began := &fakeLog{per: 1, hangs: hangs}, "", time.Now()
			f := logtail.Follower{Source: log, Silence: 10 * time.Second, Sink: func(e logtail.Entry) error { text += e.Text; return nil }}
			defer f.Close()
			for len(text) < len(logtailtest.Text) {
				require.NoError(t, f.Follow(t.Context(), time.Second, never))
			}
			assert.Equal(t, logtailtest.Text, text)
			assert.Equal(t, takes, time.Since(began))
			assert.EqualValues(t, 4, log.streams.Load())
		})
	}
}

func TestAnEntryThatTheSinkRefusesComesAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		full, text, calls := errors.New("the disk is full"), "", 0
		f := logtail.Follower{Source: &fakeLog{hangs: true}, Silence: time.Minute, Sink: func(e logtail.Entry) error {
			calls++
			if calls == 2 || calls == 4 {
				return full
			}
			text += e.Text
			return nil
		}}
		defer f.Close()
		require.ErrorIs(t, f.Follow(t.Context(), time.Second, never), full)
		require.ErrorIs(t, f.Drain(t.Context()), full)
		require.NoError(t, f.Follow(t.Context(), time.Second, never))
		assert.Equal(t, logtailtest.Text, text)
	})
}
