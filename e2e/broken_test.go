package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/result"
)

// newToolsUser has every load tool. Parallel subtests share it, and so one Temporal server.
func newToolsUser(t *testing.T) *user {
	u := newUser(t)
	u.setenv("LONGHAUL_HEY="+need(t, hey), "LONGHAUL_WRK="+need(t, wrk), "LONGHAUL_LOCUST="+need(t, locust))
	return u
}

// in gives the same user for a subtest, in a folder of its own.
func (u *user) in(t *testing.T) *user {
	return &user{t: t, dir: t.TempDir(), home: u.home, env: u.env}
}

// runLoad runs a test of one load with these fields, whatever its verdict is. Time in
// which a busy machine paused the tool is allowed.
func (u *user) runLoad(url, fields string, gates ...string) result.Record {
	u.t.Helper()
	file := u.write("test.yaml", "steps: [load: {url: %q, max_unmeasured: 1m, %s}]\ngates: [%s]", url, fields, strings.Join(gates, ", "))
	run := u.start("run", file, "--json")
	select {
	case <-run.ended:
	case <-time.After(patience):
		require.Fail(u.t, "the run does not end", "%s", &run.stderr)
	}
	require.NotEmpty(u.t, run.stdout.String(), "%s", &run.stderr)
	return run.record()
}

// behaviour answers the n-th request, from 1, which came so long after the first.
type behaviour func(w http.ResponseWriter, r *http.Request, n int64, since time.Duration)

// serveAs takes 5 ms over each request, and then behaves so.
func serveAs(t *testing.T, behave behaviour) (url string, requests *atomic.Int64) {
	requests = &atomic.Int64{}
	first := sync.OnceValue(time.Now)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		since := time.Since(first())
		time.Sleep(5 * time.Millisecond)
		behave(w, r, requests.Add(1), since)
	}))
	t.Cleanup(server.Close)
	t.Cleanup(server.CloseClientConnections)
	return server.URL, requests
}

// every misbehaves on every n-th request, and answers the others with an empty 200.
func every(nth int64, misbehave http.HandlerFunc) behaviour {
	return func(w http.ResponseWriter, r *http.Request, n int64, _ time.Duration) {
		if n%nth == 0 {
			misbehave(w, r)
		}
	}
}

func answer(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") }
func refuse(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) }
func hang(_ http.ResponseWriter, r *http.Request)   { <-r.Context().Done() }
func drop(http.ResponseWriter, *http.Request)       { panic(http.ErrAbortHandler) }

func cut(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Length", "100")
	answer(w, r)
}

func hangInBody(w http.ResponseWriter, r *http.Request) {
	cut(w, r)
	w.(http.Flusher).Flush()
	hang(w, r)
}

func toLogin(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/login" {
		http.Redirect(w, r, "/login", http.StatusFound)
	}
}

// fortyASecond works through its queue, and drops only the requests whose client has left.
func fortyASecond() behaviour {
	turn := make(chan struct{}, 1)
	return func(_ http.ResponseWriter, r *http.Request, _ int64, _ time.Duration) {
		select {
		case turn <- struct{}{}:
			time.Sleep(25 * time.Millisecond)
			<-turn
		case <-r.Context().Done():
		}
	}
}

const plainLocustfile = `
from locust import HttpUser, events, task

@events.init_command_line_parser.add_listener
def options(parser):
    parser.add_argument("--patience", type=float)

class Plain(HttpUser):
    @task
    def get(self):
        self.client.get("/", timeout=self.environment.parsed_options.patience)
`

func TestNoToolPassesABrokenService(t *testing.T) {
	defer light(t)()
	tools := map[string]string{
		"builtin":    "connections: %d",
		"hey":        "tool: hey, connections: %d",
		"wrk":        "tool: wrk, connections: %d",
		"locust":     "tool: locust, users: %d",
		"locustfile": "tool: locust, locustfile: users.py, users: %d",
	}
	shared := newToolsUser(t)
	for tool, fields := range tools {
		for name, service := range map[string]struct {
			behave behaviour
			// reason matches why it fails; a healthy service has none.
			reason string
		}{
			"healthy":         {every(1, answer), ""},
			"redirect":        {every(1, toLogin), `status 302.*/login`},
			"error share":     {every(10, refuse), `status (500|400\+)`},
			"cut body":        {every(2, cut), `.`},
			"dropped request": {every(3, drop), `.`},
			"partial hang":    {every(20, hang), `.`},
			"overload":        {fortyASecond(), `.`},
			"frozen at the end": {func(w http.ResponseWriter, r *http.Request, _ int64, since time.Duration) {
				if since > 2200*time.Millisecond {
					hang(w, r)
				}
			}, `.`},
		} {
			t.Run(tool+"/"+name, func(t *testing.T) {
				defer light(t)()
				u, senders, more := shared.in(t), 4, ""
				if name == "overload" {
					senders = 100
				}
				if name == "overload" && tool == "locustfile" {
					more = ", args: [--patience=1]" // With no time-out of its own, the service is only slow.
				}
				u.write("users.py", plainLocustfile)
				url, _ := serveAs(t, service.behave)
				timeout := "1s"
				if service.reason == "" {
					timeout = "10s"
				}
				record := u.runLoad(url, fmt.Sprintf(fields, senders)+more+", duration: 3s, request_timeout: "+timeout)

				t.Log(*record.ExitCode, record.Reason)
				if service.reason == "" {
					assert.Equal(t, result.Passed, record.Status)
					assert.Zero(t, metric(t, record, "load", "failures"))
					return
				}
				assert.Equal(t, result.Failed, record.Status)
				assert.Regexp(t, service.reason, record.Reason)
			})
		}
	}
}

func TestNoToolPassesAServiceThatIsDownAtTheEnd(t *testing.T) {
	defer light(t)()
	shared := newToolsUser(t)
	for _, tool := range []string{"builtin", "hey", "wrk", "locust"} {
		t.Run(tool, func(t *testing.T) {
			defer light(t)()
			url, _ := serveAs(t, func(w http.ResponseWriter, r *http.Request, _ int64, since time.Duration) {
				if since > 2*time.Second {
					refuse(w, r)
				}
			})
			record := shared.in(t).runLoad(url, "duration: 3s, tool: "+tool, "load.availability > 0.01", "load.outage_s < 60")
			assert.Contains(t, record.Reason, "down or frozen when the load ended")
		})
	}
}
