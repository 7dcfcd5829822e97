package spec

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/shell"
)

// joinShell puts any value that is not a plain word in a shell variable, and
// refers to that. The shell never parses the result of an expansion, so the
// value cannot run even where the quoting around it is misjudged.
func joinShell(texts, values []string) (script string, err error) {
	var assignments strings.Builder
	var quoting shellQuoting
	script = join(texts, func(i int) string {
		if i == 0 {
			quoting.scan("\n" + texts[i]) // A # in the first column starts a comment too.
		} else {
			quoting.scan(texts[i])
		}
		if shell.IsPlain(values[i]) {
			return values[i]
		}
		if activeSubscript.MatchString(values[i]) && arithmetic.MatchString(strings.Join(texts, "")) {
			err = fmt.Errorf("the value %.40q could run as a command in the arithmetic of this script", values[i])
		}
		name := fmt.Sprintf("longhaul_value_%d", i+1)
		fmt.Fprintf(&assignments, "%s=%s; ", name, shell.Word(values[i]))
		switch quoting.innermost() {
		case heredoc:
			if quoting.literal {
				err = fmt.Errorf("the value %.40q cannot be filled in within a quoted here-document: pass it in env, or take the quotes off %s", values[i], quoting.terminator)
			}
			fallthrough
		case '"':
			return "${" + name + "}"
		case '\'':
			return `'"${` + name + `}"'`
		default:
			return `"${` + name + `}"`
		}
	})
	return assignments.String() + script, err
}

// There is one exception: where bash takes a value as a number or a variable's name, it
// runs the commands in a subscript, as in a[$(date)].
var (
	activeSubscript = regexp.MustCompile("(?s)\\w\\[.*[$`(]")
	arithmetic      = regexp.MustCompile(`\(\(|[$\w\[]\[|\$\{(!|\w+:[^-=?+])|=\(|\s-v\s|\b(let|declare|typeset|local|read|unset)\s`)
)

const heredoc = '<'

var heredocStart = regexp.MustCompile(`^<<-?\s*(['"\\]?)([A-Za-z_][\w.-]*)['"]?`)

// shellQuoting follows a script far enough to say what encloses its end: a
// quote, a parenthesis, a comment or a here-document.
type shellQuoting struct {
	open []byte
	// terminator ends the here-document that is open, or that starts on the next line.
	terminator string
	// literal says that the shell expands nothing in it.
	literal bool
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
		case in == '\'' && c == '\'', in == '"' && c == '"', in == '(' && c == ')':
			pop()
		case in == '#' && c == '\n':
			pop()
			i-- // The same line break may open a here-document.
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
			i-- // Its first line may be its last.
		case c == '<' && (i == 0 || text[i-1] != '<'):
			if match := heredocStart.FindStringSubmatch(text[i:]); match != nil {
				q.terminator, q.literal = match[2], match[1] != ""
				i += len(match[0]) - 1
			}
		}
	}
}
