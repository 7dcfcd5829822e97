package e2e

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/result"
)

func TestHeyAndWrkAreCheckedButNotDoubted(t *testing.T) {
	defer light(t)()
	shared := newToolsUser(t)
	slow := func(http.ResponseWriter, *http.Request) { time.Sleep(1200 * time.Millisecond) }
	closing := func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Connection", "close") }
	for name, c := range map[string]struct {
		fields string
		behave behaviour
		// reason is that of a load that fails, although its gate allows many failures.
		reason string
	}{
		"hey and cut bodies":          {"tool: hey", every(2, cut), "hey counts failed requests as good"},
		"hey and dropped requests":    {"tool: hey", every(3, drop), "hey counts failed requests as good"},
		"hey and bodies that hang":    {"tool: hey, request_timeout: 1s", every(20, hangInBody), "had not ended within the request_timeout"},
		"hey and a status allowed":    {"tool: hey, status: [2xx, 500]", every(1, refuse), ""},
		"hey and a slow service":      {"tool: hey", every(1, slow), ""},
		"wrk and some redirects":      {"tool: wrk", every(2, toLogin), "wrk counts failed requests as good.*/login"},
		"wrk and redirects allowed":   {"tool: wrk, status: [2xx, 3xx]", every(1, toLogin), ""},
		"wrk and requests that hang":  {"tool: wrk, request_timeout: 1s", every(20, hang), "never answered"},
		"wrk and some slow replies":   {"tool: wrk", every(3, slow), ""},
		"wrk and a slow service":      {"tool: wrk", every(1, slow), ""},
		"wrk and closing connections": {"tool: wrk", every(1, closing), ""},
	} {
		t.Run(name, func(t *testing.T) {
			defer light(t)()
			url, _ := serveAs(t, c.behave)
			record := shared.in(t).runLoad(url, c.fields+", connections: 1, duration: 3s", "load.availability > 0.1", "load.outage_s < 60")
			if c.reason == "" {
				assert.Equal(t, result.Passed, record.Status, record.Reason)
				return
			}
			assert.Equal(t, 40, *record.ExitCode)
			assert.Regexp(t, c.reason, record.Reason)
		})
	}
}

func TestTheRepliesThatHeyAwaitsAtTheEndAreNoThroughput(t *testing.T) {
	defer light(t)()
	url, served := serveAs(t, fortyASecond())
	record := newToolsUser(t).runLoad(url, "tool: hey, connections: 100, duration: 3s, request_timeout: 1m")
	assert.EqualValues(t, served.Load(), metric(t, record, "load", "requests"))
	assert.Less(t, metric(t, record, "load", "throughput"), 55.0, "with those replies it would be over 70")
}

func TestEveryToolSendsTheSameRequest(t *testing.T) {
	defer light(t)()
	shared := newToolsUser(t)
	const binary = `method: POST, request_body_file: body.bin, headers: {Content-Type: a/b, host: shop.test`
	for name, c := range map[string]struct{ target, fields, want string }{
		"wrk, no path": {"?size=64", "tool: wrk, headers: {host: shop.test}", `GET shop.test /?size=64 [] ""`},
		"wrk":          {"/a b%2F?q=é", "tool: wrk, headers: {Host: shop.test, X-Tag: a}", `GET shop.test /a%20b%2F?q=%C3%A9 [a] ""`},
		"hey":          {"/a b%2F?q=é", "tool: hey, " + binary + "}", `POST shop.test /a%20b%2F?q=%C3%A9 [] "\x00\xff"`},
		"locust":       {"/a b%2F?q=é", "tool: locust, " + binary + ", X-Tag: [a, b]}", `POST shop.test /a%20b%2F?q=%C3%A9 [a b] "\x00\xff"`},
	} {
		t.Run(name, func(t *testing.T) {
			defer light(t)()
			var mu sync.Mutex
			seen := map[string]bool{}
			url, _ := serveAs(t, func(_ http.ResponseWriter, r *http.Request, _ int64, _ time.Duration) {
				body, _ := io.ReadAll(r.Body)
				mu.Lock()
				defer mu.Unlock()
				seen[fmt.Sprintf("%s %s %s %v %q", r.Method, r.Host, r.RequestURI, r.Header["X-Tag"], body)] = true
			})
			u := shared.in(t)
			u.write("body.bin", "\x00\xff")
			record := u.runLoad(url+c.target, c.fields+", duration: 2s")
			assert.Equal(t, result.Passed, record.Status, record.Reason)
			mu.Lock()
			defer mu.Unlock()
			assert.Equal(t, map[string]bool{c.want: true}, seen)
		})
	}
}

// Locust's built-in user has its own copy of the rules, in Python.
func TestLocustJudgesRepliesAsTheBuiltInGeneratorDoes(t *testing.T) {
	defer light(t)()
	type reply struct {
		status       int
		header, body string
	}
	const events, zipped = "Content-Type: text/event-stream; charset=utf-8", "Content-Encoding: gzip"
	replies := []reply{
		{200, "", "is ok"}, {429, "", "ok"}, {200, zipped, "ok"}, {200, events, "data: ok\r\n\r\n: bye"}, {200, events, "data: {\"ok\": 1, \"error\": null}\n\ndata: [DONE]\n\n"},
		{302, "Location: /login", "ok"}, {304, "", ""}, {500, "", "ok"},
		{200, "", "no"}, {200, zipped, "no"}, {200, "Content-Encoding: br", "ok"},
		{200, events, "data: ok\n\nevent: error\ndata: x\n\n"}, {200, events, "data: ok\n\ndata: {\"error\": \"x\"}\n\n"},
		{200, events, "data: ok\n\ndata: half\n"}, {200, events, "event: ping\ndata: ok\n\n"},
	}
	u := newToolsUser(t)
	for _, tool := range []string{"builtin", "locust"} {
		var mu sync.Mutex
		served := 0
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			mu.Lock()
			r := replies[0]
			if served < len(replies) {
				r = replies[served]
			}
			served++
			mu.Unlock()
			if name, value, ok := strings.Cut(r.header, ": "); ok {
				w.Header().Set(name, value)
			}
			w.WriteHeader(r.status)
			if r.header != zipped {
				_, _ = io.WriteString(w, r.body)
				return
			}
			zip := gzip.NewWriter(w)
			_, _ = io.WriteString(zip, r.body)
			_ = zip.Close()
		}))
		t.Cleanup(server.Close)
		record := u.runLoad(server.URL, "tool: "+tool+", users: 1, rate_per_user: 100, duration: 2s, status: [2xx, 429], contains: ok")
		require.Greater(t, metric(t, record, "load", "requests"), float64(len(replies)), tool)
		assert.Equal(t, map[string]int64{"status 302": 1, "status 304": 1, "status 500": 1, "body": 3, "stream": 4}, stepOf(record, "load").Errors, tool)
	}
}

func TestAStreamThatDeliversIsNoOutageUnderLocust(t *testing.T) {
	defer light(t)()
	url, _ := serveAs(t, every(1, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for range 40 {
			_, _ = io.WriteString(w, "data: token\n\n")
			w.(http.Flusher).Flush()
			time.Sleep(100 * time.Millisecond)
		}
	}))
	record := newToolsUser(t).runLoad(url, "tool: locust, users: 1, duration: 3s")
	assert.Zero(t, metric(t, record, "load", "failures"))
	assert.Less(t, metric(t, record, "load", "outage_s"), 2.0)
}

func TestACheckEscapesItsURLAndDecodesItsReply(t *testing.T) {
	defer light(t)()
	url, _ := serveAs(t, every(1, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		zip := gzip.NewWriter(w)
		_, _ = io.WriteString(zip, r.RequestURI)
		_ = zip.Close()
	}))
	u := newUser(t)
	u.verdict(0, "run", u.write("test.yaml", "steps: [check: {url: %q, headers: {Accept-Encoding: gzip}, body: %q}]", url+"/?q=é", "/?q=%C3%A9"))
}
