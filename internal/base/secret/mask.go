package secret

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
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
