package e2e

import (
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul-tests/longhaul/result"
)

// service counts what it serves, and fails every failEvery-th request.
type service struct {
	*httptest.Server
	t                           *testing.T
	served, failed, connections atomic.Int64
	inFlight, mostInFlight      atomic.Int64
	// frozen is held to keep every request waiting.
	frozen sync.RWMutex
}

func newService(t *testing.T, failEvery int64) *service {
	s := &service{t: t}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for now, most := s.inFlight.Add(1), int64(0); now > most && !s.mostInFlight.CompareAndSwap(most, now); {
			most = s.mostInFlight.Load()
		}
		s.frozen.RLock()
		time.Sleep(10 * time.Millisecond)
		s.frozen.RUnlock()
		s.inFlight.Add(-1)
		if n := s.served.Add(1); failEvery > 0 && n%failEvery == 0 {
			s.failed.Add(1)
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = w.Write([]byte("ok\n"))
	}))
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			s.connections.Add(1)
		}
	}
	s.Start()
	t.Cleanup(s.Close)
	return s
}

// awaitMore waits for n more requests.
func (s *service) awaitMore(n int64) {
	s.t.Helper()
	goal := s.served.Load() + n
	eventually(s.t, "more requests arrive", func() bool { return s.served.Load() >= goal })
}

func (s *service) assertCounted(record result.Record, id string) {
	s.t.Helper()
	assert.Positive(s.t, s.served.Load())
	assert.EqualValues(s.t, s.served.Load(), metric(s.t, record, id, "requests"))
	assert.EqualValues(s.t, s.failed.Load(), metric(s.t, record, id, "failures"))
	assert.Equal(s.t, map[string]int64{"status 503": s.failed.Load()}, stepOf(record, id).Errors)
}

func deadURL(t *testing.T) string {
	// The port stays taken by this end of a connection, and nothing listens on it.
	peer := httptest.NewServer(nil)
	t.Cleanup(peer.Close)
	conn, err := net.Dial("tcp", peer.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return "http://" + conn.LocalAddr().String() + "/"
}
