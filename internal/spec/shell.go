package spec

import (
	"fmt"
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/longhaul-tests/longhaul/internal/base/shell"
)

// joinShell puts any value that is not a plain word in a shell variable, and
// refers to that. The shell never parses the result of an expansion, so the
// value cannot run even where the quoting around it is misjudged.
func joinShell(texts, values []string) (string, error) {
	variable := func(i int) string { return fmt.Sprintf("longhaul_value_%d", i+1) }
	words := make([]string, len(values))
	for i, value := range values {
		words[i] = value
		if !shell.IsPlain(value) {
			words[i] = "${" + variable(i) + "}"
		}
	}
	word := func(i int) string { return words[i] }
	// The script with bare references tells which quotes each of them needs.
	file, unparsed := syntax.NewParser().Parse(strings.NewReader(join(texts, word)), "")

	var assignments strings.Builder
	end := 0
	for i, value := range values {
		start := end + len(texts[i])
		end = start + len(words[i])
		switch {
		case shell.IsPlain(value):
			continue
		case unparsed != nil:
			return "", fmt.Errorf("the value %.40q cannot be filled in, since the script has a syntax error at %w", value, unparsed)
		case activeSubscript.MatchString(value) && arithmetic.MatchString(strings.Join(texts, "")):
			return "", fmt.Errorf("the value %.40q could run as a command in the arithmetic of this script", value)
		}
		before, after, expands := quotesAt(file, uint(start))
		if !expands {
			return "", fmt.Errorf("the value %.40q cannot be filled in within a quoted here-document: "+
				"pass it in env, or take the quotes off the word after <<", value)
		}
		words[i] = before + words[i] + after
		fmt.Fprintf(&assignments, "%s=%s; ", variable(i), shell.Word(value))
	}
	return assignments.String() + join(texts, word), nil
}

// There is one exception: where bash takes a value as a number or a variable's name, it
// runs the commands in a subscript, as in a[$(date)].
var (
	activeSubscript = regexp.MustCompile("(?s)\\w\\[.*[$`(]")
	arithmetic      = regexp.MustCompile(`\(\(|[$\w\[]\[|\$\{(!|\w+:[^-=?+])|=\(|\s-v\s|\b(let|declare|typeset|local|read|unset)\s`)
)

// quotesAt gives what must stand around a variable at an offset, for it to expand to one word.
func quotesAt(file *syntax.File, offset uint) (before, after string, expands bool) {
	before, after, expands = `"`, `"`, true
	encloses := func(n syntax.Node) bool { return n.Pos().Offset() <= offset && offset < n.End().Offset() }
	// An outer node comes before those within it, so the innermost has the last word.
	for n := range syntax.Preorder(file) {
		switch n := n.(type) {
		case *syntax.Redirect:
			if n.Hdoc != nil && encloses(n.Hdoc) {
				before, after, expands = "", "", n.Word.Lit() != "" && !strings.Contains(n.Word.Lit(), `\`)
			}
		case *syntax.DblQuoted:
			if encloses(n) {
				before, after = "", ""
			}
		case *syntax.CmdSubst:
			if encloses(n) {
				before, after = `"`, `"`
			}
		case *syntax.SglQuoted:
			if encloses(n) && n.Dollar {
				before, after = `'"`, `"$'`
			} else if encloses(n) {
				before, after = `'"`, `"'`
			}
		}
	}
	return before, after, expands
}
