// Package markdown keeps users' text from being read as markup in the Temporal UI.
package markdown

import (
	"regexp"
	"strings"
)

var markup = regexp.MustCompile("[][\\\\`*<>|&~#!]|\\b_|_\\b")

// Text gives one line that shows as it is written.
func Text(text string) string {
	return markup.ReplaceAllString(strings.Join(strings.Fields(text), " "), `\$0`)
}
