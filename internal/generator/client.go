package generator

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/longhaul-tests/longhaul/internal/request"
	"github.com/longhaul-tests/longhaul/step"
)

// The causes of a failed request. A bad status is statusPrefix and the code.
const (
	causeTimeout    = "timeout"
	causeConnection = "connection"
	causeBody       = "body"
	// causeGenerator is never counted: it ends the generator.
	causeGenerator = "generator"
	statusPrefix   = "status "
)

// target is the request of a load, encoded once.
type target struct {
	address string
	tls     *tls.Config
	wire    []byte
	head    bool
	// closes is set if the request itself asks for the connection to be closed.
	closes bool
	// want is the body expected, or nil.
	want *string
}

func newTarget(config step.Load) (*target, error) {
	req, err := http.NewRequest(config.Method, string(config.URL), strings.NewReader(config.RequestBody))
	if err != nil {
		return nil, err
	}
	if req.Header, err = request.Headers(config.Request); err != nil {
		return nil, err
	}
	req.Host = req.Header.Get("Host")
	var wire bytes.Buffer
	if err := req.Write(&wire); err != nil {
		return nil, err
	}
	t := &target{wire: wire.Bytes(), head: config.Method == http.MethodHead, closes: strings.EqualFold(req.Header.Get("Connection"), "close")}
	if config.Body != nil {
		t.want = new(strings.TrimSpace(*config.Body))
	}
	port := "80"
	if req.URL.Scheme == "https" {
		port = "443"
		t.tls = &tls.Config{ServerName: req.URL.Hostname(), InsecureSkipVerify: config.Insecure}
	}
	t.address = net.JoinHostPort(req.URL.Hostname(), cmp.Or(req.URL.Port(), port))
	return t, nil
}

// client is one HTTP/1.1 connection. Unlike the usual clients it never sends a
// request again by itself, so its counts are the server's.
type client struct {
	*target
	socket   *net.TCPConn
	conn     net.Conn
	reader   *bufio.Reader
	reply    fasthttp.Response
	lastUsed time.Time
}

func (t *target) newClient() *client {
	// The buffer bounds the size of a reply's headers.
	return &client{target: t, reader: bufio.NewReaderSize(nil, 16<<10)}
}

func (c *client) do(deadline time.Time) outcome {
	if err := c.exchange(deadline); err != nil {
		c.close()
		if exhausted(err) {
			return outcome{cause: causeGenerator, detail: err.Error()}
		}
		if !time.Now().Before(deadline) {
			return outcome{cause: causeTimeout, detail: "no reply within the request_timeout"}
		}
		if errors.Is(err, io.EOF) {
			return outcome{cause: causeConnection, detail: "the service closed the connection without a reply"}
		}
		// The parser's errors go on to quote what it has read.
		detail, _, _ := strings.Cut(err.Error(), ". Buffer size=")
		return outcome{cause: causeConnection, detail: strings.ToValidUTF8(detail[:min(len(detail), 200)], "")}
	}
	if c.closes || c.reply.ConnectionClose() {
		c.close()
	}
	status, body := c.reply.StatusCode(), c.reply.Body()
	switch {
	case status >= 400:
		return outcome{cause: statusPrefix + strconv.Itoa(status), detail: request.Reply{Status: status, Body: body}.String()}
	case c.want != nil && string(bytes.TrimSpace(body)) != *c.want:
		return outcome{cause: causeBody, detail: fmt.Sprintf("the body was %s, not %s", request.Excerpt(body), request.Excerpt([]byte(*c.want)))}
	default:
		return outcome{}
	}
}

func (c *client) exchange(deadline time.Time) error {
	if c.conn != nil {
		if err := c.conn.SetDeadline(deadline); err != nil || c.spoiled() {
			c.close()
		}
	}
	if c.conn == nil {
		if err := c.dial(deadline); err != nil {
			return err
		}
	}
	if _, err := c.conn.Write(c.wire); err != nil {
		return err
	}
	c.reply.SkipBody = c.head
	err := c.reply.ReadLimitBody(c.reader, request.MaxBody)
	c.lastUsed = time.Now()
	if err == nil && !c.lastUsed.Before(deadline) && c.reply.ConnectionClose() {
		// A body that ends with the connection looks whole when the deadline cuts it.
		return errors.New("the reply was cut short")
	}
	return err
}

func (c *client) dial(deadline time.Time) error {
	conn, err := (&net.Dialer{Deadline: deadline}).Dial("tcp", c.address)
	if err != nil {
		return err
	}
	c.socket, c.conn = conn.(*net.TCPConn), conn
	if c.tls != nil {
		c.conn = tls.Client(conn, c.tls)
	}
	c.reader.Reset(c.conn)
	return c.conn.SetDeadline(deadline)
}

// spoiled says whether the server has closed an idle connection, or written to
// it. That is its right, and no failure of the next request.
func (c *client) spoiled() bool {
	if c.reader.Buffered() > 0 {
		return true
	}
	if time.Since(c.lastUsed) < time.Millisecond {
		return false
	}
	raw, err := c.socket.SyscallConn()
	if err != nil {
		return true
	}
	quiet := false
	err = raw.Read(func(fd uintptr) bool {
		var peeked [1]byte
		_, _, err := syscall.Recvfrom(int(fd), peeked[:], syscall.MSG_PEEK|syscall.MSG_DONTWAIT)
		quiet = errors.Is(err, syscall.EAGAIN)
		return true
	})
	return err != nil || !quiet
}

func (c *client) close() {
	if c.conn != nil {
		_ = c.socket.Close() // Nothing is left to flush, and a TLS goodbye could block.
		c.conn = nil
	}
}
