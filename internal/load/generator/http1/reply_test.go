package http1

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	plain   = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
	chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1;a=b\r\no\r\n1\r\nk\r\n0\r\nSum: 1\r\n\r\n"
)

// framed is what a parser makes of the bytes of a connection. It is zero for an error.
type framed struct {
	status int
	body   string
	closes bool
	unread int
}

// held is a Sink.
type held struct {
	status       int
	header, body []byte
}

func (h *held) Begin(status int, header []byte) { *h = held{status, header, h.body[:0]} }
func (h *held) Take(body []byte)                { h.body = append(h.body, body...) }

func framedByUs(data []byte, toHead bool, piece int) (framed, error) {
	var r Reply
	var got held
	r.Reset(toHead, &got)
	unread := 0
	for part := range slices.Chunk(data, piece) {
		rest, err := r.Feed(part)
		if err != nil {
			return framed{}, err
		}
		unread += len(rest)
	}
	if r.part != complete {
		if err := r.Closed(); err != nil {
			return framed{}, err
		}
	}
	return framed{got.status, string(got.body), r.closes, unread}, nil
}

// framedByNetHTTP also says whether the input is one on which the two differ by design.
func framedByNetHTTP(data []byte, toHead bool) (f framed, differs bool) {
	request, source := &http.Request{Method: http.MethodGet}, bytes.NewReader(data)
	if toHead {
		request.Method = http.MethodHead
	}
	reader := bufio.NewReaderSize(source, len(data)+16)
	for {
		response, err := http.ReadResponse(reader, request)
		if err != nil {
			// We do not read the Trailer header.
			return framed{}, strings.Contains(err.Error(), "bad trailer key")
		}
		// We take only HTTP/1, and statuses from 100.
		if response.ProtoMajor != 1 || response.StatusCode < 100 {
			return framed{}, false
		}
		body, err := io.ReadAll(response.Body)
		if _ = response.Body.Close(); err != nil {
			// We take trailers that end in bare line feeds, and any amount of chunk extensions.
			text := err.Error()
			return framed{}, strings.Contains(text, "suspiciously long trailer") || strings.Contains(text, "unexpected EOF reading trailer") && bytes.HasSuffix(data, []byte("\r\n\n")) ||
				strings.Contains(text, "too much non-data") || strings.Contains(text, "line too long")
		}
		if switches := response.StatusCode == http.StatusSwitchingProtocols; switches || response.StatusCode >= 200 {
			return framed{response.StatusCode, string(body), response.Close || switches, reader.Buffered() + source.Len()}, false
		}
	}
}

func FuzzRepliesAreFramedAsByNetHTTP(f *testing.F) {
	for _, seed := range []string{
		plain, chunked,
		"HTTP/1.1 200\nContent-Length:\n\t 2\ncontent-length:2 \n\nok",
		"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: Chunked\r\nTrailer: Sum\r\n\r\nA \r\n0123456789\r\n00\r\n\r\n",
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\n\r\n",
		"HTTP/1.1 503 Busy\r\nConnection: x, Close\r\nContent-Length: 9223372036854775807\r\n\r\nok",
		"HTTP/1.0 200 OK\r\nConnection: keep-alive\r\nTransfer-Encoding: chunked\r\nContent-Length: 2\r\n\r\nok",
		"HTTP/1.0 200 OK\r\n\r\nok",
		"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n",
		"HTTP/1.1 101 Switching Protocols\r\n\r\n",
		"HTTP/1.1 204 No Content\r\nTransfer-Encoding: chunked\r\n\r\n",
		"HTTP/1.1 304 Not Modified\r\nContent-Length: 2\r\n\r\n",
		"SSH-2.0\r\n",
	} {
		f.Add([]byte(seed), true, uint8(2))
		f.Add([]byte(seed), false, uint8(0))
		f.Add([]byte(seed+plain), false, uint8(6))
	}
	f.Fuzz(func(t *testing.T, data []byte, toHead bool, piece uint8) {
		whole, err := framedByUs(data, toHead, len(data)+1)
		inPieces, _ := framedByUs(data, toHead, int(piece)+1)
		require.Equal(t, whole, inPieces)
		if theirs, differs := framedByNetHTTP(data, toHead); !differs && len(data) < longestHead {
			require.Equal(t, theirs, whole, "our error: %v", err)
		}
	})
}

func TestEndlessHeadersAreRefused(t *testing.T) {
	for _, endless := range []string{"x", "A: b\r\n", "\r\nHTTP/1.1 100 Continue\r\n"} {
		_, err := framedByUs([]byte("HTTP/1.1 100 Continue\r\n"+strings.Repeat(endless, longestHead)), false, 1000)
		assert.ErrorIs(t, err, errLongHead)
	}
}

func TestReadingAllocatesNothing(t *testing.T) {
	for _, reply := range []string{plain, chunked} {
		var r Reply
		data, got := []byte(reply), &held{}
		assert.Zero(t, testing.AllocsPerRun(10, func() {
			r.Reset(false, got)
			_, _ = r.Feed(data[:20])
			_, _ = r.Feed(data[20:])
		}))
		assert.True(t, r.Complete())
	}
}

func TestTheSinkGetsTheFinalHeaderUnfolded(t *testing.T) {
	var r Reply
	var got held
	r.Reset(false, &got)
	_, err := r.Feed([]byte("HTTP/1.1 103 Hints\r\nLink: a\r\n\r\nHTTP/1.1 200 OK\r\nA: b\r\n c\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nSum: 1\r\n\r\n"))
	require.NoError(t, err)
	assert.Equal(t, "A: b c\nTransfer-Encoding: chunked\n", string(got.header))
}
