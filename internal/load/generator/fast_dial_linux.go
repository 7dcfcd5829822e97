package generator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// lookUpLasts is how long the addresses of a name serve for new connections.
const lookUpLasts = time.Second

// socketOptions are those of Go's dialer. Its keep-alives stop a NAT from forgetting an idle connection.
var socketOptions = []struct{ level, name, value int }{
	{unix.IPPROTO_TCP, unix.TCP_NODELAY, 1},
	{unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, 15},
	{unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, 15},
	{unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1},
}

// routes are the addresses of the target, the most promising first.
type routes struct {
	addresses []netip.AddrPort
	goodUntil time.Duration
	// answer is set while a look-up is under way.
	answer chan lookUp
}

type lookUp struct {
	addresses []netip.AddrPort
	err       error
}

func routesTo(address string) routes {
	if literal, err := netip.ParseAddrPort(address); err == nil {
		return routes{addresses: []netip.AddrPort{literal}, goodUntil: never}
	}
	return routes{}
}

// prefer starts from now on with an address that worked. The slice is replaced, because dials hold it.
func (t *routes) prefer(address netip.AddrPort) {
	if i := slices.Index(t.addresses, address); i > 0 {
		t.addresses = slices.Concat(t.addresses[i:], t.addresses[:i])
	}
}

// silent starts from now on with another address than one that gave no answer.
func (t *routes) silent(address netip.AddrPort) {
	if len(t.addresses) > 1 && t.addresses[0] == address {
		t.prefer(t.addresses[1])
	}
}

// dial is a connection being opened.
type dial struct {
	// left are the addresses still to try, starting with the current one. Err is the first one's.
	left []netip.AddrPort
	err  error
}

func (d *dial) address() netip.AddrPort { return d.left[0] }

func (r *reactor) connect(k *link) {
	if r.now < r.routes.goodUntil {
		k.dial = &dial{left: r.routes.addresses}
		r.dialNext(k, nil)
		return
	}
	if k.state = lookingUp; r.routes.answer == nil {
		answer := make(chan lookUp, 1)
		r.routes.answer = answer
		go func() {
			answer <- resolve(r.address, r.config.RequestTimeout.Std())
			r.poller.wake()
		}()
	}
}

func resolve(address string, timeout time.Duration) (found lookUp) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	host, service, _ := net.SplitHostPort(address) // It was joined from these.
	port, err := net.DefaultResolver.LookupPort(ctx, "tcp", service)
	if err != nil {
		return lookUp{err: err}
	}
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	for _, ip := range ips {
		found.addresses = append(found.addresses, netip.AddrPortFrom(ip.Unmap(), uint16(port)))
	}
	found.err = err
	return found
}

// takeLookUp lets the links go on that wait for a look-up, if that has ended.
func (r *reactor) takeLookUp() {
	if len(r.routes.answer) == 0 {
		return
	}
	found := <-r.routes.answer
	if r.routes.answer = nil; found.err == nil {
		// The address in use stays first. Then comes IPv4, because a broken IPv6 route is often silent.
		rank := func(a netip.AddrPort) int {
			if len(r.routes.addresses) > 0 && a == r.routes.addresses[0] {
				return 0
			}
			return a.Addr().BitLen()
		}
		slices.SortStableFunc(found.addresses, func(a, b netip.AddrPort) int { return rank(a) - rank(b) })
		r.routes.addresses, r.routes.goodUntil = found.addresses, r.now+lookUpLasts
	}
	for _, k := range r.links {
		switch {
		case k.state != lookingUp:
		case found.err != nil:
			r.fail(k, found.err)
		default:
			r.connect(k)
		}
	}
}

// dialNext connects to the current address or, given why that failed, to the next.
func (r *reactor) dialNext(k *link, failure error) {
	for d := k.dial; ; {
		if failure != nil {
			k.close()
			// A machine with IPv6 turned off says the same as one that is out of ports.
			if len(d.left) == 1 || !d.address().Addr().Is6() || !errors.Is(failure, syscall.EADDRNOTAVAIL) {
				d.err = cmp.Or(d.err, fmt.Errorf("dial tcp %s: %w", d.address(), failure))
			}
			if len(d.left) == 1 || exhausted(d.err) {
				r.fail(k, d.err)
				return
			}
			d.left = d.left[1:]
		}
		if failure = r.startConnecting(k, d.address()); failure == nil {
			k.state = connecting
			return
		}
	}
}

func (r *reactor) startConnecting(k *link, to netip.AddrPort) error {
	family, address := socketAddress(to)
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("socket: %w", err)
	}
	k.fd = fd
	for _, o := range socketOptions {
		_ = unix.SetsockoptInt(fd, o.level, o.name, o.value) // Every TCP socket has them.
	}
	if err := unix.Connect(fd, address); err != nil && !errors.Is(err, unix.EINPROGRESS) {
		return fmt.Errorf("connect: %w", err)
	}
	return r.poller.watch(unix.EPOLL_CTL_ADD, fd, k.id)
}

func (r *reactor) connected(k *link, events uint32) {
	if events&unix.EPOLLERR != 0 {
		errno, err := unix.GetsockoptInt(k.fd, unix.SOL_SOCKET, unix.SO_ERROR)
		r.dialNext(k, fmt.Errorf("connect: %w", cmp.Or(err, error(unix.Errno(errno)))))
		return
	}
	r.routes.prefer(k.dial.address())
	if k.dial = nil; events != unix.EPOLLOUT {
		r.lookAgain(k) // The service has spoken first, or hung up.
	}
	r.write(k)
}

func socketAddress(to netip.AddrPort) (family int, address unix.Sockaddr) {
	ip, port := to.Addr().Unmap(), int(to.Port())
	if ip.Is4() {
		return unix.AF_INET, &unix.SockaddrInet4{Addr: ip.As4(), Port: port}
	}
	v6 := &unix.SockaddrInet6{Addr: ip.As16(), Port: port}
	if ip.Zone() != "" {
		if zone, err := net.InterfaceByName(ip.Zone()); err == nil {
			v6.ZoneId = uint32(zone.Index)
		}
	}
	return unix.AF_INET6, v6
}
