package generator

import (
	"bufio"
	"cmp"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/load/reply"
	"github.com/longhaul-tests/longhaul/step"
)

// ending is what a raw server does with the connection after a reply.
type ending int

const (
	keepsOpen ending = iota
	hangsUp
	resets
	// ignores leaves it open, and answers nothing more on it.
	ignores
)

const okReply = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

// exchanges are replies to a request that expects the body "ok", and the cause of failure that each is.
var exchanges = map[string]struct {
	method, reply string
	then          ending
	cause         string
}{
	"plain":                   {"GET", okReply, keepsOpen, ""},
	"padded":                  {"GET", "HTTP/1.1 200\r\ncontent-length:5 \r\n\r\n ok\r\n", keepsOpen, ""},
	"bare line feeds":         {"GET", "HTTP/1.1 200 OK\nContent-Length:\n 2\n\nok", keepsOpen, ""},
	"chunked":                 {"GET", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1;a=b\r\no\r\n1\r\nk\r\n0\r\nSum: 1\r\n\r\n", keepsOpen, ""},
	"chunked with a length":   {"GET", "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: Chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n", keepsOpen, ""},
	"ended by closing":        {"GET", "HTTP/1.1 200 OK\r\n\r\nok", hangsUp, ""},
	"announces its close":     {"GET", "HTTP/1.1 200 OK\r\nConnection: x, Close\r\nContent-Length: 2\r\n\r\nok", ignores, ""},
	"HTTP/1.0":                {"GET", "HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nok", ignores, ""},
	"HTTP/1.0 kept alive":     {"GET", "HTTP/1.0 200 OK\r\nConnection: keep-alive\r\nContent-Length: 2\r\n\r\nok", keepsOpen, ""},
	"after interim replies":   {"GET", "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + okReply, keepsOpen, ""},
	"to HEAD":                 {"HEAD", "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n", keepsOpen, reply.CauseBody},
	"no content":              {"GET", "HTTP/1.1 204 No Content\r\n\r\n", keepsOpen, reply.CauseBody},
	"not modified":            {"GET", "HTTP/1.1 304 Not Modified\r\nContent-Length: 2\r\n\r\n", keepsOpen, "status 304"},
	"another protocol":        {"GET", "HTTP/1.1 101 Switching Protocols\r\nUpgrade: x\r\n\r\n", ignores, "status 101"},
	"a bad status":            {"GET", "HTTP/1.1 503 Busy\r\nContent-Length: 2\r\n\r\nok", keepsOpen, "status 503"},
	"half a head":             {"GET", "HTTP/1.1 200 OK\r\nContent-Le", hangsUp, causeConnection},
	"half a body":             {"GET", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nok", hangsUp, causeConnection},
	"half the chunks":         {"GET", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n", hangsUp, causeConnection},
	"a bad chunk":             {"GET", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nok\r\n0\r\n\r\n", ignores, causeConnection},
	"two lengths":             {"GET", "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Length: 3\r\n\r\nok", ignores, causeConnection},
	"dropped":                 {"GET", "", hangsUp, causeConnection},
	"reset":                   {"GET", "", resets, causeConnection},
	"reset instead of closed": {"GET", "HTTP/1.1 200 OK\r\n\r\nok", resets, causeConnection},
	"not HTTP":                {"GET", "SSH-2.0\r\n", ignores, causeConnection},
	"never answered":          {"GET", "", ignores, causeTimeout},
	"never finished":          {"GET", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nok", ignores, causeTimeout},
	"never closed":            {"GET", "HTTP/1.0 200 OK\r\n\r\nok", ignores, causeTimeout},
}

// rawServer answers each request with the same bytes, in pieces of a size.
type rawServer struct {
	url                 string
	served, connections atomic.Int64
}

func newRawServer(t *testing.T, reply string, piece int, then ending) *rawServer {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	s := &rawServer{url: "http://" + listener.Addr().String()}
	serve := func(conn *net.TCPConn) {
		defer func() { _ = conn.Close() }()
		for reader := bufio.NewReader(conn); ; {
			if _, err := http.ReadRequest(reader); err != nil {
				return
			}
			s.served.Add(1)
			for rest := reply; rest != ""; {
				n, _ := io.WriteString(conn, rest[:min(piece, len(rest))])
				if rest = rest[max(n, 1):]; rest != "" {
					time.Sleep(100 * time.Microsecond) // So that the pieces mostly arrive apart.
				}
			}
			switch then {
			case keepsOpen:
				continue
			case resets:
				_ = conn.SetLinger(0)
			case ignores:
				_, _ = io.Copy(io.Discard, reader)
			}
			return
		}
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			s.connections.Add(1)
			go serve(conn.(*net.TCPConn))
		}
	}()
	return s
}

func TestRepliesAreReadAsHTTPSays(t *testing.T) {
	onBothPaths(t, func(t *testing.T, p way) {
		for name, c := range exchanges {
			for arrival, piece := range map[string]int{" whole": 1 << 20, " in pieces": 3} {
				t.Run(name+arrival, func(t *testing.T) {
					t.Parallel()
					s := newRawServer(t, c.reply, piece, c.then)
					config := step.Load{Connections: 1, Body: new("ok")}
					if config.Method = c.method; c.cause == causeTimeout {
						config.RequestTimeout = second / 10
					}
					tally, _ := p.send(t, s.url, config, reaches(&s.served, 2))

					counts := tally.Window.Counts
					assert.Equal(t, cmp.Or(counts.Errors[c.cause], counts.Requests-counts.Failures), counts.Requests, commonestError(tally))
					assert.Equal(t, c.cause == "", counts.Failures == 0, commonestError(tally))
					if c.cause != causeTimeout { // On a slow machine, that may come before the server has read.
						assert.Equal(t, s.served.Load(), counts.Requests)
					}
					if c.then == keepsOpen {
						assert.EqualValues(t, 1, s.connections.Load())
					}
				})
			}
		}
	})
}

func TestBytesAfterAReplyAreNotTakenForTheNext(t *testing.T) {
	onBothPaths(t, func(t *testing.T, p way) {
		s := newRawServer(t, okReply+"HTTP/1.1 500 Stray\r\nContent-Length: 0\r\n\r\n", 1<<20, keepsOpen)
		tally, _ := p.send(t, s.url, step.Load{Connections: 1}, reaches(&s.served, 3))
		assert.Zero(t, tally.Window.Failures, commonestError(tally))
		assert.Equal(t, s.served.Load(), tally.Window.Requests)
	})
}

func TestAConnectionClosedWhileIdleFailsNoRequest(t *testing.T) {
	onBothPaths(t, func(t *testing.T, p way) {
		s := newRawServer(t, okReply, 1<<20, hangsUp)
		tally, _ := p.send(t, s.url, step.Load{Users: 1, RatePerUser: 10}, reaches(&s.served, 10))
		assert.Equal(t, s.served.Load(), tally.Window.Requests-tally.Window.Failures)
		assert.Less(t, tally.Window.Failures, int64(5), "a slow server may close only after the next request, but not every time")
	})
}
