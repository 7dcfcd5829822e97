// Package textfile turns the bytes of a user's file into UTF-8.
package textfile

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode gives the text of the file called name as UTF-8 with no byte order
// mark. It reads UTF-8 and UTF-16, and leaves line endings as they are. Anything
// else is an [Error].
func Decode(name string, content []byte) ([]byte, error) {
	if decoder, mark := detect(content); decoder == nil {
		content = content[mark:]
	} else {
		content, _ = decoder.Bytes(content[mark:]) // It marks what it cannot decode, and never fails.
	}
	for offset := 0; offset < len(content); {
		c, size := utf8.DecodeRune(content[offset:])
		if c == 0 || c == utf8.RuneError && size == 1 {
			return nil, &Error{name, Line(content, offset)}
		}
		offset += size
	}
	return content, nil
}

// Error is the first line of a file that is in another encoding, or is not text.
type Error struct {
	Name string
	Line int
}

// Cause is the message without its place.
func (e *Error) Cause() string { return "the text is not UTF-8: save the file with that encoding" }

func (e *Error) Error() string { return fmt.Sprintf("%s:%d: %s", e.Name, e.Line, e.Cause()) }

// NewReader is Decode for a stream, such as a log. It passes on bytes that are not UTF-8.
func NewReader(r io.Reader) io.Reader {
	buffered := bufio.NewReader(r)
	start, err := buffered.Peek(len(utf8Mark))
	if err != nil {
		// Peek has used up the error, which the caller must still see.
		return io.MultiReader(bytes.NewReader(start), failedReader{err})
	}
	decoder, mark := detect(start)
	_, _ = buffered.Discard(mark) // These bytes are in the buffer.
	if decoder == nil {
		return buffered
	}
	return transform.NewReader(buffered, decoder)
}

type failedReader struct{ err error }

func (r failedReader) Read([]byte) (int, error) { return 0, r.err }

const utf8Mark = "\ufeff"

// detect gives a nil decoder for UTF-8, and the length of the byte order mark.
// With no mark, UTF-16 shows by the zero byte of its first character.
func detect(start []byte) (_ *encoding.Decoder, mark int) {
	utf16 := func(order unicode.Endianness) *encoding.Decoder {
		return unicode.UTF16(order, unicode.IgnoreBOM).NewDecoder()
	}
	switch {
	case bytes.HasPrefix(start, []byte(utf8Mark)):
		return nil, len(utf8Mark)
	case bytes.HasPrefix(start, []byte("\xff\xfe")):
		return utf16(unicode.LittleEndian), 2
	case bytes.HasPrefix(start, []byte("\xfe\xff")):
		return utf16(unicode.BigEndian), 2
	case len(start) >= 2 && start[0] != 0 && start[1] == 0:
		return utf16(unicode.LittleEndian), 0
	case len(start) >= 2 && start[0] == 0 && start[1] != 0:
		return utf16(unicode.BigEndian), 0
	}
	return nil, 0
}

// Line gives the line, from 1, of the byte at offset. A line ends at LF, CRLF or a lone CR.
func Line(text []byte, offset int) int {
	line := 1
	for i, c := range text[:min(max(offset, 0), len(text))] {
		if c == '\n' || c == '\r' && !bytes.HasPrefix(text[i+1:], []byte("\n")) {
			line++
		}
	}
	return line
}
