package stats

import (
	"bufio"
	"bytes"
	"io"
	"regexp"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxLineBytes = 1 << 20

// newLineScanner streams the lines of UTF-8 or UTF-16 text, with any line ending.
func newLineScanner(r io.Reader) *bufio.Scanner {
	scanner := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(&sniffingDecoder{})))
	scanner.Buffer(nil, maxLineBytes)
	scanner.Split(splitLines)
	return scanner
}

// sniffingDecoder decodes text that has no byte order mark. Reports and logs
// start with ASCII, which in UTF-16 has a zero byte on one side.
type sniffingDecoder struct{ decoder *encoding.Decoder }

func (s *sniffingDecoder) Reset() { s.decoder = nil }

func (s *sniffingDecoder) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	if s.decoder == nil {
		switch {
		case len(src) < 2 && !atEOF:
			return 0, 0, transform.ErrShortSrc
		case len(src) >= 2 && src[0] != 0 && src[1] == 0:
			s.decoder = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()
		case len(src) >= 2 && src[0] == 0 && src[1] != 0:
			s.decoder = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder()
		default:
			s.decoder = unicode.UTF8.NewDecoder()
		}
	}
	return s.decoder.Transform(dst, src, atEOF)
}

// splitLines ends a line at LF, CRLF or a lone CR, which progress bars leave in logs.
func splitLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := bytes.IndexAny(data, "\r\n")
	switch {
	case end < 0 && atEOF && len(data) > 0:
		return len(data), data, nil
	case end < 0, data[end] == '\r' && end+1 == len(data) && !atEOF:
		return 0, nil, nil
	case bytes.HasPrefix(data[end:], []byte("\r\n")):
		return end + 2, data[:end], nil
	}
	return end + 1, data[:end], nil
}

var terminalCode = regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|\(B)`)

// plainText drops colour codes and reduces all white space to single spaces between words.
func plainText(line string) string {
	return strings.Join(strings.Fields(terminalCode.ReplaceAllString(line, "")), " ")
}
