package rayapi

import (
	"regexp"
	"slices"
	"strings"
)

var (
	colour    = regexp.MustCompile(`\x1b\[[0-9;]*m`)
	exception = regexp.MustCompile(`^[A-Za-z_][\w.]*(Error|Exception|Exit|Interrupt)\b`)
)

// Gist reduces one of Ray's messages to a line. Of a traceback, that is the
// last exception, which is the user's own.
func Gist(message string) string {
	const longest = 400
	lines := strings.Split(strings.TrimSpace(colour.ReplaceAllString(message, "")), "\n")
	if slices.ContainsFunc(lines, func(line string) bool { return strings.HasPrefix(line, `  File "`) }) {
		start := len(lines) - 1
		for i, line := range lines {
			if exception.MatchString(line) {
				start = i
			}
		}
		lines = lines[start:]
	}
	gist := strings.Join(strings.Fields(strings.Join(lines, " ")), " ")
	if len(gist) > longest {
		gist = strings.ToValidUTF8(gist[:longest], "") + "…"
	}
	return gist
}
