package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	metrics "github.com/longhaul-tests/longhaul/internal/metrics/series"
)

// serverVariable has the port on which this program serves streams, instead of measuring.
const serverVariable = "LONGHAUL_BENCH_STREAMS"

// streamServer answers /?events=N&gap=D&first=D with a chat completion as vLLM words it, and /log with what it has sent since the last such call.
type streamServer struct {
	events     atomic.Int64
	mu         sync.Mutex
	ttft, gaps *metrics.Histogram
}

func httpChunk(data string) []byte {
	return fmt.Appendf(nil, "%x\r\ndata: %s\n\n\r\n", len(data)+8, data)
}

func chatChunk(delta, finishReason string) []byte {
	return httpChunk(`{"id":"chatcmpl-5f1c0c7e9b7d4c35a3c1f0e2d4b6a798","object":"chat.completion.chunk","created":1790000000,"model":"model",` +
		`"choices":[{"index":0,"delta":{` + delta + `},"logprobs":null,"finish_reason":` + finishReason + `}]}`)
}

var (
	streamHead  = append([]byte("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"), chatChunk(`"role":"assistant"`, "null")...)
	streamToken = chatChunk(`"content":" word"`, "null")
	streamEnd   = append(append(chatChunk("", `"stop"`), httpChunk("[DONE]")...), "0\r\n\r\n"...)
)

func serveStreams(port string) {
	listener, s := must(net.Listen("tcp", "127.0.0.1:"+port)), &streamServer{}
	for {
		go s.serve(must(listener.Accept()))
	}
}

func (s *streamServer) serve(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	for in := bufio.NewReaderSize(conn, 512); ; {
		req, err := http.ReadRequest(in)
		switch {
		case err != nil:
			return
		case req.URL.Path == "/log":
			_, _ = io.WriteString(conn, "HTTP/1.0 200 OK\r\n\r\n"+string(s.takeLog()))
			return
		case s.stream(conn, req) != nil:
			return
		}
	}
}

func (s *streamServer) stream(conn net.Conn, req *http.Request) error {
	last, query := time.Now(), req.URL.Query()
	events, _ := strconv.Atoi(query.Get("events"))
	gap, _ := time.ParseDuration(query.Get("gap"))
	wait, _ := time.ParseDuration(query.Get("first"))
	_, err := conn.Write(streamHead)
	for i := 0; i < events && err == nil; i, wait = i+1, gap {
		time.Sleep(wait)
		now := time.Now()
		_, err = conn.Write(streamToken)
		s.events.Add(1)
		s.mu.Lock()
		if i == 0 {
			s.ttft = s.ttft.With(now.Sub(last))
		} else {
			s.gaps = s.gaps.With(now.Sub(last))
		}
		s.mu.Unlock()
		last = now
	}
	if err == nil {
		_, err = conn.Write(streamEnd)
	}
	return err
}

func (s *streamServer) takeLog() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	log := figures{"events": float64(s.events.Swap(0))}
	if s.gaps != nil && s.ttft != nil {
		log["ttft_p50_ms"], log["ttft_p99_ms"] = s.ttft.PercentileMS(50), s.ttft.PercentileMS(99)
		log["chunk_gap_p50_ms"], log["chunk_gap_p99_ms"] = s.gaps.PercentileMS(50), s.gaps.PercentileMS(99)
	}
	s.ttft, s.gaps = nil, nil
	return must(json.Marshal(log))
}
