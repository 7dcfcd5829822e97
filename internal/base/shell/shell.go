// Package shell keeps text from being interpreted by sh.
package shell

import (
	"regexp"
	"strings"
)

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_./:=@%+,-]+$`)

// IsPlain says whether text means the same to the shell wherever it stands.
func IsPlain(text string) bool { return plainWord.MatchString(text) }

// Word gives text as one word, in quotes unless it is plain.
func Word(text string) string {
	if IsPlain(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
