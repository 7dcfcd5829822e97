package raylog

import (
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/text"
)

// Level is how bad an entry is. Zero is for a line that does not say.
type Level int

// The levels, from the mildest.
const (
	Debug Level = iota + 1
	Info
	Warning
	Error
	Fatal
)

// LevelNames has the name of each level, from Debug.
var LevelNames = []string{"debug", "info", "warning", "error", "fatal"}

// ParseLevel takes a name in any case, and Python's names too. It gives zero for any other word.
func ParseLevel(name string) Level { return levelOf(strings.ToUpper(name)) }

func levelOf(word string) Level {
	switch word {
	case "DEBUG", "D", "TRACE":
		return Debug
	case "INFO", "I":
		return Info
	case "WARNING", "WARN", "W":
		return Warning
	case "ERROR", "E":
		return Error
	case "FATAL", "CRITICAL", "F":
		return Fatal
	default:
		return 0
	}
}

// line is one line of a log, taken apart. It has been read without a regexp, since most are those of an access log.
type line struct {
	// text has no colours, and neither the prefix of Kubernetes nor that of a forwarded line.
	text string
	// from names the process, if Ray forwarded the line to a driver.
	from string
	// at is zero if the line has no time.
	at time.Time
	// starts says that the line has the header of an entry. Any other may continue one.
	starts bool
	level  Level
}

// parse reads a time with no zone as `zone` seconds east of UTC.
func parse(raw string, zone int) line {
	l := line{text: strings.TrimSuffix(raw, "\r")}
	if strings.IndexByte(l.text, '\x1b') >= 0 {
		l.text = text.StripANSI(l.text)
	}
	if len(l.text) > len(time.DateTime) && l.text[4] == '-' && l.text[10] == 'T' {
		stamp, rest, _ := strings.Cut(l.text, " ")
		if at, err := time.Parse(time.RFC3339Nano, stamp); err == nil {
			l.at, l.text = at.UTC(), rest
		}
	}
	if strings.HasPrefix(l.text, "(") {
		from, rest, ok := strings.Cut(l.text[1:], ")")
		if ok && (strings.Contains(from, "pid=") || strings.HasPrefix(from, "raylet") || from == "gcs_server") {
			l.from, l.text = from, strings.TrimPrefix(rest, " ")
		}
	}
	var local time.Time
	local, l.level = header(l.text)
	l.starts = l.level != 0 || !local.IsZero()
	if l.at.IsZero() && !local.IsZero() {
		l.at = local.Add(-time.Duration(zone) * time.Second)
	}
	return l
}

// header reads the time, as if it were UTC, and the level of these:
//
//	INFO 2026-01-01 10:00:00,123 app_Model replica_id request_id -- from Serve
//	[2026-01-01 10:00:00,123 I 12 34] (raylet) node_manager.cc:123: from C++
//	2026-01-01 10:00:00,123	INFO worker.py:12 -- from Ray's Python
//	{"asctime": "2026-01-01 10:00:00,123", "levelname": "INFO", "message": "from any of them"}
//	INFO:root:from Python's default
//	Warning Pod/head BackOff: an event of Kubernetes
func header(s string) (at time.Time, level Level) {
	switch {
	case s == "":
	case s[0] == '{':
		at, _ = clock(jsonString(s, `"asctime":`))
		level = levelOf(jsonString(s, `"levelname":`))
	case s[0] == '[' || isDigit(s[0]):
		var rest string
		if at, rest = clock(strings.TrimPrefix(s, "[")); !at.IsZero() {
			level = firstLevel(rest)
		}
	case strings.HasPrefix(s, "Warning "):
		level = Warning
	case strings.HasPrefix(s, "Normal "):
		level = Info
	default:
		if end := strings.IndexAny(s[:min(len(s), len("CRITICAL "))], " :"); end > 1 {
			if level = levelOf(s[:end]); level != 0 {
				at, _ = clock(s[end+1:])
			}
		}
	}
	return at, level
}

// firstLevel looks at the first few words, since a format may put a logger's or a host's name before the level.
func firstLevel(s string) Level {
	words := 0
	for word := range strings.FieldsFuncSeq(s, func(r rune) bool { return strings.ContainsRune(" \t/[]:|-", r) }) {
		if level := levelOf(word); level != 0 && (len(word) > 1 || words == 0) {
			return level
		}
		if words++; words == 4 {
			break
		}
	}
	return 0
}

// jsonString gives a short value that has no escapes.
func jsonString(object, key string) string {
	_, value, _ := strings.Cut(object, key)
	value, _, _ = strings.Cut(strings.TrimLeft(value, ` "`), `"`)
	return value
}

// clock reads the 2026-01-01 10:00:00,123 at the start of s, whose milliseconds are optional. It is several times faster than time.Parse.
func clock(s string) (at time.Time, rest string) {
	const shape = "0000-00-00 00:00:00,000"
	var numbers [7]int
	field, i := 0, 0
	for ; i < min(len(s), len(shape)); i++ {
		if shape[i] == '0' && isDigit(s[i]) {
			numbers[field] = 10*numbers[field] + int(s[i]-'0')
			continue
		}
		if s[i] != shape[i] && (shape[i] != ',' || s[i] != '.') {
			break
		}
		field++
	}
	if i < len(time.DateTime) || numbers[0] < 1970 || numbers[0] > 9000 { // JSON has no time after 9999.
		return time.Time{}, s
	}
	return time.Date(numbers[0], time.Month(numbers[1]), numbers[2], numbers[3], numbers[4], numbers[5], numbers[6]*1e6, time.UTC), s[i:]
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
