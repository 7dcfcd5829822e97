package raylog

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"strings"
	"time"
)

const (
	tracebackStart = "Traceback (most recent call last):"
	maxText        = 16 << 10
	// patience is how many other lines may come between the parts of one error.
	patience = 30
)

var (
	frameLine     = regexp.MustCompile(`^\s+File "(.+)", line (\d+)`)
	exceptionLine = regexp.MustCompile(`^((?:[\w<>]+\.)+\w+|_*[A-Z]\w*)(?:\([\w.]+\))?(?::\s*(.*))?$`)
	// remoteLine stands for tracebackStart in an exception that Ray has passed on from another process.
	remoteLine   = regexp.MustCompile(`ray::(\S+?)(?:\.\w+)?\(\) \(pid=\d+`)
	libraryPath  = regexp.MustCompile(`(site|dist)-packages/|/lib/python\d|(^|/)python/ray/|\.p(yx|xi)$|^<frozen `)
	groupDivider = regexp.MustCompile(`^\+[-+]+ \d+ -+$`)
	sourceInLine = regexp.MustCompile(`[ \t]([\w.-]+\.(?:py|pyx|cc|h):\d+)(?::| --) `)
)

// cause is what an error is and where it was raised.
type cause struct {
	// Type is empty for an error that was logged with no traceback.
	Type    string `json:"type,omitempty"`
	Message string `json:"message,omitempty"`
	// Place is the innermost frame of the user's, if User is set, and else the innermost of all.
	Place string `json:"place,omitempty"`
	User  bool   `json:"user,omitempty"`
}

// entry is an error that is being read: a line of the level Error, a chain of tracebacks, or the one and then the other.
type entry struct {
	At    time.Time `json:"at"`
	Cause cause     `json:"cause"`
	Text  []byte    `json:"text,omitempty"`
	// Frames is the traceback that has not reached its exception yet.
	Frames *cause `json:"frames,omitempty"`
	// Chained says that a further traceback belongs to this entry.
	Chained bool `json:"chained,omitempty"`
	// Remote is the process that raised it, if that is not the one that logged it.
	Remote owner `json:"remote,omitzero"`
	// Strays counts the latest lines that were no part of it.
	Strays int `json:"strays,omitempty"`
}

// opensTraceback may be asked of every line.
func opensTraceback(s string) bool {
	return strings.HasSuffix(s, tracebackStart) || strings.HasSuffix(s, ")") && strings.Contains(s, "ray::") && remoteLine.MatchString(s)
}

// take adds a line that has no header, or says that the entry ended before it.
func (e *entry) take(s string) bool {
	// An ExceptionGroup draws a box around its tracebacks.
	inner := strings.TrimLeft(s, " ")
	bare, boxed := strings.CutPrefix(inner, "| ")
	if !boxed {
		bare = s
	}
	switch {
	case opensTraceback(bare):
		if e.Frames == nil && e.Cause.Type != "" && !e.Chained {
			return false
		}
		e.open(s)
	case e.Frames != nil && strings.HasPrefix(bare, " "):
		e.Frames.addFrame(bare)
		e.write(s)
	case e.Frames != nil && exceptionLine.MatchString(bare):
		e.raise(bare)
		e.write(s)
	case strings.HasPrefix(bare, "During handling of the above exception"),
		strings.HasPrefix(bare, "The above exception was the direct cause"):
		e.Chained = true
		e.write("\n" + s + "\n")
	case groupDivider.MatchString(inner):
		e.Chained = true
		e.write(s)
	default:
		e.Strays++
	}
	return e.Strays <= patience
}

func (e *entry) open(s string) {
	if remote := remoteLine.FindStringSubmatch(s); remote != nil {
		e.Remote = ownerOfProcess(remote[1])
	}
	if len(e.Text) == 0 && strings.HasSuffix(s, tracebackStart) {
		s = tracebackStart
	}
	e.Frames, e.Chained = &cause{}, false
	e.write(s)
}

func (c *cause) addFrame(s string) {
	if frame := frameLine.FindStringSubmatch(s); frame != nil {
		if user := !libraryPath.MatchString(frame[1]); user || !c.User {
			c.Place, c.User = keep(path.Base(frame[1])+":"+frame[2]), user
		}
	}
}

// raise ends a traceback. The last of a chain counts, unless it is only a library's wrapping of an exception in the user's code.
func (e *entry) raise(s string) {
	if exception := exceptionLine.FindStringSubmatch(s); e.Frames.User || !e.Cause.User {
		e.Cause = *e.Frames
		e.Cause.Type, e.Cause.Message = keep(exception[1]), keep(exception[2])
	}
	e.Frames = nil
}

func (e *entry) write(s string) {
	e.Text, e.Strays = append(e.Text, keep(s)+"\n"...), 0
	if len(e.Text) > maxText {
		e.Text = []byte(tail(string(e.Text), maxText*3/4))
	}
}

// content gives the first line of the message of a line with a header, and the further lines that JSON holds within it.
func content(s string) (c cause, more string) {
	var object struct {
		Message, Filename string
		Lineno            int
		ExcText           string `json:"exc_text"`
	}
	if s[0] == '{' && json.Unmarshal([]byte(s), &object) == nil {
		c.Message, more, _ = strings.Cut(object.Message, "\n")
		more += "\n" + object.ExcText
		// Serve writes the same entry to a worker's file as text, with no place.
		if object.Filename != "" && !strings.Contains(s, `"component_name"`) {
			c.Place = fmt.Sprintf("%s:%d", object.Filename, object.Lineno)
		}
		return c, more
	}
	before, message, dashes := strings.Cut(s, " -- ")
	if source := sourceInLine.FindStringSubmatchIndex(s); source != nil && source[0] < len(before) {
		return cause{Place: s[source[2]:source[3]], Message: s[source[1]:]}, ""
	}
	if !dashes {
		_, message = clock(strings.TrimPrefix(s, "["))
	}
	return cause{Message: cmp.Or(strings.TrimLeft(message, "] \t"), s)}, ""
}
