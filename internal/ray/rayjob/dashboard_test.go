package rayjob

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/ray"
)

// moment is how a fake dashboard and its one job stand.
type moment struct {
	// status is empty for a job that Ray does not know.
	status, log string
	// Each of these that is set is the reply to a kind of call.
	failAll, failSubmit, failLog int
	// hang leaves every call unanswered, and noStream refuses a WebSocket.
	hang, noStream bool
	// deadBefore is the time before which a stream must have been opened to have fallen silent.
	deadBefore time.Duration
}

// dashboard plays a story, which gives the moment for each time since the start. It serves
// over pipes, so that synctest can run it.
type dashboard struct {
	story func(at time.Duration, calls calls) moment
	began time.Time
	conns chan net.Conn

	mu    sync.Mutex
	calls calls
}

type calls struct{ submits, stops int }

func newDashboard(t *testing.T, story func(time.Duration, calls) moment) *dashboard {
	d := &dashboard{story: story, began: time.Now(), conns: make(chan net.Conn)}
	ctx := t.Context()
	server := &http.Server{Handler: d, BaseContext: func(net.Listener) context.Context { return ctx }}
	go func() { _ = server.Serve(pipes{ctx, d.conns}) }()
	return d
}

// through gives an access that leads to the dashboard.
func (d *dashboard) through(access Access) Access {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		near, far := net.Pipe()
		select {
		case d.conns <- far:
			return near, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	access.URL, access.Transport = "http://localhost", &http.Transport{DialContext: dial, DisableKeepAlives: true}
	return access
}

func (d *dashboard) now(count func(*calls)) moment {
	d.mu.Lock()
	defer d.mu.Unlock()
	if count != nil {
		count(&d.calls)
	}
	return d.story(time.Since(d.began), d.calls)
}

func (d *dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch now, path := d.now(nil), r.URL.Path; {
	case now.hang:
		<-r.Context().Done()
	case now.failAll != 0:
		http.Error(w, "away", now.failAll)
	case strings.HasSuffix(path, "/stop"):
		d.now(func(c *calls) { c.stops++ })
	case r.Method == http.MethodPost:
		var submission ray.Submission
		_ = json.NewDecoder(r.Body).Decode(&submission)
		d.now(func(c *calls) { c.submits++ })
		if now.failSubmit != 0 {
			http.Error(w, "no", now.failSubmit)
		}
	case strings.Contains(path, "/logs") && now.failLog != 0:
		http.Error(w, "no log", now.failLog)
	case strings.HasSuffix(path, "/tail") && !now.noStream:
		d.stream(w, r)
	case strings.Contains(path, "/logs"):
		_ = json.NewEncoder(w).Encode(map[string]string{"logs": now.log})
	case now.status == "":
		http.Error(w, "Job does not exist", http.StatusNotFound)
	default:
		_ = json.NewEncoder(w).Encode(ray.Job{Status: now.status})
	}
}

// stream sends three bytes at a time, so that lines and letters are cut.
func (d *dashboard) stream(w http.ResponseWriter, r *http.Request) {
	conn, err := (&websocket.Upgrader{}).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	defer func() { _ = conn.Close() }()
	go func() { _, _, _ = conn.ReadMessage() }()
	for sent, openedAt := 0, time.Since(d.began); ; {
		now := d.now(nil)
		switch dead := openedAt < now.deadBefore; {
		case now.failAll != 0:
			return
		case !dead && sent < len(now.log):
			part := now.log[sent:min(sent+3, len(now.log))]
			sent += len(part)
			if conn.WriteMessage(websocket.TextMessage, []byte(part)) != nil {
				return
			}
		case !dead && ray.Job{Status: now.status}.Ended():
			_ = conn.WriteMessage(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseNormalClosure, ""))
			return
		case !poll.Sleep(r.Context(), time.Second):
			return
		}
	}
}

type pipes struct {
	ctx   context.Context
	conns chan net.Conn
}

func (p pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (pipes) Close() error   { return nil }
func (pipes) Addr() net.Addr { return &net.UnixAddr{} }
