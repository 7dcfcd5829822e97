// Package shell keeps text from being interpreted by sh.
package shell

import (
	"regexp"
	"slices"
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

// Command joins groups of words so that the shell splits them in the same way.
func Command(groups ...[]string) string {
	words := slices.Concat(groups...)
	for i, word := range words {
		words[i] = Word(word)
	}
	return strings.Join(words, " ")
}
