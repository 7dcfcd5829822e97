package generator

import (
	"bytes"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/load/driver"
	"github.com/longhaul-tests/longhaul/internal/load/reply"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/step"
)

func withDefaults(url string, config step.Load) step.Load {
	config.URL = step.URL(url)
	config.Outline(&step.Outline{})
	return config
}

// generated runs a generator in this process, and folds what it wrote.
func generated(t *testing.T, url string, config step.Load) (*series.Aggregator, map[string]float64) {
	config = withDefaults(url, config)
	folder := driver.At(t.TempDir())
	out, err := driver.Open(folder)
	require.NoError(t, err)
	defer out.Close()
	require.NoError(t, Driver{}.Run(driver.Job{Config: config}, out))
	content, err := os.ReadFile(folder.Samples())
	require.NoError(t, err)
	tally := &series.Aggregator{}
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

// way is one of the two paths.
type way struct{ portable bool }

func onBothPaths(t *testing.T, test func(*testing.T, way)) {
	t.Parallel()
	for name, p := range map[string]way{"fast": {}, "portable": {portable: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, p)
		})
	}
}

// send runs a load for its duration or, with none, until enough says so.
func (p way) send(t *testing.T, url string, config step.Load, enough func() bool) (*series.Aggregator, map[string]float64) {
	config, tally := withDefaults(url, config), &series.Aggregator{}
	out := driver.ToFunc(func(s series.Sample) error { tally.Add(config, s); return nil }, func() (reexec.StopRequest, bool) {
		return reexec.StopRequest{At: time.Now(), Grace: time.Minute}, enough != nil && enough()
	})
	require.NoError(t, Driver{Portable: p.portable}.Run(driver.Job{Config: config}, out))
	require.True(t, tally.Ended)
	return tally, tally.Metrics(config)
}

func reaches(count *atomic.Int64, n int64) func() bool {
	return func() bool { return count.Load() >= n }
}

func TestAnOpenLoopCountsLatencyFromThePlan(t *testing.T) {
	onBothPaths(t, func(t *testing.T, p way) {
		var served atomic.Int64
		url := serving(t, func(http.ResponseWriter, *http.Request) {
			served.Add(1)
			time.Sleep(100 * ms)
		})
		_, m := p.send(t, url, step.Load{Rate: 20, Connections: 1, Duration: second}, nil)
		assert.EqualValues(t, served.Load(), m["requests"])
		assert.EqualValues(t, 20, m["requests"])
		assert.Zero(t, m["failures"])
		assert.Greater(t, m["latency_max_ms"], 1000.0, "the last request was due after 950 ms and answered after 2 s")
	})
}

func TestAnOpenLoopSendsEachRequestOfItsPlanOnce(t *testing.T) {
	onBothPaths(t, func(t *testing.T, p way) {
		var served atomic.Int64
		url := serving(t, func(http.ResponseWriter, *http.Request) { served.Add(1) })
		_, m := p.send(t, url, step.Load{Rate: 500, Connections: 7, Threads: 3, Duration: second}, nil)
		assert.EqualValues(t, 500, m["requests"])
		assert.EqualValues(t, 500, served.Load())
	})
}

func TestAnOpenLoopTimesOutWhatFindsNoConnection(t *testing.T) {
	onBothPaths(t, func(t *testing.T, p way) {
		url := serving(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		config := step.Load{Rate: 100, Connections: 1, Duration: second / 2}
		config.RequestTimeout = second / 5
		tally, m := p.send(t, url, config, nil)
		assert.EqualValues(t, 50, m["requests"]+m["generator_unsent"])
		assert.Equal(t, map[string]int64{causeTimeout: tally.Window.Requests}, tally.Window.Errors)
	})
}

func TestAClosedLoopCountsWhatTheServerDoes(t *testing.T) {
	onBothPaths(t, func(t *testing.T, p way) {
		var served, connections atomic.Int64
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if served.Add(1)%10 == 0 {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		}))
		server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
			if state == http.StateNew {
				connections.Add(1)
			}
		}
		server.Start()
		defer server.Close()
		byName := strings.Replace(server.URL, "127.0.0.1", "localhost", 1)
		_, m := p.send(t, byName, step.Load{Connections: 301, Threads: 2}, func() bool { return served.Load() > 3000 && connections.Load() >= 301 })
		assert.EqualValues(t, served.Load(), m["requests"])
		assert.EqualValues(t, served.Load()/10, m["failures"])
		assert.EqualValues(t, 301, connections.Load())
	})
}

func TestUsersKeepToTheirRate(t *testing.T) {
	onBothPaths(t, func(t *testing.T, p way) {
		_, m := p.send(t, serving(t, func(http.ResponseWriter, *http.Request) {}), step.Load{Users: 3, RatePerUser: 4, Duration: second}, nil)
		assert.Positive(t, m["requests"])
		assert.LessOrEqual(t, m["requests"], 12.0)
	})
}

func TestRetriesFollowRetryOn(t *testing.T) {
	onBothPaths(t, func(t *testing.T, p way) {
		var served atomic.Int64
		url := serving(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader([]int{503, 200, 404}[(served.Add(1)-1)%3])
		})
		tally, m := p.send(t, url, step.Load{Connections: 1, Retries: 3, RetryOn: []string{"5xx", "timeout"}}, reaches(&served, 30))
		assert.EqualValues(t, served.Load(), m["requests"]+m["retries"])
		assert.Equal(t, m["requests"]-m["failures"], m["retries"])
		assert.Zero(t, m["first_try_availability"])
		assert.NotContains(t, tally.Window.Errors, "status 503")
	})
}

func TestARefusedConnectionIsAFailureAndNoSpin(t *testing.T) {
	onBothPaths(t, func(t *testing.T, p way) {
		// The port stays taken by this end of a connection, and nothing listens on it.
		conn, err := net.Dial("tcp", strings.TrimPrefix(serving(t, nil), "http://"))
		require.NoError(t, err)
		defer func() { _ = conn.Close() }()
		for _, host := range []string{"127.0.0.1", "localhost"} {
			url := "http://" + strings.Replace(conn.LocalAddr().String(), "127.0.0.1", host, 1)
			tally, m := p.send(t, url, step.Load{Connections: 1, Duration: second / 2}, nil)
			assert.Equal(t, map[string]int64{causeConnection: tally.Window.Requests}, tally.Window.Errors)
			assert.Contains(t, commonestError(tally), "connection refused")
			assert.LessOrEqual(t, m["requests"], 51.0)
		}
	})
}

func TestLargeBodiesGoBothWays(t *testing.T) {
	onBothPaths(t, func(t *testing.T, p way) {
		var served atomic.Int64
		url := serving(t, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if served.Add(1)%2 == 0 {
				body[len(body)-1]++
			}
			_, _ = w.Write(body)
		})
		config := step.Load{Connections: 2, Body: new(strings.Repeat("0123456789", 1<<20))}
		config.Method, config.RequestBody, config.RequestTimeout = "POST", *config.Body, 60*second
		tally, m := p.send(t, url, config, reaches(&served, 4))
		assert.EqualValues(t, served.Load(), m["requests"])
		assert.Equal(t, map[string]int64{reply.CauseBody: served.Load() / 2}, tally.Window.Errors)
	})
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
	assert.Contains(t, commonestError(tally), "certificate")
	config.Insecure = true
	tally, m = generated(t, server.URL+"/a?b=c", config)
	assert.EqualValues(t, 1, m["availability"], commonestError(tally))
}

func commonestError(tally *series.Aggregator) string {
	return series.CommonestError(tally.Window.Errors, tally.Examples)
}

func TestAGeneratorThatWaitsForTheOthersSendsItsFirstRequest(t *testing.T) {
	onBothPaths(t, func(t *testing.T, p way) {
		var served atomic.Int64
		url := serving(t, func(http.ResponseWriter, *http.Request) { served.Add(1) })
		job := driver.Job{Config: withDefaults(url, step.Load{Rate: 1, Duration: second}), Start: time.Now().Add(2 * time.Second)}

		require.NoError(t, Driver{Portable: p.portable}.Run(job, driver.Printer(io.Discard, driver.At(t.TempDir()), job.Start)))

		assert.EqualValues(t, 1, served.Load())
	})
}
