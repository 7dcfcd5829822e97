package generator

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/generator/http1"
	"github.com/longhaul-tests/longhaul/internal/request"
	"github.com/longhaul-tests/longhaul/step"
)

// The causes of a failed request. A bad status is statusPrefix and the code.
const (
	causeTimeout    = "timeout"
	causeConnection = "connection"
	causeBody       = "body"
	// causeGenerator is never counted: it ends the generator.
	causeGenerator = "generator"
	// causeUnsent is no failure either: the generator was too busy to send the request.
	causeUnsent  = "unsent"
	statusPrefix = "status "
)

const (
	// excerptSize is enough of a body to quote it.
	excerptSize = 512
	// mostPadding bounds the white space around a body that is as expected.
	mostPadding = 64 << 10
)

var (
	noReplyInTime      = outcome{cause: causeTimeout, detail: "no reply within the request_timeout"}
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
	// want is the body expected, or nil. Keep is how much of a body is needed to judge it.
	want *string
	keep int
}

// newTarget takes the folder of the shipped files.
func newTarget(config step.Load, files string) (*target, error) {
	body, err := request.Body(config.Request, files)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequest(config.Method, request.WireURL(config.URL), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if req.Header, err = request.Headers(config.Request); err != nil {
		return nil, err
	}
	req.Host = req.Header.Get("Host")
	var wire bytes.Buffer
	if err := req.Write(&wire); err != nil {
		return nil, err
	}
	t := &target{
		wire: wire.Bytes(), head: config.Method == http.MethodHead, keep: excerptSize,
		closes: strings.EqualFold(req.Header.Get("Connection"), "close"),
	}
	if config.Body != nil {
		t.want, t.keep = new(strings.TrimSpace(*config.Body)), len(*config.Body)+mostPadding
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
func (t *target) judge(r *http1.Reply) outcome {
	body, whole := r.Body()
	switch {
	case r.Status() >= 400:
		return outcome{cause: statusPrefix + strconv.Itoa(r.Status()), detail: request.Reply{Status: r.Status(), Body: body}.String()}
	case t.want != nil && (!whole || string(bytes.TrimSpace(body)) != *t.want):
		return outcome{cause: causeBody, detail: fmt.Sprintf("the body was %s, not %s", request.Excerpt(body), request.Excerpt([]byte(*t.want)))}
	default:
		return outcome{}
	}
}

// brokenBy gives the outcome of a connection that failed.
func brokenBy(err error) outcome {
	if exhausted(err) {
		return outcome{cause: causeGenerator, detail: err.Error()}
	}
	detail := err.Error()
	return outcome{cause: causeConnection, detail: strings.ToValidUTF8(detail[:min(len(detail), 200)], "")}
}

func retryable(cause string, on []string) bool {
	if cause == "" || cause == causeGenerator {
		return false
	}
	status, isStatus := strings.CutPrefix(cause, statusPrefix)
	for _, want := range on {
		if want == status || isStatus && want == status[:1]+"xx" {
			return true
		}
	}
	return len(on) == 0
}
