// Package http1 reads HTTP/1 replies for the load generator, without blocking or allocating.
package http1

import (
	"bytes"
	"errors"
	"net/http"
)

// longestHead bounds a reply's status lines, headers and trailers together.
const longestHead = 64 << 10

var (
	errNoReply   = errors.New("the service closed the connection without a reply")
	errCutShort  = errors.New("the service closed the connection in the middle of its reply")
	errNotHTTP   = errors.New("the reply is not HTTP/1")
	errLongHead  = errors.New("the reply's headers are longer than 64 KiB")
	errBadHeader = errors.New("the reply has a malformed header")
	errBadLength = errors.New("the reply has a malformed or contradictory Content-Length")
	errBadCoding = errors.New("the reply has a Transfer-Encoding other than chunked")
	errBadChunk  = errors.New("the reply has a malformed chunk")
)

// part is what a reply's next bytes are.
type part uint8

const (
	statusLine part = iota
	headerLine
	sizedBody
	bodyUntilClose
	chunkSizeLine
	chunkBody
	chunkEndLine
	trailerLine
	complete
)

// Sink takes what a reply says.
type Sink interface {
	// Begin has the final status, and a line for each header. The lines last until the next Reset.
	Begin(status int, header []byte)
	// Take has the next bytes of the body, without their framing.
	Take(body []byte)
}

// Reply reads one HTTP/1 reply from pieces of any size. Once its buffers have grown
// it allocates nothing. It frames a reply as net/http does, which a fuzz test checks.
type Reply struct {
	part   part
	toHead bool
	sink   Sink

	head
	// left is what is still to come of a sized body or a chunk.
	left uint64
	// headSize counts towards longestHead.
	headSize int
	// header has the lines so far, unfolded.
	header []byte
	// partial is the start of a line whose end has not come.
	partial []byte
}

// Reset prepares for the reply to a request, which may be HEAD.
func (r *Reply) Reset(toHead bool, sink Sink) {
	r.part, r.toHead, r.sink, r.headSize, r.partial = statusLine, toHead, sink, 0, r.partial[:0]
}

// Feed takes the next bytes. Once the reply is complete, it returns those that follow it.
func (r *Reply) Feed(data []byte) (rest []byte, err error) {
	for len(data) > 0 && r.part != complete && err == nil {
		switch r.part {
		case bodyUntilClose:
			r.sink.Take(data)
			data = nil
		case sizedBody, chunkBody:
			n := min(uint64(len(data)), r.left)
			r.sink.Take(data[:n])
			if data, r.left = data[n:], r.left-n; r.left == 0 && r.part == sizedBody {
				r.part = complete
			} else if r.left == 0 {
				r.part = chunkEndLine
			}
		default:
			data, err = r.feedLine(data)
		}
	}
	return data, err
}

// Closed takes the end of the connection, which completes only a body that has no other end.
func (r *Reply) Closed() error {
	switch {
	case r.part == bodyUntilClose:
		r.part = complete
		return nil
	case r.headSize == 0 && len(r.partial) == 0:
		return errNoReply
	default:
		return errCutShort
	}
}

// Complete says whether the reply has ended.
func (r *Reply) Complete() bool { return r.part == complete }

// Closes says, of a complete reply, that the connection cannot carry another request.
func (r *Reply) Closes() bool { return r.closes }

func (r *Reply) holdHeader(line []byte) {
	if isBlank(line[0]) && len(r.header) > 0 {
		r.header = r.header[:len(r.header)-1]
	}
	r.header = append(append(r.header, line...), '\n')
}

func (r *Reply) feedLine(data []byte) (rest []byte, err error) {
	end := bytes.IndexByte(data, '\n')
	line := data
	if end >= 0 {
		line, rest = data[:end], data[end+1:]
	}
	if r.headSize+len(r.partial)+len(line) > longestHead {
		return nil, errLongHead
	}
	if end < 0 {
		r.partial = append(r.partial, line...)
		return nil, nil
	}
	if len(r.partial) > 0 {
		line = append(r.partial, line...)
		r.partial = line[:0]
	}
	size := len(line) + 1
	hasCR := len(line) > 0 && line[len(line)-1] == '\r'
	if hasCR {
		line = line[:len(line)-1]
	}

	switch r.part {
	case chunkSizeLine:
		return rest, r.takeChunkSize(line, hasCR)
	case chunkEndLine:
		if r.part = chunkSizeLine; !hasCR || len(line) > 0 {
			return nil, errBadChunk
		}
		return rest, nil
	}
	r.headSize += size
	switch {
	case r.part == statusLine:
		r.part, r.header = headerLine, r.header[:0]
		return rest, r.takeStatus(line)
	case len(line) > 0 && r.part == headerLine:
		r.holdHeader(line)
		return rest, r.takeField(line, true)
	case len(line) > 0:
		return rest, r.takeField(line, false)
	case r.part == trailerLine:
		r.part = complete
		return rest, nil
	default:
		return rest, r.beginBody()
	}
}

// beginBody follows RFC 9112, section 6.3.
func (r *Reply) beginBody() error {
	if err := r.endField(); err != nil {
		return err
	}
	r.closes = r.closes || r.http10 && !r.keepAlive
	switch {
	case r.status == http.StatusSwitchingProtocols:
		r.part, r.closes = complete, true
	case r.status < 200:
		r.part = statusLine
		return nil
	case r.toHead || r.status == http.StatusNoContent || r.status == http.StatusNotModified:
		r.part = complete
	case r.chunked:
		r.part = chunkSizeLine
	case r.lengthDigits == 0:
		r.part, r.closes = bodyUntilClose, true
	case r.length == 0:
		r.part = complete
	default:
		r.part, r.left = sizedBody, r.length
	}
	r.sink.Begin(r.status, r.header)
	return nil
}

func (r *Reply) takeChunkSize(line []byte, hasCR bool) error {
	digits, _, _ := bytes.Cut(trimBlanksRight(line), []byte(";"))
	if !hasCR || len(digits) == 0 || len(digits) > 16 || bytes.IndexByte(line, '\r') >= 0 {
		return errBadChunk
	}
	r.left = 0
	for _, c := range digits {
		switch lower := c | 0x20; {
		case isDigit(c):
			r.left = r.left<<4 | uint64(c-'0')
		case lower >= 'a' && lower <= 'f':
			r.left = r.left<<4 | uint64(lower-'a'+10)
		default:
			return errBadChunk
		}
	}
	if r.part = chunkBody; r.left == 0 {
		r.part, r.field = trailerLine, noField
	}
	return nil
}
