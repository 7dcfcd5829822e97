package spec

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/shell"
)

// joinShell puts any value that is not a plain word in a shell variable, and
// refers to that. The shell never parses the result of an expansion, so the
// value cannot run even where the quoting around it is misjudged.
func joinShell(texts, values []string) string {
	var assignments strings.Builder
	var quoting shellQuoting
	script := join(texts, func(i int) string {
		if i == 0 {
			quoting.scan("\n" + texts[i]) // A # in the first column starts a comment too.
		} else {
			quoting.scan(texts[i])
		}
		if shell.IsPlain(values[i]) {
			return values[i]
		}
		name := fmt.Sprintf("longhaul_value_%d", i+1)
		fmt.Fprintf(&assignments, "%s=%s; ", name, shell.Word(values[i]))
		switch quoting.innermost() {
		case '"', heredoc:
			return "${" + name + "}"
		case '\'':
			return `'"${` + name + `}"'`
		default:
			return `"${` + name + `}"`
		}
	})
	return assignments.String() + script
}

const heredoc = '<'

var heredocStart = regexp.MustCompile(`^<<-?\s*['"\\]?([A-Za-z_]\w*)['"]?`)

// shellQuoting follows a script far enough to say what encloses its end: a
// quote, a parenthesis, a comment or a here-document.
type shellQuoting struct {
	open []byte
	// terminator ends the here-document that is open, or that starts on the next line.
	terminator string
}

func (q *shellQuoting) innermost() byte {
	if len(q.open) == 0 {
		return 0
	}
	return q.open[len(q.open)-1]
}

func (q *shellQuoting) scan(text string) {
	push := func(c byte) { q.open = append(q.open, c) }
	pop := func() { q.open = q.open[:len(q.open)-1] }
	for i := 0; i < len(text); i++ {
		switch c, in := text[i], q.innermost(); {
		case in == heredoc:
			if line, _, _ := strings.Cut(text[i+1:], "\n"); c == '\n' && strings.TrimLeft(line, "\t") == q.terminator {
				q.terminator = ""
				pop()
			}
		case in == '\'' && c == '\'', in == '"' && c == '"', in == '(' && c == ')', in == '#' && c == '\n':
			pop()
		case in == '\'' || in == '#':
		case c == '\\':
			i++
		case c == '(' && (in != '"' || i > 0 && text[i-1] == '$'):
			push(c)
		case in == '"':
		case c == '\'' || c == '"', c == '#' && i > 0 && strings.IndexByte(" \t\n", text[i-1]) >= 0:
			push(c)
		case c == '\n' && q.terminator != "":
			push(heredoc)
		case c == '<':
			if match := heredocStart.FindStringSubmatch(text[i:]); match != nil {
				q.terminator = match[1]
				i += len(match[0]) - 1
			}
		}
	}
}
