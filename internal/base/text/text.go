// Package text decodes, cleans, cuts and formats text for people to read.
package text

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
)

var escapeCode = regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|\(B)`)

// StripANSI removes the codes that colour text or move a terminal's cursor.
func StripANSI(text string) string { return escapeCode.ReplaceAllString(text, "") }

// Printable keeps text from a file, a log or a reply from steering the terminal, and
// from turning around the text that follows it.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' || unicode.Is(unicode.Bidi_Control, r) {
			return unicode.ReplacementChar
		}
		return r
	}, StripANSI(strings.ReplaceAll(text, "\r\n", "\n")))
}

// OneLine turns each run of white space into one space.
func OneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// Prefix keeps at most so many bytes of a text, as valid UTF-8.
func Prefix(text string, bytes int) string {
	return strings.ToValidUTF8(text[:min(len(text), bytes)], "")
}

// Clip keeps at most so many bytes of a text, and marks the cut.
func Clip(text string, bytes int) string {
	if len(text) <= bytes {
		return text
	}
	return Prefix(text, bytes) + "…"
}

// Number gives four significant digits, and more where those would round a
// share just under 1 up to it.
func Number(value float64) string {
	decimals := 0
	if value != 0 {
		decimals = max(3-int(math.Floor(math.Log10(math.Abs(value)))), 0)
	}
	if value > 0.999 && value < 1 {
		decimals = 2 - int(math.Floor(math.Log10(1-value)))
	}
	text := strconv.FormatFloat(value, 'f', min(decimals, 15), 64)
	if strings.Contains(text, ".") {
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	return text
}

// Duration gives tenths of a second below ten seconds, and whole ones from there.
func Duration(d time.Duration) string {
	if d < 10*time.Second {
		return Number(max(d, 0).Round(100*time.Millisecond).Seconds()) + "s"
	}
	return ExactDuration(d.Round(time.Second))
}

// ExactDuration leaves out the zero units at the end: 2h, and not 2h0m0s.
func ExactDuration(d time.Duration) string {
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}
