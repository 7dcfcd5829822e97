package reply

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
)

// keepAlives are the names of events that say only that the connection is open.
var keepAlives = []string{"ping", "heartbeat", "keepalive", "keep-alive"}

// stream reads server-sent events, as the HTML standard frames them. It holds one event at a time.
type stream struct {
	// partial is the start of a line whose end has not come. afterCR has the LF of a CRLF skipped.
	partial        []byte
	afterCR, begun bool
	// name and data are those of the event under way, if inEvent.
	inEvent    bool
	name, data []byte

	// delivered says that there was an event with content, and fresh that it is news to the Reader.
	delivered, fresh bool
	failure          string
}

// reset keeps the buffers of s, which may be nil.
func (s *stream) reset() *stream {
	if s == nil {
		return &stream{}
	}
	*s = stream{partial: s.partial[:0], name: s.name[:0], data: s.data[:0]}
	return s
}

func (s *stream) take(data []byte) {
	for len(data) > 0 && s.failure == "" {
		if s.afterCR && data[0] == '\n' {
			data = data[1:]
		}
		s.afterCR = false
		end := bytes.IndexAny(data, "\r\n")
		if end < 0 {
			s.partial, data = append(s.partial, data...), nil
		} else {
			s.partial = append(s.partial, data[:end]...)
			s.takeLine(s.partial)
			s.partial, s.afterCR, data = s.partial[:0], data[end] == '\r', data[end+1:]
		}
		if len(s.partial)+len(s.data) > MaxBody {
			s.failure = fmt.Sprintf("an event of the stream has more than %d MiB, which is too much to judge", MaxBody>>20)
		}
	}
}

func (s *stream) takeLine(line []byte) {
	if !s.begun {
		s.begun, line = true, bytes.TrimPrefix(line, []byte("\ufeff"))
	}
	if len(line) == 0 {
		s.endEvent()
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

func (s *stream) endEvent() {
	data := bytes.TrimSpace(s.data)
	switch {
	case equalFold(s.name, "error") || reportsError(data):
		s.failure = "the stream has an error event: " + Excerpt(data)
	case len(data) == 0 || string(data) == "[DONE]":
	case !slices.ContainsFunc(keepAlives, func(name string) bool { return equalFold(s.name, name) }):
		s.delivered, s.fresh = true, true
	}
	s.inEvent, s.name, s.data = false, s.name[:0], s.data[:0]
}

// end says what is wrong with a stream that has ended, or is empty.
func (s *stream) end() string {
	switch s.fresh = false; {
	case s.failure != "":
		return s.failure
	case s.inEvent || len(s.partial) > 0 && s.partial[0] != ':':
		return "the stream ended in the middle of an event: " + Excerpt(append(s.data, s.partial...))
	case !s.delivered:
		return "the stream ended with no event"
	default:
		return ""
	}
}

// reportsError knows the ways in which OpenAI's API, and servers like vLLM, say so in an event's data.
func reportsError(data []byte) bool {
	if !bytes.Contains(data, []byte(`"error"`)) { // Most events need no parsing.
		return false
	}
	var fields map[string]any
	if json.Unmarshal(data, &fields) != nil {
		return bytes.HasPrefix(data, []byte(`{"error"`))
	}
	return !isEmpty(fields["error"]) || fields["type"] == "error" || fields["object"] == "error"
}

func isEmpty(value any) bool {
	switch v := value.(type) {
	case map[string]any:
		return len(v) == 0
	case []any:
		return len(v) == 0
	default:
		return v == nil || v == false || v == "" || v == 0.0
	}
}
