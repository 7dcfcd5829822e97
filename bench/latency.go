package main

import (
	"bufio"
	_ "embed"
	"encoding/json"
	"fmt"
	"math"
	"net"
	"slices"
	"sync"
	"time"
)

//go:embed latency_peer.py
var latencyPeer string

var percentiles = []struct {
	name, metric string
	share        float64
}{{"p50", "latency_p50_ms", 0.5}, {"p90", "latency_p90_ms", 0.9}, {"p99", "latency_p99_ms", 0.99}, {"p99.9", "latency_p999_ms", 0.999}}

func (b *bench) latency() []line {
	ours := func(port string) figures {
		return metricsOf(b.run(nil, b.loadArguments("http://127.0.0.1:"+port, "--rate", "1000", "-d", "5s")...))
	}
	bare := func(port string) figures {
		done := b.run(nil, slices.Concat(onGeneratorCore, []string{"python3", "-c", latencyPeer, port, "1000", "5"})...)
		var latencies []float64
		check(json.Unmarshal(done.stdout, &latencies))
		return percentilesOf(latencies)
	}
	measured := b.alternate(besideLog(ours), besideLog(bare))
	var lines []line
	for _, p := range percentiles {
		s := measured[0]
		logged, off := s.median("logged_"+p.name), s.median("off_"+p.name)
		lines = append(lines, line{
			what: p.name + " of a server with known delays", ours: fmt.Sprintf("%.2f ms", s.median(p.metric)), peer: fmt.Sprintf("its log %.2f ms", logged),
			result: fmt.Sprintf("off by %.2f ms, %.1f%% (a bare client %.2f ms)", off, off/logged*100, measured[1].median("off_"+p.name)),
			goal:   "≤ 1% or 0.2 ms", holds: off <= max(0.2, logged/100),
		})
	}
	return lines
}

// besideLog gives a side that loads a new slowServer, and is judged by its log.
func besideLog(send func(port string) figures) func() figures {
	return func() figures {
		listener, port := listen()
		defer func() { _ = listener.Close() }()
		var server slowServer
		go server.serve(listener)
		f := send(port)
		logged := server.percentiles()
		for _, p := range percentiles {
			f["logged_"+p.name], f["off_"+p.name] = logged[p.metric], math.Abs(f[p.metric]-logged[p.metric])
		}
		return f
	}
}

// percentilesOf names them as longhaul's metrics do.
func percentilesOf(latenciesMS []float64) figures {
	sorted, f := slices.Sorted(slices.Values(latenciesMS)), figures{}
	for _, p := range percentiles {
		f[p.metric] = sorted[int(math.Round(p.share*float64(len(sorted))))-1]
	}
	return f
}

// slowServer delays its replies, and logs the time from reading each request to writing its reply.
type slowServer struct {
	mu       sync.Mutex
	requests int
	logMS    []float64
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
		s.logMS = append(s.logMS, time.Since(began).Seconds()*1000)
		s.mu.Unlock()
		_, _ = conn.Write([]byte("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")) // The generator counts a failure.
	}
}

func (s *slowServer) percentiles() figures {
	s.mu.Lock()
	defer s.mu.Unlock()
	return percentilesOf(s.logMS)
}
