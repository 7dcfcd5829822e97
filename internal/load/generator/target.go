package generator

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/load/reply"
	"github.com/longhaul-tests/longhaul/internal/load/request"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/step"
)

// The causes of a failed request, beside those of a reply that is not good.
const (
	causeTimeout    = series.CauseTimeout
	causeConnection = series.CauseConnection
	// causeGenerator is never counted: it ends the generator.
	causeGenerator = "generator"
	// causeUnsent is no failure either: the generator was too busy to send the request.
	causeUnsent = "unsent"
)

// NoReplyInTime words a time-out.
const NoReplyInTime = "no reply within the request_timeout"

var (
	noReplyInTime      = outcome{cause: causeTimeout, detail: NoReplyInTime}
	noConnectionInTime = outcome{cause: causeTimeout, detail: "no connection was free within the request_timeout"}
)

// target is the request of a load, encoded once, and what its reply must be.
type target struct {
	address string
	tls     *tls.Config
	// wires has one for each body, and orders counts the requests that have taken one.
	wires      [][]byte
	orders     atomic.Uint64
	disconnect float64
	head       bool
	// closes is set if the request itself asks for the connection to be closed.
	closes bool
	rules  *reply.Rules
	idle   idleLimit
}

// newTarget takes the folder of the shipped files.
func newTarget(config step.Load, files string) (*target, error) {
	req, err := request.New(config.Request, files)
	if err != nil {
		return nil, err
	}
	rules, err := reply.NewRules(config.Method, config.Expect, config.Body)
	if err != nil {
		return nil, err
	}
	wires, err := wiresOf(req, config.RequestBodies != "")
	if err != nil {
		return nil, err
	}
	rules.Stream = config.Stream
	t := &target{
		wires: wires, disconnect: config.Disconnect, head: config.Method == http.MethodHead, rules: rules,
		closes: strings.EqualFold(req.Header.Get("Connection"), "close"),
	}
	port := "80"
	if req.URL.Scheme == "https" {
		port = "443"
		t.tls = &tls.Config{ServerName: req.URL.Hostname(), InsecureSkipVerify: config.Insecure}
	}
	t.address = net.JoinHostPort(req.URL.Hostname(), cmp.Or(req.URL.Port(), port))
	return t, nil
}

// wiresOf encodes a request once, or once for each line of its body.
func wiresOf(req *http.Request, byLine bool) (wires [][]byte, err error) {
	content, _ := io.ReadAll(req.Body) // It is in memory.
	bodies := []json.RawMessage{content}
	if byLine {
		if bodies, err = step.SplitBodies(content); err != nil {
			return nil, fmt.Errorf("request_bodies, line %w", err)
		}
		if req.Header["Content-Type"] == nil {
			req.Header.Set("Content-Type", "application/json")
		}
	}
	for _, body := range bodies {
		var wire bytes.Buffer
		if len(body) > 0 {
			req.Body, req.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		}
		if err := req.Write(&wire); err != nil {
			return nil, err
		}
		wires = append(wires, wire.Bytes())
	}
	return wires, nil
}

// judge takes a complete reply.
func judge(r *reply.Reader) outcome {
	failure := r.Judge()
	return outcome{cause: failure.Cause, detail: failure.Detail, stream: r.Figures()}
}

// brokenBy gives the outcome of a connection that failed.
func brokenBy(err error) outcome {
	if exhausted(err) {
		return outcome{cause: causeGenerator, detail: err.Error()}
	}
	return outcome{cause: causeConnection, detail: text.Prefix(err.Error(), 200)}
}

func retryable(cause string, on []string) bool {
	if cause == "" || cause == causeGenerator || cause == causeAbandoned || cause == causeCut {
		return false
	}
	status, isStatus := strings.CutPrefix(cause, reply.StatusPrefix)
	return len(on) == 0 || slices.Contains(on, status) || isStatus && slices.Contains(on, status[:1]+"xx")
}

// alwaysSafe is shorter than any server's idle limit.
const alwaysSafe = 80 * time.Millisecond

// idleLimit learns for how long the server lets a connection lie idle. A request that
// is sent just as the server closes is lost, and cannot be told from one that it dropped.
// So a connection is reused only after an idle time that another has outlasted by a margin.
type idleLimit struct {
	// safe is the longest idle time known to be well within the limit.
	safe atomic.Int64
	// testing allows one extra connection at a time.
	testing atomic.Bool
}

func (l *idleLimit) allows(idle time.Duration) bool {
	return idle < alwaysSafe || idle <= time.Duration(l.safe.Load())
}

// retire takes over a connection that has been idle for longer than is allowed. It is
// left open a little more, to see whether the server would have kept it.
func (l *idleLimit) retire(idle time.Duration, isOpen func() bool, closeIt func()) {
	if !l.testing.CompareAndSwap(false, true) {
		closeIt()
		return
	}
	// The margin covers a round trip and the server's timer. A second one covers the jitter of a steady pace.
	margin := max(idle/20, 100*time.Millisecond)
	time.AfterFunc(2*margin, func() {
		if isOpen() {
			l.safe.Store(int64(idle + margin))
		}
		closeIt()
		l.testing.Store(false)
	})
}

// ignore is for a load that never lets a connection rest, and so is idle only by the generator's own delays.
func (l *idleLimit) ignore() { l.safe.Store(int64(never)) }
