package generator

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"net"
	"net/http"
	"strings"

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
	wire    []byte
	head    bool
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
	var wire bytes.Buffer
	if err := req.Write(&wire); err != nil {
		return nil, err
	}
	t := &target{
		wire: wire.Bytes(), head: config.Method == http.MethodHead, rules: rules,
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

// judge takes a complete reply.
func judge(r *reply.Reader) outcome {
	failure := r.Judge()
	return outcome{cause: failure.Cause, detail: failure.Detail}
}

// brokenBy gives the outcome of a connection that failed.
func brokenBy(err error) outcome {
	if exhausted(err) {
		return outcome{cause: causeGenerator, detail: err.Error()}
	}
	return outcome{cause: causeConnection, detail: text.Prefix(err.Error(), 200)}
}

func retryable(cause string, on []string) bool {
	if cause == "" || cause == causeGenerator {
		return false
	}
	status, isStatus := strings.CutPrefix(cause, reply.StatusPrefix)
	for _, want := range on {
		if want == status || isStatus && want == status[:1]+"xx" {
			return true
		}
	}
	return len(on) == 0
}
