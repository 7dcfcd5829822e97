package generator

import (
	"fmt"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/longhaul-tests/longhaul/internal/load/generator/http1"
	"github.com/longhaul-tests/longhaul/internal/load/reply"
)

type linkState uint8

const (
	resting linkState = iota
	backingOff
	lookingUp
	connecting
	writing
	reading
)

// link carries one request at a time, over a connection that it opens when it needs one.
type link struct {
	// fd is -1 while there is no connection, and id is the link's place in its reactor.
	fd    int
	id    int32
	state linkState
	// alarm is the time-out, the end of the back-off or the next turn. In the heap of
	// alarms the link has a place, or -1, by a key that is no later.
	alarm, key time.Duration
	place      int

	turn, due, lag, lastUsed time.Duration
	retries, written         int
	order
	reply  http1.Reply
	reader *reply.Reader
	dial   *dial
}

func (k *link) close() {
	if k.fd >= 0 {
		_ = unix.Close(k.fd) // Nothing is left to flush.
		k.fd = -1
	}
}

// try sends the link's request, with a time-out that counts from `began`.
func (r *reactor) try(k *link, began time.Duration) {
	r.setAlarm(k, began+r.config.RequestTimeout.Std())
	k.written = 0
	k.reader.Forget()
	k.reply.Reset(r.head, k.reader)
	// The close of an idle connection is an event, but may be among those not yet fetched.
	if k.fd >= 0 && r.poller.behind && r.now-k.lastUsed >= idleAfter && !isQuiet(k.fd) {
		k.close()
	}
	if k.fd >= 0 && !r.idle.allows(r.now-k.lastUsed) {
		r.retire(k)
	}
	if k.fd < 0 {
		r.connect(k)
	} else {
		r.write(k)
	}
}

// retire hands the link's connection over to the idle limit.
func (r *reactor) retire(k *link) {
	fd := k.fd
	if err := r.poller.watch(unix.EPOLL_CTL_DEL, fd, k.id); err != nil {
		r.err = err
	}
	k.fd = -1
	r.idle.retire(r.now-k.lastUsed, func() bool { return isQuiet(fd) }, func() { _ = unix.Close(fd) })
}

func (r *reactor) onReady(k *link, events uint32) {
	const hungUp = unix.EPOLLRDHUP | unix.EPOLLHUP | unix.EPOLLERR
	switch k.state {
	case reading:
		r.read(k, events&hungUp != 0)
	case connecting:
		r.connected(k, events)
	case writing:
		r.write(k)
	default:
		// The server may close an idle connection, or write to it: that fails no request.
		if k.fd >= 0 && !isQuiet(k.fd) {
			k.close()
		}
	}
}

func (r *reactor) write(k *link) {
	resumed := k.written > 0
	for k.state = writing; k.written < len(k.wire); {
		n, errno := transfer(unix.SYS_SENDTO, k.fd, k.wire[k.written:], unix.MSG_NOSIGNAL)
		if errno == unix.EAGAIN {
			return
		} else if errno != 0 {
			r.fail(k, fmt.Errorf("write to %s: %w", r.address, errno))
			return
		}
		k.written += n
	}
	if k.state = reading; resumed {
		r.lookAgain(k) // The reply may have begun meanwhile.
	}
}

// read takes what has come. Events are edges: a read that does not fill the buffer
// has emptied the socket, except for its end if the service has hung up.
func (r *reactor) read(k *link, hungUp bool) {
	for {
		n, errno := transfer(unix.SYS_RECVFROM, k.fd, r.buffer, 0)
		var rest []byte
		var err error
		switch {
		case errno == unix.EAGAIN:
			return
		case errno != 0:
			err = fmt.Errorf("read from %s: %w", r.address, errno)
		case n == 0:
			err = k.reply.Closed()
		default:
			k.reader.Now = r.now
			rest, err = k.reply.Feed(r.buffer[:n])
		}
		leave := ""
		if events, previous := k.reader.Delivered(); events > 0 {
			leave = r.delivered(k, events, previous)
		}
		switch {
		case err != nil:
			r.fail(k, err)
		case k.reply.Complete():
			if r.now = r.clock.now(); hungUp || r.closes || k.reply.Closes() || len(rest) > 0 {
				k.close()
			}
			k.lastUsed = r.now
			r.tried(k, judge(k.reader))
		case k.reader.Broken():
			k.close()
			r.tried(k, judge(k.reader))
		case leave != "":
			k.close()
			r.tried(k, outcome{cause: leave, stream: k.reader.Figures()})
		case hungUp:
			continue
		case n == len(r.buffer):
			r.lookAgain(k) // The other links come first.
		}
		return
	}
}

// delivered gives a stream more time, or else the cause for which it is to be left.
func (r *reactor) delivered(k *link, events int32, previous time.Duration) (leave string) {
	r.events = append(r.events, event{at: r.now, due: previous, kind: streamDelivers, outcome: outcome{stream: reply.Figures{Tokens: events}}})
	deadline, leave := r.goOn(k.order, r.now, r.end)
	if leave == "" {
		r.setAlarm(k, deadline)
	}
	return leave
}

// lookAgain raises another event if the link has something to read.
func (r *reactor) lookAgain(k *link) {
	if err := r.poller.watch(unix.EPOLL_CTL_MOD, k.fd, k.id); err != nil {
		r.err = err
	}
}

func (r *reactor) fail(k *link, err error) {
	k.close()
	r.now = r.clock.now()
	r.tried(k, brokenBy(err))
}

// timeOut first looks for a reply that a busy reactor has not got to.
func (r *reactor) timeOut(k *link) {
	switch k.state {
	case reading:
		// Any next task has an alarm, or is to rest.
		if r.read(k, false); k.state != reading || k.alarm != never {
			return
		}
	case connecting:
		r.routes.silent(k.dial.address())
	}
	k.close()
	r.tried(k, r.timedOut(k.reader, r.now))
}

// transfer sends or receives. The socket never blocks, so Go's scheduler need not be
// told; and these calls skip the kernel's file layer, which read and write go through.
func transfer(call uintptr, fd int, data []byte, flags uintptr) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(call, uintptr(fd), uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)), flags, 0, 0)
	return int(n), errno
}
