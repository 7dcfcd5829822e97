package generator

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/longhaul-tests/longhaul/internal/load/generator/http1"
	"github.com/longhaul-tests/longhaul/internal/load/reply"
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
	reader   *reply.Reader
	lastUsed time.Time
	// deadline moves on while a stream delivers.
	deadline time.Time
}

func (t *target) newClient() *client {
	return &client{target: t, buffer: make([]byte, 8<<10), reader: t.rules.NewReader()}
}

// left is the error of an exchange whose stream the generator leaves. It is the cause.
type left string

func (l left) Error() string { return string(l) }

func (c *client) do(l *load, o order, deadline time.Time) outcome {
	c.deadline = deadline
	c.reader.Forget()
	err := c.exchange(l, o, deadline)
	if err == nil {
		return judge(c.reader)
	}
	c.close()
	if cause, ok := errors.AsType[left](err); ok {
		return outcome{cause: string(cause), stream: c.reader.Figures()}
	} else if !exhausted(err) && !time.Now().Before(c.deadline) {
		return l.timedOut(c.reader, l.clock.now())
	}
	return brokenBy(err)
}

// heedStream counts what a stream has delivered, and gives it more time.
func (c *client) heedStream(l *load, o order) error {
	events, previous := c.reader.Delivered()
	if events == 0 {
		return nil
	}
	deadline, leave := l.goOn(o, c.reader.Now, l.rec.delivered(c.reader.Now, previous, events))
	switch {
	case c.reply.Complete():
		return nil
	case leave != "":
		return left(leave)
	}
	c.deadline = l.clock.at(deadline)
	return c.conn.SetDeadline(c.deadline)
}

func (c *client) exchange(l *load, o order, deadline time.Time) error {
	if c.conn != nil {
		c.dropIfStale(deadline)
	}
	if c.conn == nil {
		if err := c.dial(deadline); err != nil {
			return err
		}
	}
	if _, err := c.conn.Write(o.wire); err != nil {
		return err
	}
	for c.reply.Reset(c.head, c.reader); ; {
		n, readErr := c.conn.Read(c.buffer)
		c.reader.Now = l.clock.now()
		rest, err := c.reply.Feed(c.buffer[:n])
		if err == nil {
			err = c.heedStream(l, o)
		}
		if err == nil && !c.reply.Complete() {
			if c.reader.Broken() {
				c.close()
				return nil
			}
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

// dropIfStale gives up a connection that the server has closed or written to while it
// was idle, or may be about to. That is its right, and no failure of the next request.
func (c *client) dropIfStale(deadline time.Time) {
	socket, idle := c.socket, time.Since(c.lastUsed)
	if c.conn.SetDeadline(deadline) != nil || idle >= idleAfter && !isOpen(socket) {
		c.close()
	} else if !c.idle.allows(idle) {
		c.conn = nil
		c.idle.retire(idle, func() bool { return isOpen(socket) }, func() { _ = socket.Close() })
	}
}

func isOpen(socket *net.TCPConn) (quiet bool) {
	raw, err := socket.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) { quiet = isQuiet(int(fd)) })
	}
	return err == nil && quiet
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
