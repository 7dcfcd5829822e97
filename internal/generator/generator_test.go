package generator

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/disk"
	"github.com/longhaul-tests/longhaul/internal/series"
	"github.com/longhaul-tests/longhaul/step"
)

func withDefaults(url string, config step.Load) step.Load {
	config.URL = step.URL(url)
	config.Outline(&step.Outline{})
	return config
}

// generated runs a generator in this process, and folds what it wrote.
func generated(t *testing.T, url string, config step.Load) (*series.Tally, map[string]float64) {
	config = withDefaults(url, config)
	folder := Folder(t.TempDir())
	require.NoError(t, disk.WriteJSON(folder.Job(), Job{Config: config}))
	require.NoError(t, generate(folder))
	content, err := os.ReadFile(folder.Samples())
	require.NoError(t, err)
	tally := &series.Tally{}
	for line := range bytes.Lines(bytes.TrimSpace(content)) {
		var s series.Sample
		require.NoError(t, json.Unmarshal(line, &s))
		tally.Add(config, s)
	}
	require.True(t, tally.Ended)
	return tally, tally.Metrics(config)
}

func serving(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

const second = step.Duration(time.Second)

func TestAnOpenLoopCountsLatencyFromThePlan(t *testing.T) {
	t.Parallel()
	var served atomic.Int64
	url := serving(t, func(http.ResponseWriter, *http.Request) {
		served.Add(1)
		time.Sleep(100 * ms)
	})
	_, m := generated(t, url, step.Load{Rate: 20, Connections: 1, Duration: second})
	assert.EqualValues(t, served.Load(), m["requests"])
	assert.EqualValues(t, 20, m["requests"])
	assert.Zero(t, m["failures"])
	assert.Greater(t, m["latency_max_ms"], 1000.0, "the last request was due after 950 ms and answered after 2 s")
}

func TestUsersKeepToTheirRate(t *testing.T) {
	t.Parallel()
	_, m := generated(t, serving(t, func(http.ResponseWriter, *http.Request) {}), step.Load{Users: 3, RatePerUser: 4, Duration: second})
	assert.Positive(t, m["requests"])
	assert.LessOrEqual(t, m["requests"], 12.0)
}

func TestRetriesFollowRetryOn(t *testing.T) {
	t.Parallel()
	var served atomic.Int64
	url := serving(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader([]int{503, 200, 404}[(served.Add(1)-1)%3])
	})
	tally, m := generated(t, url, step.Load{Connections: 1, Retries: 3, RetryOn: []string{"5xx", "timeout"}, Duration: second / 4})
	assert.EqualValues(t, served.Load(), m["requests"]+m["retries"])
	assert.Equal(t, m["requests"]-m["failures"], m["retries"])
	assert.Zero(t, m["first_try_availability"])
	assert.NotContains(t, tally.Window.Errors, "status 503")
}

func TestHTTPSChecksTheCertificateUnlessInsecure(t *testing.T) {
	t.Parallel()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = io.WriteString(w, r.Method+" "+r.Host+r.URL.String()+" "+r.Header.Get("X-Team")+" "+string(body))
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	config := step.Load{Connections: 2, Duration: second / 4, Body: new("POST app.test/a?b=c serve ping")}
	config.Method, config.RequestBody = "post", "ping"
	config.Headers = map[string]step.Header{"host": {Text: "app.test"}, "x-team": {Text: "serve"}}

	tally, m := generated(t, server.URL+"/a?b=c", config)
	assert.Zero(t, m["availability"])
	assert.Contains(t, tally.LastError, "certificate")
	config.Insecure = true
	tally, m = generated(t, server.URL+"/a?b=c", config)
	assert.EqualValues(t, 1, m["availability"], tally.LastError)
}

func TestRepliesAreReadAsHTTPSays(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		method, reply string
		hangUp        bool
		cause         string
	}{
		"plain":                 {"GET", "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok", false, ""},
		"chunked":               {"GET", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\no\r\n1\r\nk\r\n0\r\n\r\n", false, ""},
		"ended by closing":      {"GET", "HTTP/1.0 200 OK\r\n\r\nok", true, ""},
		"closed when idle":      {"GET", "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok", true, ""},
		"after interim replies": {"GET", "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok", false, ""},
		"to HEAD":               {"HEAD", "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n", false, causeBody},
		"no content":            {"GET", "HTTP/1.1 204 No Content\r\n\r\n", false, causeBody},
		"a bad status":          {"GET", "HTTP/1.1 503 Busy\r\nContent-Length: 2\r\n\r\nok", false, "status 503"},
		"half a body":           {"GET", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nok", true, causeConnection},
		"half the chunks":       {"GET", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n", true, causeConnection},
		"dropped":               {"GET", "", true, causeConnection},
		"not HTTP":              {"GET", "SSH-2.0\r\n\r\n", true, causeConnection},
		"never answered":        {"GET", "", false, causeTimeout},
		"never closed":          {"GET", "HTTP/1.0 200 OK\r\n\r\nok", false, causeTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			require.NoError(t, err)
			defer func() { _ = listener.Close() }()
			answered := make(chan struct{}, 10)
			go func() {
				for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
					for reader := bufio.NewReader(conn); ; {
						if _, err := http.ReadRequest(reader); err != nil {
							break
						}
						if _, _ = io.WriteString(conn, c.reply); c.hangUp {
							_ = conn.Close()
						}
						answered <- struct{}{}
					}
				}
			}()
			config := step.Load{Body: new("ok")}
			config.Method = c.method
			target, err := newTarget(withDefaults("http://"+listener.Addr().String(), config))
			require.NoError(t, err)
			client, timeout := target.newClient(), time.Minute
			defer client.close()
			if c.cause == causeTimeout {
				timeout = 200 * ms
			}
			for range 2 {
				o := client.do(time.Now().Add(timeout))
				assert.Equal(t, c.cause, o.cause, o.detail)
				<-answered
				client.lastUsed = time.Time{}
			}
			assert.Empty(t, answered, "no request is sent twice")
		})
	}
}
