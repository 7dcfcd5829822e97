package generator

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/longhaul-tests/longhaul/internal/generator/http1"
)

// idleAfter is how long a connection may lie unused before it is checked for a close.
const idleAfter = time.Millisecond

// client is one HTTP/1.1 connection of the portable path. Unlike the usual clients
// it never sends a request again by itself, so its counts are the server's.
type client struct {
	*target
	socket   *net.TCPConn
	conn     net.Conn
	buffer   []byte
	reply    http1.Reply
	lastUsed time.Time
}

func (t *target) newClient() *client { return &client{target: t, buffer: make([]byte, 8<<10)} }

func (c *client) do(deadline time.Time) outcome {
	err := c.exchange(deadline)
	if err == nil {
		return c.judge(&c.reply)
	}
	if c.close(); !exhausted(err) && !time.Now().Before(deadline) {
		return noReplyInTime
	}
	return brokenBy(err)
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
	for c.reply.Reset(c.head, c.keep); ; {
		n, readErr := c.conn.Read(c.buffer)
		rest, err := c.reply.Feed(c.buffer[:n])
		if err == nil && !c.reply.Complete() {
			if err = readErr; errors.Is(err, io.EOF) {
				err = c.reply.Closed()
			}
		}
		if err != nil {
			return err
		}
		if c.reply.Complete() {
			if c.lastUsed = time.Now(); c.closes || c.reply.Closes() || len(rest) > 0 || readErr != nil {
				c.close()
			}
			return nil
		}
	}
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
	return c.conn.SetDeadline(deadline)
}

// spoiled says whether the server has closed an idle connection, or written to
// it. That is its right, and no failure of the next request.
func (c *client) spoiled() bool {
	if time.Since(c.lastUsed) < idleAfter {
		return false
	}
	raw, err := c.socket.SyscallConn()
	if err != nil {
		return true
	}
	quiet := false
	err = raw.Read(func(fd uintptr) bool {
		quiet = isQuiet(int(fd))
		return true
	})
	return err != nil || !quiet
}

// isQuiet says whether a socket is open and has nothing to read.
func isQuiet(fd int) bool {
	var peeked [1]byte
	_, _, err := syscall.Recvfrom(fd, peeked[:], syscall.MSG_PEEK|syscall.MSG_DONTWAIT)
	return errors.Is(err, syscall.EAGAIN)
}

func (c *client) close() {
	if c.conn != nil {
		_ = c.socket.Close() // Nothing is left to flush, and a TLS goodbye could block.
		c.conn = nil
	}
}
