package reply

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/longhaul-tests/longhaul/step"
)

// keepAlives are the names of events that say only that the connection is open.
var keepAlives = []string{"ping", "heartbeat", "keepalive", "keep-alive"}

// Figures are those of a stream so far. They are zero until it has had content.
type Figures struct {
	// First and Last are when events with content came.
	First, Last time.Duration
	// Tokens is the server's count, or else that of those events. Undelivered is how many more that is than Delivered has given.
	Tokens, Undelivered int32
}

// stream reads JSON lines, or server-sent events as the HTML standard frames them. It holds one event at a time.
type stream struct {
	kind string
	// partial is the start of a line whose end has not come. afterCR has the LF of a CRLF skipped.
	partial        []byte
	afterCR, begun bool
	// name and data are those of the event under way, if inEvent.
	inEvent    bool
	name, data []byte

	// now is when the bytes in hand came.
	now, first, last time.Duration
	// events counts those with content. Of these, Delivered has given so many, the last of which came at deliveredAt.
	events, delivered, usage int64
	deliveredAt              time.Duration
	// finished says that there was an end marker or a finish reason.
	finished bool
	failure  string
}

// reset keeps the buffers of s, which may be nil.
func (s *stream) reset(kind string) *stream {
	if s == nil {
		return &stream{kind: kind}
	}
	*s = stream{kind: kind, partial: s.partial[:0], name: s.name[:0], data: s.data[:0]}
	return s
}

func (s *stream) take(data []byte, now time.Duration) {
	for s.now = now; len(data) > 0 && s.failure == ""; {
		if s.afterCR && data[0] == '\n' {
			data = data[1:]
		}
		s.afterCR = false
		switch end := lineEnd(data); {
		case end < 0:
			s.partial, data = append(s.partial, data...), nil
		case len(s.partial) == 0:
			s.takeLine(data[:end])
			s.afterCR, data = data[end] == '\r', data[end+1:]
		default:
			s.partial = append(s.partial, data[:end]...)
			s.takeLine(s.partial)
			s.partial, s.afterCR, data = s.partial[:0], data[end] == '\r', data[end+1:]
		}
		if len(s.partial)+len(s.data) > MaxBody {
			s.failure = fmt.Sprintf("an event of the stream has more than %d MiB, which is too much to judge", MaxBody>>20)
		}
	}
}

// lineEnd is bytes.IndexAny for CR and LF, at the speed of bytes.IndexByte.
func lineEnd(data []byte) int {
	end := bytes.IndexByte(data, '\n')
	if end >= 0 {
		data = data[:end]
	}
	if cr := bytes.IndexByte(data, '\r'); cr >= 0 {
		return cr
	}
	return end
}

func (s *stream) takeLine(line []byte) {
	if !s.begun {
		s.begun, line = true, bytes.TrimPrefix(line, []byte("\ufeff"))
	}
	if s.kind == step.StreamLines {
		s.takeEvent(line)
		return
	} else if len(line) == 0 {
		s.takeEvent(s.data)
		s.inEvent, s.name, s.data = false, s.name[:0], s.data[:0]
		return
	}
	field, value, _ := bytes.Cut(line, []byte(":"))
	switch string(field) {
	case "": // A comment.
		return
	case "event":
		s.name = append(s.name[:0], bytes.TrimSpace(value)...)
	case "data":
		s.data = append(append(s.data, value...), '\n')
	}
	s.inEvent = true
}

func (s *stream) takeEvent(data []byte) {
	var e event
	if data = bytes.TrimSpace(data); len(data) > 0 && data[0] == '{' {
		e = scanEvent(data)
	}
	switch {
	case equalFold(s.name, "error") || e.reportsError(data):
		s.failure = "the stream has an error event: " + Excerpt(data)
	case len(data) == 0 || len(s.name) > 0 && slices.ContainsFunc(keepAlives, func(name string) bool { return equalFold(s.name, name) }):
	case string(data) == "[DONE]":
		s.finished = true
	case s.kind != step.StreamSSE && !json.Valid(data):
		s.failure = "the stream has an event that is not JSON: " + Excerpt(data)
	default:
		s.finished, s.usage = s.finished || len(e.finishReason) > 0, cmp.Or(e.usage, s.usage)
		if e.hasContent || !e.hasChoices && e.usage == 0 && s.kind != step.StreamOpenAI {
			if s.events++; s.events == 1 {
				s.first = s.now
			}
			s.last = s.now
		}
	}
}

// end says what is wrong with a stream that has ended, or is empty.
func (s *stream) end() string {
	if s.kind == step.StreamLines && s.failure == "" {
		s.takeLine(s.partial) // The last needs no line break.
		s.partial = s.partial[:0]
	}
	switch {
	case s.failure != "":
		return s.failure
	case s.inEvent || len(s.partial) > 0 && s.partial[0] != ':':
		return "the stream ended in the middle of an event: " + Excerpt(append(s.data, s.partial...))
	case s.events == 0:
		return "the stream ended with no event that has content"
	case s.kind == step.StreamOpenAI && !s.finished:
		return "the stream ended with no finish_reason and no [DONE]"
	default:
		return ""
	}
}

// Delivered gives how many events with content a stream with no error has had since the
// last call, and when the event before them came. That is negative if there was none.
func (r *Reader) Delivered() (events int32, previous time.Duration) {
	s := r.stream
	if !r.isStream || s.events == s.delivered || s.failure != "" {
		return 0, 0
	}
	if events, previous = int32(s.events-s.delivered), s.deliveredAt; s.delivered == 0 {
		previous = -1
	}
	s.delivered, s.deliveredAt = s.events, s.last
	return events, previous
}

// Broken says that a stream has failed, whatever may follow. It can be judged now.
func (r *Reader) Broken() bool { return r.isStream && r.stream.failure != "" }

// Figures gives those of the reply under way, or the one just judged.
func (r *Reader) Figures() Figures {
	if !r.isStream || r.stream.events == 0 {
		return Figures{}
	}
	const most = 1 << 30
	tokens := min(cmp.Or(r.stream.usage, r.stream.events), most)
	return Figures{r.stream.first, r.stream.last, int32(tokens), int32(tokens - min(r.stream.delivered, most))}
}
