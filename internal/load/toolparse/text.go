package toolparse

import (
	"bufio"
	"bytes"
	"io"

	"github.com/longhaul-tests/longhaul/internal/base/text"
)

const maxLineBytes = 1 << 20

// lineScanner streams the lines of UTF-8 or UTF-16 text, with any line ending.
type lineScanner struct {
	*bufio.Scanner
	// unterminated says that the input ended in the current line.
	unterminated bool
}

func newLineScanner(r io.Reader) *lineScanner {
	const bufferBytes = 64 << 10
	s := &lineScanner{Scanner: bufio.NewScanner(text.NewReader(r))}
	s.Buffer(make([]byte, bufferBytes), maxLineBytes)
	s.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		advance, line := splitLine(data, atEOF)
		s.unterminated = advance == len(line)
		return advance, line, nil
	})
	return s
}

// splitLine ends a line at LF, CRLF, a lone CR, which progress bars leave in
// logs, or CR CR LF, which Locust writes on Windows.
func splitLine(data []byte, atEOF bool) (advance int, line []byte) {
	end := lineEnd(data)
	if end < len(data) && data[end] == '\n' {
		return end + 1, data[:end]
	}
	line, found := data[:end], end < len(data)
	const longestEnding = "\r\r\n"
	rest := data[len(line):]
	switch {
	case bytes.HasPrefix(rest, []byte("\r\n")):
		return len(line) + 2, line
	case bytes.HasPrefix(rest, []byte(longestEnding)):
		return len(line) + 3, line
	case len(data) == 0, !atEOF && bytes.HasPrefix([]byte(longestEnding), rest):
		return 0, nil
	case found:
		return len(line) + 1, line
	}
	return len(line), line
}

// lineEnd gives the place of the first CR or LF, or len(data). It looks a piece
// at a time, or text with only one of them would be searched to its end for each line.
func lineEnd(data []byte) int {
	const pieceBytes = 512
	for start := 0; start < len(data); start += pieceBytes {
		piece := data[start:min(start+pieceBytes, len(data))]
		feed := bytes.IndexByte(piece, '\n')
		if feed >= 0 {
			piece = piece[:feed]
		}
		if carriage := bytes.IndexByte(piece, '\r'); carriage >= 0 {
			return start + carriage
		} else if feed >= 0 {
			return start + feed
		}
	}
	return len(data)
}

// plainText drops colour codes and reduces all white space to single spaces between words.
func plainText(line string) string {
	return text.OneLine(text.StripANSI(line))
}
