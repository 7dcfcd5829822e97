package secret

import (
	"cmp"
	"fmt"
	"html"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// cutMark is what an excerpt has where it was cut.
const cutMark = "…"

var (
	// atCut matches what is left of a text at a cut: perhaps half an escape, and a quote.
	atCut = regexp.MustCompile(`^([%\\&$][\w#{%\\]{0,18})?(?:\\*"?` + cutMark + `|$)`)
	// endsInEscape tells the "n" of "\n", or the "0" of "%20", from the end of a word.
	endsInEscape = regexp.MustCompile(`(?:\\[nrt]|%[[:xdigit:]]{2})$`)
)

type span struct{ from, to int }

// Mask replaces each known secret in a text, escaped or not, and what a cut has left of one.
func Mask(text string) string { return MaskRange(text, 0, len(text)) }

// MaskRange gives text[from:to], masked. The text around it shows the secrets that
// reach into it, if it has Reach bytes on each side.
func MaskRange(text string, from, to int) string {
	return replace(text, from, to, find(text, 0))
}

// MaskTable is MaskRange for rows of figures. It leaves whatever could be one.
func MaskTable(text string, from, to int) string {
	return replace(text, from, to, slices.DeleteFunc(find(text, 0), func(s span) bool {
		return strings.Trim(text[s.from:s.to], "0123456789.,-%N/A") == ""
	}))
}

// Reach is the most bytes that a known secret takes in a text.
func Reach() (bytes int) {
	for _, e := range entries() {
		bytes = max(bytes, len(e.value)*len(rayDollar))
	}
	return bytes
}

func replace(text string, from, to int, spans []span) string {
	if len(spans) == 0 {
		return text[from:to]
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	var out strings.Builder
	for _, s := range spans {
		if s.to <= from || s.from >= to {
			continue
		}
		if s.from >= from || out.Len() == 0 {
			out.WriteString(text[from:max(s.from, from)] + Masked)
		}
		from = min(s.to, to)
	}
	return out.String() + text[from:to]
}

// find gives the places of the secrets that have at least so many bytes. They may overlap.
func find(text string, shortest int) (spans []span) {
	for _, e := range entries() {
		if len(e.value) < shortest {
			continue
		}
		spans = append(spans, e.findStarts(text)...)
		if !e.guarded && len(e.value) >= shortestAnywhere {
			spans = append(spans, e.findEnds(text)...)
		}
	}
	return spans
}

// findStarts finds the secret where its start is there.
func (e entry) findStarts(text string) (spans []span) {
	first, short := e.value[0], len(e.value) < shortestAnywhere
	for i := 0; i < len(text); i++ {
		if text[i] != first && (isPlain(first) || strings.IndexByte(escapeStarts, text[i]) < 0) {
			continue
		}
		size, matched := match(text[i:], e.value)
		whole := matched == len(e.value)
		if whole && (!short || standsAlone(text, i, i+size)) {
			spans = append(spans, span{i, i + size})
		} else if !whole && !e.guarded && matched >= shortestPiece {
			if cut := atCut.FindStringSubmatch(text[i+size:]); cut != nil {
				spans = append(spans, span{i, i + size + len(cut[1])})
			}
		}
	}
	return spans
}

// findEnds finds what is left of the secret after a cut.
func (e entry) findEnds(text string) (spans []span) {
	for at := 0; ; {
		next := strings.Index(text[at:], cutMark)
		if next < 0 {
			return spans
		}
		at += next + len(cutMark)
		for lost := range e.value {
			rest := e.value[lost:]
			if size, matched := match(text[at:], rest); matched >= shortestPiece && (matched == len(rest) || atCut.MatchString(text[at+size:])) {
				spans = append(spans, span{at, at + size})
				break
			}
		}
	}
}

// standsAlone says that text[from:to] is no part of a longer word or number.
func standsAlone(text string, from, to int) bool {
	at := func(i int) byte {
		if i < 0 || i >= len(text) {
			return ' '
		}
		return text[i]
	}
	joined := func(own, next, beyond byte) bool {
		return isPlain(own) && (isPlain(next) || next == '_') || isDigit(own) && (next == '.' || next == ':') && isDigit(beyond)
	}
	begins := !joined(at(from), at(from-1), at(from-2)) || endsInEscape.MatchString(text[max(from-3, 0):from])
	return begins && !joined(at(to-1), at(to), at(to+1))
}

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
