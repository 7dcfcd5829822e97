package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/longhaul-tests/longhaul/internal/poll"
)

const planSeconds = 5

func (b *bench) rate() ([]line, error) {
	n, err := b.nginx()
	if err != nil {
		return nil, err
	}
	top, err := metricsOf(b.run(nil, b.loadArguments(n.url+"logged", "-c", "64", "-d", "2s")...))
	if err != nil {
		return nil, err
	}
	rate := math.Round(top["rate"]/2/100) * 100
	open := func(url string, seconds int) []string {
		return b.loadArguments(url, "--rate", fmt.Sprint(rate), "-c", "1000", "-d", fmt.Sprint(seconds, "s"))
	}
	steady := func() (figures, error) {
		if err := b.emptyLog(n); err != nil {
			return nil, err
		}
		f, err := metricsOf(b.run(nil, open(n.url+"logged", planSeconds)...))
		if err == nil {
			f["off_percent"], err = b.worstSecond(n, rate, f["requests"])
		}
		return f, err
	}
	frozen := func() (figures, error) {
		p, err := b.spawn(nil, open(n.url, 3)...)
		if err != nil {
			return nil, err
		}
		for _, signal := range []os.Signal{syscall.SIGSTOP, syscall.SIGCONT} {
			poll.Sleep(b.ctx, time.Second)
			if err := n.Process.Signal(signal); err != nil {
				return nil, err
			}
		}
		return metricsOf(b.await(p))
	}
	measured, err := b.alternate(steady, frozen)
	if err != nil {
		return nil, err
	}
	off, p99 := measured[0].median("off_percent"), measured[1].median("latency_p99_ms")
	return []line{{
		what: "open loop at half the top rate: the worst second in nginx's log", peer: fmt.Sprintf("the plan %.0f/s", rate),
		result: fmt.Sprintf("off by %.2f%% (%.2f%% at most)", off, measured[0].most("off_percent")), goal: "≤ 0.5%", holds: off <= 0.5,
	}, {
		what: "p99 with nginx frozen for 1 s of 3", ours: fmt.Sprintf("%.0f ms", p99), peer: fmt.Sprintf("not frozen %.1f ms", measured[0].median("latency_p99_ms")),
		goal: "≥ 900 ms", holds: p99 >= 900,
	}}, nil
}

func (n *nginx) log() string { return filepath.Join(n.dir, "times.log") }

func (b *bench) emptyLog(n *nginx) error {
	poll.Sleep(b.ctx, 400*time.Millisecond) // nginx flushes within half of that.
	return os.Truncate(n.log(), 0)
}

// worstSecond gives by how many percent the replies in a second, by nginx's log, were off the plan.
func (b *bench) worstSecond(n *nginx, rate, requests float64) (worst float64, err error) {
	var log []byte
	if err := b.until("nginx has logged each request", 100*time.Millisecond, func() bool {
		log, _ = os.ReadFile(n.log())
		return float64(bytes.Count(log, []byte("\n"))) >= requests
	}); err != nil {
		return 0, err
	}
	var first int64
	var replies [planSeconds]float64
	for text := range strings.FieldsSeq(string(log)) {
		ms, err := strconv.ParseInt(strings.Replace(text, ".", "", 1), 10, 64)
		if err != nil {
			return 0, err
		}
		if first == 0 {
			first = ms
		}
		if second := (ms - first) / 1000; second < planSeconds {
			replies[second]++
		}
	}
	for _, count := range replies {
		worst = max(worst, math.Abs(count/rate-1)*100)
	}
	return worst, nil
}

var percentiles = []struct {
	name, metric string
	share        float64
}{{"p50", "latency_p50_ms", 0.5}, {"p90", "latency_p90_ms", 0.9}, {"p99", "latency_p99_ms", 0.99}, {"p99.9", "latency_p999_ms", 0.999}}

func (b *bench) latency() ([]line, error) {
	measured, err := b.alternate(func() (figures, error) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		var server slowServer
		go server.serve(listener)
		f, err := metricsOf(b.run(nil, b.loadArguments("http://"+listener.Addr().String(), "--rate", "1000", "-d", "5s")...))
		if err = errors.Join(err, listener.Close()); err != nil {
			return nil, err
		}
		for _, p := range percentiles {
			f["logged_"+p.name] = server.percentileMS(p.share)
			f["off_"+p.name] = math.Abs(f[p.metric] - f["logged_"+p.name])
		}
		return f, nil
	})
	if err != nil {
		return nil, err
	}
	var lines []line
	for _, p := range percentiles {
		s := measured[0]
		logged, off := s.median("logged_"+p.name), s.median("off_"+p.name)
		lines = append(lines, line{
			what: p.name + " of a server with known delays", ours: fmt.Sprintf("%.2f ms", s.median(p.metric)), peer: fmt.Sprintf("its log %.2f ms", logged),
			result: fmt.Sprintf("off by %.2f ms, %.1f%%", off, off/logged*100), goal: "≤ 1% or 0.2 ms", holds: off <= max(0.2, logged/100),
		})
	}
	return lines, nil
}

// slowServer delays its replies, and logs the time from reading each request to writing its reply.
type slowServer struct {
	mu       sync.Mutex
	requests int
	log      []time.Duration
}

// nextDelay gives each percentile a delay of its own.
func (s *slowServer) nextDelay() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch s.requests++; {
	case s.requests%500 == 0:
		return 200 * time.Millisecond
	case s.requests%50 == 0:
		return 50 * time.Millisecond
	case s.requests%5 == 0:
		return 20 * time.Millisecond
	default:
		return 5 * time.Millisecond
	}
}

func (s *slowServer) serve(listener net.Listener) {
	for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
		go s.answer(conn)
	}
}

func (s *slowServer) answer(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		if len(lines.Bytes()) > 0 {
			continue
		}
		began := time.Now()
		time.Sleep(s.nextDelay())
		s.mu.Lock()
		s.log = append(s.log, time.Since(began))
		s.mu.Unlock()
		_, _ = conn.Write([]byte("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")) // The generator counts a failure.
	}
}

func (s *slowServer) percentileMS(share float64) float64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	slices.Sort(s.log)
	return s.log[int(math.Round(share*float64(len(s.log))))-1].Seconds() * 1000
}
