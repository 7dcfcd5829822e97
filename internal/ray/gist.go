package ray

import (
	"regexp"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/text"
)

var exception = regexp.MustCompile(`^[A-Za-z_][\w.]*(Error|Exception|Exit|Interrupt)\b`)

// Gist reduces one of Ray's messages to a line. Of a traceback, that is the
// last exception, which is the user's own.
func Gist(message string) string {
	const longest = 400
	lines := strings.Split(strings.TrimSpace(text.StripANSI(message)), "\n")
	if slices.ContainsFunc(lines, func(line string) bool { return strings.HasPrefix(line, `  File "`) }) {
		start := len(lines) - 1
		for i, line := range lines {
			if exception.MatchString(line) {
				start = i
			}
		}
		lines = lines[start:]
	}
	return text.Clip(text.OneLine(strings.Join(lines, " ")), longest)
}

// LastWords reduces the end of a log to a line: its last exception, or else its last lines.
func LastWords(log string) string {
	// What Python prints while it shuts down comes after the cause.
	if before, _, _ := strings.Cut(log, "\nException ignored "); strings.Contains(before, "\n  File \"") {
		log = before
	}
	if strings.Contains(log, "\n  File \"") {
		return Gist(log)
	}
	lines := slices.DeleteFunc(strings.Split(log, "\n"), func(line string) bool { return strings.TrimSpace(line) == "" })
	return Gist(strings.Join(lines[max(len(lines)-2, 0):], "\n"))
}
