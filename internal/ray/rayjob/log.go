package rayjob

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/logtail"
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

// LogSource is a job's log, with a cursor in bytes. Ray gives a log only from its
// start, so each reading passes over what an earlier one took.
type LogSource struct {
	Connect func() (ray.Client, error)
	ID      string
}

// Read passes on as many lines in each entry as have come at once.
func (s LogSource) Read(ctx context.Context, cursor int64, follow bool, take func(logtail.Entry)) error {
	client, err := s.Connect()
	if err != nil {
		return err
	}
	lines := &lineWriter{skip: cursor, position: cursor, take: take, follow: follow}
	err = client.TailJobLog(ctx, s.ID, lines)
	if errors.Is(err, ray.ErrNoStream) {
		var text string
		text, err = client.JobLog(ctx, s.ID)
		_, _ = io.WriteString(lines, text) // It takes everything.
		if follow {
			poll.Sleep(ctx, pollWholeLog)
		}
	}
	if err == nil && !follow {
		lines.emit(len(lines.partial))
	}
	return err
}

// lineWriter passes on the whole lines that follow the first `skip` bytes.
type lineWriter struct {
	skip, position int64
	partial        []byte
	take           func(logtail.Entry)
	follow         bool
}

func (w *lineWriter) Write(p []byte) (int, error) {
	known := min(w.skip, int64(len(p)))
	w.skip -= known
	if known > 0 && w.follow {
		w.take(logtail.Entry{Position: w.position}) // Passing over a long log is no silence.
	}
	w.partial = append(w.partial, p[known:]...)
	if len(w.partial) > maxLine {
		w.emit(len(w.partial))
	}
	w.emit(bytes.LastIndexByte(w.partial, '\n') + 1)
	return len(p), nil
}

func (w *lineWriter) emit(size int) {
	if size > 0 {
		w.position += int64(size)
		w.take(logtail.Entry{Text: string(w.partial[:size]), Position: w.position})
		w.partial = bytes.Clone(w.partial[size:])
	}
}

var event = regexp.MustCompile(`(?s)^longhaul-event ([a-z]+) (\{.*\})\n$`)

// logSink sorts a job's log into text and events, and keeps its place in the folder.
type logSink struct {
	folder Folder
	divert func(line string) (bool, error)
	// Taken is the cursor, and TextSize what the log up to there has added to the folder's.
	Taken    int64 `json:"taken"`
	TextSize int64 `json:"text_size"`
}

func openSink(folder Folder, divert func(string) (bool, error)) (*logSink, error) {
	s := &logSink{folder: folder, divert: divert}
	if _, err := disk.ReadJSON(folder.cursor(), s); err != nil {
		return nil, err
	}
	// What was written after the cursor will come again.
	if err := os.Truncate(folder.Log(), s.TextSize); err != nil && disk.Exists(folder.Log()) {
		return nil, err
	}
	return s, nil
}

func (s *logSink) take(entry logtail.Entry) error {
	var text []byte
	for line := range strings.Lines(entry.Text) {
		taken, err := s.sort(line)
		if err != nil {
			return verdict.OfMachine(err)
		} else if !taken {
			text = append(text, line...)
		}
	}
	if err := disk.Append(s.folder.Log(), text); err != nil {
		return verdict.OfMachine(err)
	}
	s.Taken, s.TextSize = entry.Position, s.TextSize+int64(len(text))
	return verdict.OfMachine(disk.WriteJSON(s.folder.cursor(), s))
}

// sort takes a line that is not text for people.
func (s *logSink) sort(line string) (taken bool, err error) {
	switch match := event.FindStringSubmatch(line); {
	case match != nil:
		return true, s.folder.keepEvent(match[1], []byte(match[2]))
	case strings.HasPrefix(line, "Running entrypoint for job "): // It is the program, in base64.
		return true, nil
	case s.divert != nil:
		return s.divert(strings.TrimSuffix(line, "\n"))
	default:
		return false, nil
	}
}
