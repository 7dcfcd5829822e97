package generator

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/load/reply"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/step"
)

func TestTheFiguresOfStreams(t *testing.T) {
	r := newRecorder(0, 2*time.Second, false)
	r.streams, r.slo = true, step.SLO{TTFT: step.Duration(250 * ms)}
	// Two streams with 101 tokens in 21 chunks. The second is due 100 ms earlier.
	r.sending(0)
	r.sending(100 * ms)
	for chunk := range time.Duration(21) {
		at, previous := 300*ms+chunk*50*ms, 250*ms+chunk*50*ms
		if chunk == 0 {
			previous = -1
		}
		r.delivered(at, previous, 1)
		r.delivered(at, previous, 1)
	}
	for _, due := range []time.Duration{100 * ms, 0} {
		r.ended(1300*ms, due, outcome{stream: reply.Figures{First: 300 * ms, Last: 1300 * ms, Tokens: 101, Undelivered: 80}})
	}
	var total series.Aggregator
	for _, s := range r.take(2*time.Second, true) {
		total.Add(step.Load{}, s)
	}
	metrics := total.Metrics(step.Load{})
	for name, want := range map[string]float64{
		"ttft_p50_ms": 200, "ttft_p99_ms": 300, "tpot_p99_ms": 10, "chunk_gap_p50_ms": 50, "chunk_gap_max_ms": 50,
		"tokens": 202, "tokens_per_s": 101, "throughput": 1, "goodput": 0.5,
	} {
		assert.InEpsilon(t, want, metrics[name], 0.002, name)
	}
}

// streaming sends a token every 20 ms, as many as the n-th request gets. For a negative number it then hangs.
func streaming(t *testing.T, tokens func(n int64) int) (url string, requests, left *atomic.Int64) {
	requests, left = new(atomic.Int64), new(atomic.Int64)
	return serving(t, func(w http.ResponseWriter, r *http.Request) {
		count := tokens(requests.Add(1))
		for range max(count, -count) {
			_, _ = io.WriteString(w, "data: {\"choices\":[{\"text\":\"a\"}]}\n\n")
			w.(http.Flusher).Flush()
			select {
			case <-r.Context().Done():
				left.Add(1)
				return
			case <-time.After(20 * ms):
			}
		}
		if count < 0 {
			<-r.Context().Done()
		}
		_, _ = io.WriteString(w, "data: [DONE]\n\n")
	}), requests, left
}

func TestAStreamTimesOutOnlyWhileItIsSilent(t *testing.T) {
	onBothPaths(t, func(t *testing.T, p way) {
		url, requests, _ := streaming(t, func(n int64) int { return []int{100, -3, 1, 1e6}[min(n-1, 3)] })
		config := step.Load{Stream: step.StreamOpenAI, Connections: 1}
		config.RequestTimeout = second
		total, m := p.send(t, url, config, reaches(requests, 4))
		assert.Equal(t, []float64{3, 1, 1}, []float64{m["requests"], m["failures"], m["disconnects"]}, "the endless one is left after the window")
		assert.Equal(t, "the stream stalled for the request_timeout", total.Examples[causeTimeout])
		assert.Greater(t, m["latency_max_ms"], 1999.0)
		assert.GreaterOrEqual(t, m["tokens"], 105.0)
		assert.GreaterOrEqual(t, m["chunk_gap_max_ms"], 999.0)
	})
}

func TestAStreamThatNeverEndsIsAFailure(t *testing.T) {
	r := newRecorder(0, never, false)
	r.longestGood, r.drain = 100*ms, 100*ms
	for _, due := range []time.Duration{0, 600 * ms} {
		r.ended(900*ms, due, outcome{cause: causeCut, stream: reply.Figures{Tokens: 1, First: due}})
	}
	assert.Equal(t, []int64{1, 1, 1}, []int64{r.open.Requests, r.open.Errors[reply.CauseStream], r.open.Disconnects})
}

func TestAStreamFailsAtItsErrorThoughItStaysOpen(t *testing.T) {
	onBothPaths(t, func(t *testing.T, p way) {
		var requests atomic.Int64
		url := serving(t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, "data: a\n\nevent: error\ndata: no\n\n")
			w.(http.Flusher).Flush()
			<-r.Context().Done()
			requests.Add(1)
		})
		total, m := p.send(t, url, step.Load{Stream: step.StreamSSE, Connections: 1}, reaches(&requests, 2))
		assert.Positive(t, total.Window.Errors[reply.CauseStream])
		assert.Zero(t, m["availability"]+m["disconnects"])
	})
}

func TestStreamsThatAllFailAfterATokenAreAnOutageAndAPauseIsNone(t *testing.T) {
	r := newRecorder(0, never, false)
	r.stages = shapeOf([]step.Stage{{Duration: 5 * second, Rate: new(2.0)}, {Duration: 20 * second, Rate: new(0.0)}}, 0)
	var total series.Aggregator
	for at := time.Duration(0); at < 20*time.Second; at += 500 * ms {
		if at < 5*time.Second {
			r.sending(at)
			r.delivered(at+ms, -1, 1)
			r.ended(at+2*ms, at, outcome{cause: reply.CauseStream})
		}
		for _, s := range r.take(at+3*ms, false) {
			total.Add(step.Load{}, s)
		}
	}
	assert.InDelta(t, 4500, total.Window.OutageMS, 10)
}

func TestAShareOfStreamsIsAbandoned(t *testing.T) {
	onBothPaths(t, func(t *testing.T, p way) {
		url, requests, left := streaming(t, func(int64) int { return 25 })
		_, m := p.send(t, url, step.Load{Stream: step.StreamOpenAI, Connections: 50, Disconnect: 0.2, Retries: 1}, reaches(requests, 100))
		assert.Zero(t, m["failures"])
		assert.EqualValues(t, requests.Load(), m["requests"]+m["disconnects"])
		assert.InDelta(t, 0.2, m["disconnects"]/float64(requests.Load()), 0.05)
		assert.Eventually(t, reaches(left, int64(m["disconnects"])), time.Minute, ms)
	})
}

func TestBodiesAreSentInTurn(t *testing.T) {
	req, err := http.NewRequest(http.MethodPost, "http://host/", http.NoBody)
	require.NoError(t, err)
	req.Body = io.NopCloser(strings.NewReader("\ufeff{\"a\": 1}\r\n\r\n[22]"))
	wires, err := wiresOf(req, true)
	require.NoError(t, err)
	target := &target{wires: wires}
	for _, body := range []string{`{"a": 1}`, "[22]", `{"a": 1}`} {
		assert.Contains(t, string(target.nextOrder().wire), fmt.Sprintf("Content-Length: %d\r\nContent-Type: application/json\r\n\r\n%s", len(body), body))
	}
}
