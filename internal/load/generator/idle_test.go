package generator

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/step"
)

func TestAnIdleTimeIsSafeOnceAConnectionHasOutlastedIt(t *testing.T) {
	t.Parallel()
	for _, outlasts := range []bool{true, false} {
		var limit idleLimit
		assert.True(t, limit.allows(ms))
		assert.False(t, limit.allows(time.Second))
		judged, closed := make(chan bool), make(chan struct{}, 2)
		closeIt := func() { closed <- struct{}{} }
		limit.retire(time.Second, func() bool { return <-judged }, closeIt)
		limit.retire(time.Second, nil, closeIt)
		assert.Len(t, closed, 1, "only one is held")
		<-closed
		judged <- outlasts
		<-closed
		assert.Equal(t, outlasts, limit.allows(time.Second+ms))
		assert.False(t, limit.allows(2*time.Second))
	}
}

// idleServer closes a connection that has been idle for a limit. It does so only after
// a delay, in which requests are lost, as they are while a close crosses a network.
type idleServer struct {
	url                  string
	served, reused, lost atomic.Int64
}

func newIdleServer(t *testing.T, limit, delay time.Duration) *idleServer {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	s := &idleServer{url: "http://" + listener.Addr().String()}
	serve := func(conn net.Conn) {
		defer func() { _ = conn.Close() }()
		var lastUsed time.Time
		for reader := bufio.NewReader(conn); ; {
			if _, err := http.ReadRequest(reader); err != nil {
				return
			}
			if !lastUsed.IsZero() {
				if s.reused.Add(1); time.Since(lastUsed) > limit {
					s.lost.Add(1)
					return
				}
			}
			s.served.Add(1)
			lastUsed = time.Now()
			_, _ = io.WriteString(conn, okReply)
			_ = conn.SetReadDeadline(lastUsed.Add(limit + delay))
		}
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go serve(conn)
		}
	}()
	return s
}

func TestAPaceAtTheIdleLimitLosesNoRequest(t *testing.T) {
	onBothPaths(t, func(t *testing.T, p way) {
		s := newIdleServer(t, 490*ms, 30*ms)
		tally, m := p.send(t, s.url, step.Load{Users: 10, RatePerUser: 2}, reaches(&s.served, 30))
		assert.Zero(t, m["failures"], commonestError(tally))
		assert.EqualValues(t, s.served.Load(), m["requests"])
	})
}

func TestAPacedLoadReusesConnectionsAndCountsWhatIsDropped(t *testing.T) {
	onBothPaths(t, func(t *testing.T, p way) {
		s := newIdleServer(t, 0, time.Hour)
		_, m := p.send(t, s.url, step.Load{Users: 5, RatePerUser: 5}, reaches(&s.reused, 5))
		assert.EqualValues(t, s.lost.Load(), m["failures"])
		assert.EqualValues(t, s.served.Load()+s.lost.Load(), m["requests"], "none is sent again")
	})
}
