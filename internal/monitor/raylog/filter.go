package raylog

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/result"
)

// Selection says which entries of a log are wanted. A zero field leaves out none.
type Selection struct {
	Since, Until time.Time
	Roles        []result.Role
	// Level is the mildest. An entry that names none is Info, or Error if it is a traceback.
	Level Level
	// Zone is as in Errors.
	Zone int
}

// Filter passes on the selected entries of one log. A line with no header stays with the
// entry before it in its file, and one with no time before it is within any times.
type Filter struct {
	Selection
	position position
	// heading is the latest that was passed on.
	heading string
	streams map[[2]string]*current
}

// current is the entry that a process's next line may continue.
type current struct {
	owner owner
	at    time.Time
	level Level
	// uncaught says that a traceback has interrupted the entry.
	uncaught *entry
}

// Apply gives the whole lines that are selected, under their headings. The rest of a line waits for the next chunk.
func (f *Filter) Apply(chunk string) string {
	if f.streams == nil {
		f.streams = map[[2]string]*current{}
	}
	var out strings.Builder
	f.position.split(chunk, math.MaxInt, func(raw string) {
		l, file := parse(raw, f.Zone), f.position.File
		c := f.streams[[2]string{file, l.from}]
		if c == nil {
			c = &current{owner: ownerOfLine(file, l)}
			f.streams[[2]string{file, strings.Clone(l.from)}] = c
		}
		if !f.selects(c, c.advance(l)) {
			return
		}
		if file != f.heading {
			f.heading = file
			out.WriteString("==> " + file + " <==\n")
		}
		out.WriteString(raw)
		out.WriteByte('\n')
	})
	return out.String()
}

// Flush gives the log's last line, if that has no newline and is selected.
func (f *Filter) Flush() string {
	if len(f.position.Rest) == 0 {
		return ""
	}
	return f.Apply("\n")
}

// advance gives the level of the next line.
func (c *current) advance(l line) Level {
	// Kubernetes gives every line a time, and those of one entry come together.
	if c.owner.follow(l) || l.starts || l.at.Sub(c.at) > time.Second {
		c.at, c.level, c.uncaught = cmp.Or(l.at, c.at), l.level, nil
	}
	if c.uncaught != nil {
		strays := c.uncaught.Strays
		if !c.uncaught.take(l.text) {
			c.uncaught = nil
		} else if c.uncaught.Strays <= strays || strings.TrimSpace(l.text) == "" {
			return Error
		}
	}
	if c.uncaught == nil && c.level < Warning && opensTraceback(l.text) {
		c.uncaught = &entry{}
		c.uncaught.open(l.text)
		return Error
	}
	return cmp.Or(c.level, Info)
}

func (f *Filter) selects(c *current, level Level) bool {
	inTime := c.at.IsZero() || !c.at.Before(f.Since) && (f.Until.IsZero() || !c.at.After(f.Until))
	return inTime && level >= f.Level && (len(f.Roles) == 0 || slices.Contains(f.Roles, c.owner.Role))
}
