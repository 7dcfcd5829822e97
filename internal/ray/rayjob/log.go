package rayjob

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray"
)

const (
	// maxLine is above any event. A longer line is written in pieces.
	maxLine = 4 << 20
	// pollWholeLog is the pause between two reads of a log that cannot be streamed.
	pollWholeLog = 5 * time.Second
)

var event = regexp.MustCompile(`(?s)^longhaul-event ([a-z]+) (\{.*\})\n$`)

// logReader sorts a job's log into text and events. Ray gives a log only from its
// start, so each reading passes over what an earlier one took.
type logReader struct {
	folder Folder
	divert func(line string) (bool, error)
	// Taken counts the bytes of whole lines, and TextSize what they added to the folder's log.
	Taken    int64 `json:"taken"`
	TextSize int64 `json:"text_size"`
	partial  []byte

	stop    context.CancelFunc
	done    chan error
	heardAt atomic.Int64
}

func openLog(folder Folder, divert func(string) (bool, error)) (*logReader, error) {
	r := &logReader{folder: folder, divert: divert}
	if _, err := disk.ReadJSON(folder.cursor(), r); err != nil {
		return nil, err
	}
	// What was written after the cursor will come again.
	if err := os.Truncate(folder.Log(), r.TextSize); err != nil && disk.Exists(folder.Log()) {
		return nil, err
	}
	return r, nil
}

// keepStreaming has one reading going on in the background.
func (r *logReader) keepStreaming(ctx context.Context, client ray.Client, id string) error {
	select {
	case err := <-r.done:
		r.stop()
		if r.done = nil; verdict.Has(err) {
			return err
		}
	default:
	}
	if r.done != nil && time.Since(time.Unix(r.heardAt.Load(), 0)) > reconnectAfter {
		r.hangUp()
	}
	if r.done != nil {
		return nil
	}
	ctx, r.stop = context.WithCancel(ctx)
	done := make(chan error, 1)
	r.done = done
	r.heardAt.Store(time.Now().Unix())
	go func() {
		streamed, err := r.read(ctx, client, id)
		if !streamed {
			poll.Sleep(ctx, pollWholeLog)
		}
		done <- err
	}()
	return nil
}

func (r *logReader) read(ctx context.Context, client ray.Client, id string) (streamed bool, err error) {
	if err := client.TailJobLog(ctx, id, r.fromStart()); !errors.Is(err, ray.ErrNoStream) {
		return true, err
	}
	text, err := client.JobLog(ctx, id)
	if err == nil {
		_, err = io.WriteString(r.fromStart(), text)
	}
	return false, err
}

// drain takes the rest of the log of a job that has ended. The stream that is open has
// it within seconds; only if that does not is the log read again from its start.
func (r *logReader) drain(ctx context.Context, client ray.Client, id string) error {
	ended := func() bool { return disk.Exists(r.folder.Event("end")) }
	for began := time.Now(); r.done != nil && len(r.done) == 0 && !ended() && time.Since(began) < pollWholeLog; {
		time.Sleep(20 * time.Millisecond)
	}
	if r.hangUp(); ended() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, reconnectAfter)
	defer cancel()
	if _, err := r.read(ctx, client, id); !ended() {
		return err
	}
	return nil
}

func (r *logReader) hangUp() {
	if r.done != nil {
		r.stop()
		<-r.done
		r.done = nil
	}
}

type writerFunc func([]byte) (int, error)

func (w writerFunc) Write(p []byte) (int, error) { return w(p) }

// fromStart takes the log from its first byte.
func (r *logReader) fromStart() io.Writer {
	r.partial = nil
	skip := r.Taken
	return writerFunc(func(p []byte) (int, error) {
		r.heardAt.Store(time.Now().Unix())
		known := min(skip, int64(len(p)))
		skip -= known
		r.partial = append(r.partial, p[known:]...)
		whole := bytes.LastIndexByte(r.partial, '\n') + 1
		if len(r.partial) > maxLine {
			whole = len(r.partial)
		}
		return len(p), r.take(whole)
	})
}

// flush takes a last line that has no end.
func (r *logReader) flush() error { return r.take(len(r.partial)) }

func (r *logReader) take(size int) error {
	if size == 0 {
		return nil
	}
	var text []byte
	var errs []error
	for line := range bytes.Lines(r.partial[:size]) {
		if match := event.FindSubmatch(line); match != nil {
			errs = append(errs, r.folder.keepEvent(string(match[1]), match[2]))
			continue
		}
		diverted := bytes.HasPrefix(line, []byte("Running entrypoint for job ")) // It is the program, in base64.
		if !diverted && r.divert != nil {
			var err error
			if diverted, err = r.divert(strings.TrimSuffix(string(line), "\n")); err != nil {
				return verdict.OfMachine(err)
			}
		}
		if !diverted {
			text = append(text, line...)
		}
	}
	errs = append(errs, disk.Append(r.folder.Log(), text))
	r.Taken, r.TextSize, r.partial = r.Taken+int64(size), r.TextSize+int64(len(text)), bytes.Clone(r.partial[size:])
	return verdict.OfMachine(errors.Join(append(errs, disk.WriteJSON(r.folder.cursor(), r))...))
}
