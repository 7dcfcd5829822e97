package report

import (
	"fmt"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/text"
)

// A comment on GitHub holds 65,536 characters. No table takes all of them from those after it.
const (
	commentBytes = 60_000
	tableBytes   = 15_000
)

// comment is Markdown in which every text from a user or a program is code: an escape
// would still leave mentions, references and links to GitHub.
type comment struct {
	strings.Builder
	cut bool
}

// block adds a paragraph, if it fits.
func (c *comment) block(format string, args ...any) {
	text := strings.TrimSpace(fmt.Sprintf(format, args...))
	if c.Len()+len(text) > commentBytes {
		c.cut = true
	} else if text != "" {
		c.WriteString(text + "\n\n")
	}
}

func (c *comment) list(items []string, quote func(string) string) {
	var text strings.Builder
	for _, item := range items {
		text.WriteString("- " + quote(item) + "\n")
	}
	c.block("%s", &text)
}

func (c *comment) table(title, heads string, rows int, row func(int) []string) {
	if rows == 0 {
		return
	}
	text := fmt.Sprintf("### %s\n\n| %s |\n|%s\n", title, heads, strings.Repeat("---|", strings.Count(heads, "|")+1))
	for i := range rows {
		cells := row(i)
		for j := range cells {
			cells[j] = strings.ReplaceAll(cells[j], "|", `\|`)
		}
		line := "| " + strings.Join(cells, " | ") + " |\n"
		if len(text)+len(line) > tableBytes {
			text, c.cut = text+fmt.Sprintf("\n%s more.", count(rows-i)), true
			break
		}
		text += line
	}
	c.block("%s", text)
}

func code(text string) string { return codeUpTo(text, longestValue) }

func codeUpTo(s string, bytes int) string {
	if s = text.Clip(text.OneLine(text.Printable(s)), bytes); s == "" {
		return ""
	}
	fence := "`" + backticks(s)
	if fence != "`" {
		s = " " + s + " "
	}
	return fence + s + fence
}

// backticks gives the longest run of them in a text.
func backticks(text string) (longest string) {
	for _, run := range strings.FieldsFunc(text, func(r rune) bool { return r != '`' }) {
		longest = max(longest, run)
	}
	return longest
}

func codePairs(pairs []pair) string {
	var parts []string
	for _, p := range pairs {
		parts = append(parts, code(p.Name+"="+p.Value))
	}
	return strings.Join(parts, " ")
}
