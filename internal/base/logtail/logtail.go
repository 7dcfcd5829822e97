// Package logtail follows a remote log, through connections that break or fall silent.
package logtail

import (
	"cmp"
	"context"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
)

// Entry is a piece of a log: one or more lines, each with its line break. Only the log's
// last line, and one too long to hold, may lack that.
// One with no text is a followed stream's sign of life.
type Entry struct {
	Text string
	// Position is the cursor of a reader that has taken it. Its unit is the Source's.
	Position int64
}

// Source is one log.
type Source interface {
	// Read passes on what comes after cursor, where 0 is the start. It returns at the log's
	// present end or, with follow, when the connection or ctx ends. A line that a broken
	// connection has cut is not passed on.
	Read(ctx context.Context, cursor int64, follow bool, take func(Entry)) error
}

// Follower hands a Source's entries to Sink, in order and on the caller's goroutine.
// It must be closed.
type Follower struct {
	Source Source
	// Cursor is the furthest Position that Sink has taken.
	Cursor int64
	Sink   func(Entry) error
	// Silence is how long a stream may bring nothing before it is taken for dead.
	Silence time.Duration

	// stream is nil unless one is open.
	stream  chan Entry
	hangUp  context.CancelFunc
	heardAt time.Time
}

// Follow takes entries for a while, or until done says yes. A stream that has ended or is
// dead is replaced by the next call, so the only errors are those of Sink.
func (f *Follower) Follow(ctx context.Context, while time.Duration, done func() bool) error {
	if f.stream == nil || time.Since(f.heardAt) > f.Silence {
		f.open(ctx)
	}
	end := time.Now().Add(while)
	err := f.Wait(ctx, while, done)
	if err == nil && !done() {
		poll.Sleep(ctx, time.Until(end))
	}
	return err
}

// Wait is Follow for the stream that is open, and returns as soon as there is none.
func (f *Follower) Wait(ctx context.Context, while time.Duration, done func() bool) error {
	for over := time.After(while); f.stream != nil && !done(); {
		select {
		case <-ctx.Done():
			return nil
		case <-over:
			return nil
		case entry, open := <-f.stream:
			if !open {
				f.Close()
			} else if err := f.take(entry); err != nil {
				f.Close() // The next stream begins with the entry that was refused.
				return err
			}
		}
	}
	return nil
}

// Drain takes all that the log has by now, on a new connection.
func (f *Follower) Drain(ctx context.Context) (err error) {
	f.Close()
	readErr := f.Source.Read(ctx, f.Cursor, false, func(entry Entry) {
		if err == nil {
			err = f.take(entry)
		}
	})
	return cmp.Or(err, readErr)
}

// Close ends the stream that is open, if one is.
func (f *Follower) Close() {
	if f.stream != nil {
		f.hangUp()
		f.stream = nil
	}
}

func (f *Follower) open(ctx context.Context) {
	f.Close()
	stream, cursor := make(chan Entry), f.Cursor
	ctx, f.hangUp = context.WithCancel(ctx)
	f.stream, f.heardAt = stream, time.Now()
	go func() {
		defer close(stream)
		_ = f.Source.Read(ctx, cursor, true, func(entry Entry) { // However it ends, it is opened again.
			if ctx.Err() != nil {
				return // An entry before this one may have been dropped.
			}
			select {
			case stream <- entry:
			case <-ctx.Done():
			}
		})
	}()
}

func (f *Follower) take(entry Entry) error {
	if entry.Text != "" {
		if err := f.Sink(entry); err != nil {
			return err
		}
	}
	f.Cursor, f.heardAt = max(f.Cursor, entry.Position), time.Now()
	return nil
}
