package generator

import (
	"errors"
	"os"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// notALink is the id in the events of the poller's own files.
	notALink = -1
	// A reactor is busy if it waits again within busyWithin.
	busyWithin = 5 * time.Millisecond
)

// poller waits for sockets, for a time, or to be woken.
type poller struct {
	// The timer is a file of its own because epoll's counts in milliseconds.
	epoll, timer, bell int
	ringsAt, waitedAt  time.Duration
	events             [batch]unix.EpollEvent
	// behind says that the last wait may have left events for the next.
	behind bool

	// mu keeps wake, which any goroutine calls, from a bell that is closed.
	mu     sync.Mutex
	closed bool
}

func newPoller() (*poller, error) {
	p := &poller{}
	var errs [3]error
	p.epoll, errs[0] = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	p.timer, errs[1] = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	p.bell, errs[2] = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	err := errors.Join(errs[:]...)
	// Each ring is an edge, so neither file is ever read.
	for _, fd := range []int{p.timer, p.bell} {
		if err == nil {
			err = unix.EpollCtl(p.epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLET, Fd: notALink})
		}
	}
	if err != nil {
		p.close()
		return nil, os.NewSyscallError("epoll", err)
	}
	return p, nil
}

// watch asks for every edge of a socket, once for all its requests.
func (p *poller) watch(operation, fd int, id int32) error {
	event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLOUT | unix.EPOLLRDHUP | unix.EPOLLET, Fd: id}
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(p.epoll, operation, fd, &event))
}

// wait returns by `until`, and maybe earlier with no events.
func (p *poller) wait(now, until time.Duration) ([]unix.EpollEvent, error) {
	// Go's monitor takes the processor from a goroutine that has run for long and is in a
	// system call, and then polls for a while, which costs up to a twentieth of the CPU. So a
	// busy reactor waits unannounced. The runtime's signals interrupt that, as does the timer.
	call, timeout := unix.Syscall6, -1
	if now-p.waitedAt < busyWithin {
		call, until = unix.RawSyscall6, min(until, now+tick)
	}
	switch p.waitedAt = now; {
	case until <= now:
		timeout = 0
	case until != never && (until < p.ringsAt || p.ringsAt <= now):
		p.ringsAt = until
		if err := unix.TimerfdSettime(p.timer, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(until - now))}, nil); err != nil {
			return nil, os.NewSyscallError("timerfd_settime", err)
		}
	}
	// The poller is on the heap, where the events do not move.
	n, _, errno := call(unix.SYS_EPOLL_PWAIT, uintptr(p.epoll), uintptr(unsafe.Pointer(&p.events)), batch, uintptr(timeout), 0, 0)
	if p.behind = n == batch || errno != 0; errno == unix.EINTR {
		return nil, nil
	} else if errno != 0 {
		return nil, os.NewSyscallError("epoll_wait", errno)
	}
	return p.events[:n], nil
}

func (p *poller) wake() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.closed {
		_, _ = unix.Write(p.bell, []byte{1, 0, 0, 0, 0, 0, 0, 0}) // Its counter takes more than will ever come.
	}
}

func (p *poller) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for _, fd := range []int{p.epoll, p.timer, p.bell} {
		if fd >= 0 {
			_ = unix.Close(fd) // They hold no data.
		}
	}
}
