package step

import (
	"fmt"
	"math"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/text"
)

// Duration is a time as people type it: 90s, 1h30m, 2d, 5 min, 1.5h, forever.
type Duration time.Duration

// Forever is the duration of a step that runs until `longhaul finish`.
const Forever = Duration(math.MaxInt64)

const (
	day = 24 * time.Hour
	// longest keeps sums of durations far from overflow.
	longest = 366 * day
)

var (
	durationPart  = regexp.MustCompile(`^(\d+\.?\d*|\.\d+) ?([a-zµμ]+)(?:,? and |, | )?`)
	durationUnits = map[string]time.Duration{
		"ns": time.Nanosecond, "us": time.Microsecond, "µs": time.Microsecond, "μs": time.Microsecond,
		"ms": time.Millisecond, "msec": time.Millisecond, "millisecond": time.Millisecond, "milliseconds": time.Millisecond,
		"s": time.Second, "sec": time.Second, "secs": time.Second, "second": time.Second, "seconds": time.Second,
		"m": time.Minute, "min": time.Minute, "mins": time.Minute, "minute": time.Minute, "minutes": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hrs": time.Hour, "hour": time.Hour, "hours": time.Hour,
		"d": day, "day": day, "days": day,
	}
)

// UnmarshalText refuses a number with no unit, other than 0.
func (d *Duration) UnmarshalText(text []byte) error {
	// Fields also knows the no-break space of text from a web page.
	rest := strings.ToLower(strings.Join(strings.Fields(string(text)), " "))
	if rest == "forever" {
		*d = Forever
		return nil
	}
	if n, err := strconv.ParseFloat(rest, 64); err == nil && n == 0 {
		*d = 0
		return nil
	} else if err == nil && n > 0 && !math.IsInf(n, 0) {
		return fmt.Errorf("%s has no unit: write %[1]ss, %[1]sm or %[1]sh", rest)
	}
	var total float64
	for more := true; more; more = rest != "" {
		part := durationPart.FindStringSubmatch(rest)
		if part == nil || durationUnits[part[2]] == 0 {
			return fmt.Errorf("%q is not a duration: write one like 90s, 5m, 1h30m or 2d", text)
		}
		n, _ := strconv.ParseFloat(part[1], 64) // Too large a number gives +Inf, which is refused below.
		total += n * float64(durationUnits[part[2]])
		rest = rest[len(part[0]):]
	}
	if total > float64(longest) {
		return fmt.Errorf("%s is longer than a year", text)
	}
	*d = Duration(math.Round(total))
	return nil
}

// MarshalText gives the form of String.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// String leaves out zero parts at the end: 1h, not 1h0m0s.
func (d Duration) String() string {
	if d == Forever {
		return "forever"
	}
	return text.ExactDuration(d.Std())
}

// Std converts to a time.Duration.
func (d Duration) Std() time.Duration { return time.Duration(d) }

// URL is a field that holds an absolute URL, or a path from "/" on the
// cluster's Serve endpoint. A ${{ }} value after its "?" is query-escaped.
type URL string

// Shell is a field that holds a script for sh. A ${{ }} value within it is
// data: the shell does not interpret its quotes or operators.
type Shell string

// Path is a field that names a file or folder, relative to the test file. It is
// shipped with the run, and by the time the step runs the value is relative to
// the folder "files" in the run's Workspace.
type Path string

func contains(folder, file Path) bool {
	relative, err := filepath.Rel(string(folder), string(file))
	return err == nil && filepath.IsLocal(relative)
}
