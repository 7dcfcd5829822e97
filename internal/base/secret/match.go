package secret

import (
	"fmt"
	"html"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	// escapeStarts are the bytes with which another spelling of a character can begin.
	escapeStarts = `%\&+`
	// rayDollar is how a job's variables spell a dollar sign, and so how Ray logs it.
	rayDollar = "${0_LONGHAUL_DOLLAR}"
)

var controlLetters = map[rune]string{'\a': "a", '\b': "b", '\f': "f", '\n': "n", '\r': "r", '\t': "t", '\v': "v"}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// isPlain is true of the characters that no encoder escapes.
func isPlain(c byte) bool { return isDigit(c) || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' }

// match says how many bytes of a secret a text begins with, and the size of those in the
// text. Encoders disagree on what they escape, so each character may have any spelling.
func match(text, secret string) (size, matched int) {
	var buffers [2][8]int
	ends, next := append(buffers[0][:0], 0), buffers[1][:0]
	for matched < len(secret) {
		_, width := utf8.DecodeRuneInString(secret[matched:])
		next = next[:0]
		for _, end := range ends {
			spellings(text[end:], secret[matched:matched+width], func(length int) {
				if !slices.Contains(next, end+length) {
					next = append(next, end+length)
				}
			})
		}
		if len(next) == 0 {
			break
		}
		ends, next, matched = next, ends, matched+width
	}
	return slices.Max(ends), matched
}

// spellings calls found with the length of each spelling of a character that a text begins
// with: as it is, or escaped for a URL, JSON, Go, Python or HTML, also several times over.
func spellings(text, char string, found func(length int)) {
	if strings.HasPrefix(text, char) {
		found(len(char))
	}
	if text == "" || isPlain(char[0]) {
		return
	}
	r, _ := utf8.DecodeRuneInString(char)
	try := func(length int, ok bool) {
		if ok {
			found(length)
		}
	}
	switch text[0] {
	case '+', ' ':
		try(1, unicode.IsSpace(r))
	case '$':
		try(len(rayDollar), r == '$' && strings.HasPrefix(text, rayDollar))
	case '&':
		end := strings.IndexByte(text[:min(len(text), 10)], ';') + 1
		try(end, html.UnescapeString(text[:end]) == char)
	case '%':
		try(escapes(text, "%%%02x", []byte(char)))
		try(escapes(text, "%%25%02x", []byte(char)))
	case '\\':
		slashes := leadingSlashes(text)
		for n := 2; r == '\\' && n <= slashes; n *= 2 {
			found(n)
		}
		try(slashes+len(char), strings.HasPrefix(text[slashes:], char))
		try(slashes+1, controlLetters[r] != "" && strings.HasPrefix(text[slashes:], controlLetters[r]))
		try(escapes(text, `\u%04x`, utf16.Encode([]rune{r})))
		try(escapes(text, `\U%08x`, []rune{r}))
		try(escapes(text, `\x%02x`, []byte(char)))
	}
}

// leadingSlashes counts the backslashes of a text that has been quoted up to four times.
func leadingSlashes(text string) int {
	text = text[:min(len(text), 16)]
	return len(text) - len(strings.TrimLeft(text, `\`))
}

// escapes says whether a text begins with each unit in a format, and how long that is.
func escapes[U byte | uint16 | rune](text, format string, units []U) (length int, ok bool) {
	for _, unit := range units {
		length += max(leadingSlashes(text[length:])-1, 0)
		want := fmt.Sprintf(format, unit)
		if len(text) < length+len(want) || !strings.EqualFold(text[length:length+len(want)], want) {
			return 0, false
		}
		length += len(want)
	}
	return length, true
}
