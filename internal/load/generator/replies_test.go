package generator

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul-tests/longhaul/internal/load/reply"
	"github.com/longhaul-tests/longhaul/step"
)

func TestALoadJudgesByTheSharedRules(t *testing.T) {
	handler := func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/moved":
			http.Redirect(w, r, "/login", http.StatusFound)
		case "/gzip":
			w.Header().Set("Content-Encoding", "gzip")
			packer := gzip.NewWriter(w)
			_, _ = io.WriteString(packer, `{"n": 1}`)
			_ = packer.Close()
		case "/stream":
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.WriteString(w, strings.Repeat("data: a\n\n", 20_000)+r.URL.Query().Get("end"))
		default:
			_, _ = fmt.Fprint(w, strings.Repeat(" ", 200_000), r.RequestURI, r.Header["X-A"])
		}
	}
	onBothPaths(t, func(t *testing.T, p way) {
		for _, c := range []struct {
			path           string
			expect         step.Expect
			cause, example string
		}{
			{"/moved", step.Expect{}, "status 302", `"/login"`},
			{"/moved", step.Expect{Statuses: step.Statuses{"302"}, Assert: `headers.location == "/login"`}, "", ""},
			{"/gzip", step.Expect{Assert: "json.n == 1"}, "", ""},
			{"/gzip", step.Expect{Assert: "json.n == 2"}, reply.CauseBody, "json.n == 2"},
			{"/stream", step.Expect{}, "", ""},
			{"/stream?end=event:error%0A%0A", step.Expect{}, reply.CauseStream, "error event"},
			{"/stream?end=data:", step.Expect{}, reply.CauseStream, "middle of an event"},
			{"/a%2Fé?q=é", step.Expect{Contains: "/a%2F%C3%A9?q=%C3%A9[1 2]"}, "", ""},
		} {
			var served atomic.Int64
			url := serving(t, func(w http.ResponseWriter, r *http.Request) { served.Add(1); handler(w, r) })
			config := step.Load{Connections: 1, Expect: c.expect}
			config.Headers = map[string]step.Header{"X-A": step.Header{Text: "1"}.With(step.Header{Text: "2"})}
			tally, m := p.send(t, url+c.path, config, reaches(&served, 2))
			assert.EqualValues(t, served.Load(), m["requests"])
			if c.cause == "" {
				assert.Zero(t, m["failures"], commonestError(tally))
			} else {
				assert.Equal(t, map[string]int64{c.cause: served.Load()}, tally.Window.Errors)
				assert.Contains(t, commonestError(tally), c.example)
			}
		}
	})
}

func TestAStreamIsNoOutageWhileItDeliversEvents(t *testing.T) {
	onBothPaths(t, func(t *testing.T, p way) {
		for filler, isOutage := range map[string]bool{"data: a\n\n": false, ": keep-alive\n\n": true} {
			t.Run(filler, func(t *testing.T) {
				t.Parallel()
				var served atomic.Int64
				url := serving(t, func(w http.ResponseWriter, _ *http.Request) {
					w.Header().Set("Content-Type", "text/event-stream")
					for range 30 {
						_, _ = io.WriteString(w, filler)
						w.(http.Flusher).Flush()
						time.Sleep(50 * ms)
					}
					_, _ = io.WriteString(w, "data: last\n\n")
					served.Add(1)
				})
				_, m := p.send(t, url, step.Load{Connections: 1}, reaches(&served, 1))
				assert.Zero(t, m["failures"])
				assert.Equal(t, isOutage, m["outage_total_s"] > 0, m)
			})
		}
	})
}
