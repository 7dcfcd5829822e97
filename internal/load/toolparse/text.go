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

// splitCells appends at most limit cells of a CSV line to cells, without the
// spaces and quotes around them. They share the line's memory, so a doubled
// quote stays doubled. A quote that never closes runs to the end of the line.
func splitCells(cells [][]byte, line []byte, delimiter byte, limit int) [][]byte {
	for more := true; more && len(cells) < limit; {
		for len(line) > 0 && line[0] == ' ' {
			line = line[1:]
		}
		quoted := quotedLength(line)
		cell := line
		end := bytes.IndexByte(line[quoted:], delimiter)
		more = end >= 0
		if more {
			cell, line = line[:quoted+end], line[quoted+end+1:]
		}
		cell = bytes.TrimSpace(cell)
		if quoted > 0 {
			cell = bytes.TrimSpace(bytes.TrimSuffix(cell[1:], []byte(`"`)))
		}
		cells = append(cells, cell)
	}
	return cells
}

// quotedLength is the length of the quoted text that starts the line, or 0.
func quotedLength(line []byte) int {
	length := 0
	for length < len(line) && line[length] == '"' {
		end := bytes.IndexByte(line[length+1:], '"')
		if end < 0 {
			return len(line)
		}
		length += end + 2
	}
	return length
}
