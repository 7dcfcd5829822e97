package raylog

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/text"
)

const (
	// maxLine holds an entry in JSON with its traceback.
	maxLine    = 64 << 10
	maxStreams = 512
	// maxGroups holds for each of the user's exceptions, other exceptions and logged errors, so that none crowds out another.
	maxGroups = 100
	maxCopies = 32
)

// Errors groups exceptions and logged errors by where they were raised. Its zero value is
// ready for use, its size is bounded, and it can be saved as JSON between two chunks.
type Errors struct {
	// Zone is that of the times that name none, in seconds east of UTC, as time.Time.Zone gives it.
	Zone int `json:"zone,omitempty"`

	// The other fields are exported only for JSON.
	Positions map[string]*position `json:"positions,omitempty"`
	Streams   map[string]*stream   `json:"streams,omitempty"`
	Groups    []*group             `json:"groups,omitempty"`
	// Latest is the latest time of any line, and Lines their number.
	Latest time.Time `json:"latest,omitzero"`
	Lines  int64     `json:"lines,omitempty"`
}

// stream is the lines of one process in one file.
type stream struct {
	Source    string `json:"source"`
	File      string `json:"file"`
	Forwarded bool   `json:"forwarded,omitempty"`
	Owner     owner  `json:"owner,omitzero"`
	// At is the latest time that it gave, and Seen the number of its latest line.
	At   time.Time `json:"at,omitzero"`
	Seen int64     `json:"seen"`
	Open *entry    `json:"open,omitempty"`
}

// group is the errors of one type from one place.
type group struct {
	Key   string    `json:"key"`
	First time.Time `json:"first,omitzero"`
	Last  time.Time `json:"last,omitzero"`
	// Copies counts them in each kind of file, since Ray writes one error to several kinds.
	Copies map[string]int `json:"copies"`
	// The rest is from the first error in the kind of file with the highest Rank.
	Rank  int    `json:"rank"`
	Cause cause  `json:"cause"`
	Owner owner  `json:"owner,omitzero"`
	File  string `json:"file"`
	Text  string `json:"text,omitempty"`
}

// Add reads the next chunk of the log called source. That name stands for the file until a heading names one.
func (e *Errors) Add(source, chunk string) {
	if e.Positions == nil {
		e.Positions = map[string]*position{}
	}
	if e.Positions[source] == nil {
		e.Positions[source] = &position{File: source}
	}
	var s *stream
	var from string
	p := e.Positions[source]
	p.split(chunk, maxLine, func(raw string) {
		l := parse(raw, e.Zone)
		if s == nil || s.File != p.File || l.from != from {
			s, from = e.streamOf(source, p.File, l), l.from
		}
		e.read(s, l)
	})
}

func (e *Errors) streamOf(source, file string, l line) *stream {
	key := source + "\n" + file + "\n" + keep(l.from)
	if s := e.Streams[key]; s != nil {
		return s
	}
	if e.Streams == nil {
		e.Streams = map[string]*stream{}
	}
	if len(e.Streams) >= maxStreams {
		for _, idle := range e.streamsByAge()[:maxStreams/4] {
			e.finish(e.Streams[idle])
			delete(e.Streams, idle)
		}
	}
	e.Streams[key] = &stream{Source: source, File: file, Forwarded: l.from != "", Owner: ownerOfLine(file, l)}
	return e.Streams[key]
}

func (e *Errors) streamsByAge() []string {
	return slices.SortedFunc(maps.Keys(e.Streams), func(a, b string) int { return cmp.Compare(e.Streams[a].Seen, e.Streams[b].Seen) })
}

func (e *Errors) read(s *stream, l line) {
	e.Lines++
	s.Seen = e.Lines
	if !l.at.IsZero() {
		s.At = l.at
		if l.at.After(e.Latest) {
			e.Latest = l.at
		}
	}
	if next := s.Owner; next.follow(l) {
		e.finish(s)
		s.Owner = next
		return
	}
	if !l.starts {
		e.readPlain(s, l.text)
		return
	}
	e.finish(s)
	if l.level < Error && !opensTraceback(l.text) && (l.text[0] != '{' || !strings.Contains(l.text, tracebackStart)) {
		return
	}
	logged, more := content(l.text)
	if l.level >= Error {
		s.Open = &entry{At: cmp.Or(s.At, e.Latest), Cause: cause{Message: keep(logged.Message), Place: keep(logged.Place)}}
	}
	for plain := range strings.SplitSeq(text.StripANSI(logged.Message+"\n"+more), "\n") {
		e.readPlain(s, plain)
	}
}

// readPlain gives a traceback with no time of its own the latest in its file, or else in the log.
func (e *Errors) readPlain(s *stream, plain string) {
	if s.Open != nil && s.Open.take(plain) {
		return
	}
	e.finish(s)
	if opensTraceback(plain) {
		s.Open = &entry{At: cmp.Or(s.At, e.Latest)}
		s.Open.open(plain)
	}
}

// finish counts the entry that a stream has open, unless that is a traceback with no end.
func (e *Errors) finish(s *stream) {
	open := s.Open
	if open == nil {
		return
	}
	s.Open = nil
	if open.Cause == (cause{}) {
		return
	}
	g := e.groupOf(open.Cause)
	kind, rank := s.kindOfCopy(open)
	if g.Copies[kind] > 0 || len(g.Copies) < maxCopies {
		g.Copies[kind]++
	}
	if !open.At.IsZero() && (g.First.IsZero() || open.At.Before(g.First)) {
		g.First = open.At
	}
	if open.At.After(g.Last) {
		g.Last = open.At
	}
	if rank > g.Rank {
		g.Rank, g.Cause, g.Owner, g.File, g.Text = rank, open.Cause, cmp.Or(open.Remote, s.Owner), s.File, string(open.Text)
	}
}

// kindOfCopy is the same for the files that never share an error, such as those of two replicas.
// The rank is higher the nearer the copy is to the process that raised it.
func (s *stream) kindOfCopy(open *entry) (kind string, rank int) {
	kind = s.Source + " " + string(s.Owner.Role)
	switch {
	case s.Forwarded:
		kind, rank = kind+" forwarded", 2
	case strings.Contains(s.File, ".err"):
		kind, rank = kind+" stderr", 3
	case s.Owner.Role == "":
		rank = 2
	default:
		rank = 4
	}
	if open.Remote.Role != "" {
		return kind + " remote " + s.Owner.Deployment, 1
	}
	return kind, rank
}

// variable matches a word with a digit, and the id of a replica, which may have none.
var variable = regexp.MustCompile(`id='\w+'|[\w.:-]*\d[\w.:-]*`)

const overflowKey = "others"

func (c cause) class() int {
	switch {
	case c.User:
		return 0
	case c.Type != "":
		return 1
	default:
		return 2
	}
}

// groupOf puts the errors that find no room into one further group of their class.
func (e *Errors) groupOf(c cause) *group {
	key := c.Type + " at " + c.Place
	if c.Type == "" && c.Place == "" {
		key = variable.ReplaceAllString(text.Prefix(c.Message, 200), "#")
	}
	alike := 0
	for _, g := range e.Groups {
		if g.Cause.class() != c.class() {
			continue
		}
		if alike++; g.Key == key || alike > maxGroups {
			return g
		}
	}
	if alike == maxGroups {
		key = overflowKey
	}
	e.Groups = append(e.Groups, &group{Key: key, Copies: map[string]int{}})
	return e.Groups[len(e.Groups)-1]
}
