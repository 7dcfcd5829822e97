package http1

import (
	"bytes"
	"math"

	"golang.org/x/net/http/httpguts"
)

// field tells the headers that frame a reply from the others.
type field uint8

const (
	noField field = iota
	otherField
	lengthField
	codingField
	connectionField
)

// head is what a reply's status line and headers say about it.
type head struct {
	status                             int
	http10, keepAlive, closes, chunked bool
	// lengthDigits is 0 if there is no Content-Length.
	length       uint64
	lengthDigits int
	// field is the latest header. If it frames the reply, its value is held until
	// the next one begins, because a folded line may add to it.
	field field
	value []byte
}

// inName allows spaces, as net/http does.
var inName, inValue = func() (name, value [256]bool) {
	for c := range 256 {
		name[c] = c == ' ' || httpguts.IsTokenRune(rune(c))
		value[c] = c == '\t' || c >= ' ' && c != 0x7f
	}
	return name, value
}()

func (h *head) takeStatus(line []byte) error {
	const version = len("HTTP/1.1 ")
	if len(line) < version || string(line[:7]) != "HTTP/1." || !isDigit(line[7]) || line[8] != ' ' {
		return errNotHTTP
	}
	code := line[version:]
	for len(code) > 0 && code[0] == ' ' {
		code = code[1:]
	}
	if len(code) < 3 || len(code) > 3 && code[3] != ' ' {
		return errNotHTTP
	}
	status, ok := decimal(code[:3])
	if !ok || status < 100 {
		return errNotHTTP
	}
	*h = head{status: int(status), http10: line[7] == '0', value: h.value}
	return nil
}

// takeField reads a line that is not empty. A trailer does not frame the reply.
func (h *head) takeField(line []byte, frames bool) error {
	value := line
	if isBlank(line[0]) {
		if h.field == noField {
			return errBadHeader
		}
	} else {
		colon := 0
		for colon < len(line) && inName[line[colon]] {
			colon++
		}
		if colon == 0 || colon == len(line) || line[colon] != ':' {
			return errBadHeader
		}
		if err := h.endField(); err != nil {
			return err
		}
		if value = line[colon+1:]; frames {
			h.field = fieldNamed(line[:colon])
		}
	}
	for _, c := range value {
		if !inValue[c] {
			return errBadHeader
		}
	}
	if h.field != otherField {
		h.value = append(append(h.value, ' '), trimBlanks(value)...)
	}
	return nil
}

func fieldNamed(name []byte) field {
	switch {
	case isWord(name, "content-length"):
		return lengthField
	case isWord(name, "connection"):
		return connectionField
	case isWord(name, "transfer-encoding"):
		return codingField
	default:
		return otherField
	}
}

func (h *head) endField() error {
	ended := h.field
	if h.field = otherField; ended <= otherField {
		return nil
	}
	value := trimBlanks(h.value)
	h.value = h.value[:0]
	switch {
	case ended == lengthField:
		length, ok := decimal(value)
		if !ok || h.lengthDigits > 0 && (length != h.length || len(value) != h.lengthDigits) {
			return errBadLength
		}
		h.length, h.lengthDigits = length, len(value)
	case ended == connectionField:
		for more := true; more; {
			var option []byte
			option, value, more = bytes.Cut(value, []byte(","))
			option = trimBlanks(option)
			h.closes, h.keepAlive = h.closes || isWord(option, "close"), h.keepAlive || isWord(option, "keep-alive")
		}
	case h.http10: // It has no codings.
	case h.chunked || !isWord(value, "chunked"):
		return errBadCoding
	default:
		h.chunked = true
	}
	return nil
}

// isWord compares with a word in lower case, ignoring the case of ASCII letters only.
func isWord(text []byte, word string) bool {
	if len(text) != len(word) {
		return false
	}
	for i, c := range text {
		if c >= 'A' && c <= 'Z' {
			c += 'a' - 'A'
		}
		if c != word[i] {
			return false
		}
	}
	return true
}

func decimal(digits []byte) (n uint64, ok bool) {
	for _, c := range digits {
		if !isDigit(c) || n > math.MaxInt64/10 {
			return 0, false
		}
		n = n*10 + uint64(c-'0')
	}
	return n, len(digits) > 0 && n <= math.MaxInt64
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }
func isBlank(c byte) bool { return c == ' ' || c == '\t' }

func trimBlanks(text []byte) []byte {
	for len(text) > 0 && isBlank(text[0]) {
		text = text[1:]
	}
	return trimBlanksRight(text)
}

func trimBlanksRight(text []byte) []byte {
	for len(text) > 0 && isBlank(text[len(text)-1]) {
		text = text[:len(text)-1]
	}
	return text
}
