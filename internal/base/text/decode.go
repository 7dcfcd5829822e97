package text

import (
	"bytes"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader reads a user's file as UTF-8, or as what its byte order mark says.
// Bytes that are not UTF-8 pass through, for the parser to judge.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// Decode is NewReader for a file in memory.
func Decode(content []byte) []byte {
	decoded, _ := io.ReadAll(NewReader(bytes.NewReader(content))) // Neither memory nor the decoder fails.
	return decoded
}

// LineAt gives the line, from 1, of the byte at offset. A line ends at LF, CRLF or a lone CR.
func LineAt(text []byte, offset int) int {
	line := 1
	for i, c := range text[:min(max(offset, 0), len(text))] {
		if c == '\n' || c == '\r' && !bytes.HasPrefix(text[i+1:], []byte("\n")) {
			line++
		}
	}
	return line
}

// WithLF is Decode with each CRLF and CR as an LF.
func WithLF(content []byte) string {
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(Decode(content)))
}
