// Package request turns a step's request into HTTP: single requests for checks
// and warm-ups, and the parts that the load generator shares with them.
package request

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/longhaul-tests/longhaul/internal/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// MaxBody is the largest reply that is read.
const MaxBody = 64 << 20

// Locate makes a URL that starts with "/" point at the cluster's Serve endpoint.
func Locate(r *step.Request, env step.Env) {
	if strings.HasPrefix(string(r.URL), "/") {
		r.URL = step.URL(env.ServeURL) + r.URL
	}
}

// Headers reads the values that come from the environment.
func Headers(r step.Request) (http.Header, error) {
	headers := http.Header{"User-Agent": {"longhaul"}}
	for name, header := range r.Headers {
		value := header.Text
		if header.Env != "" {
			secret := strings.TrimSpace(os.Getenv(header.Env))
			if secret == "" || !httpguts.ValidHeaderFieldValue(secret) {
				return nil, verdict.Newf(result.ExitInfra, "the header %s needs $%s on the worker, which is not set or has a line break", name, header.Env)
			}
			value += secret
		}
		headers.Set(name, value)
	}
	return headers, nil
}

// Reply is an answer, read whole.
type Reply struct {
	Status int
	Body   []byte
}

func (r Reply) String() string { return fmt.Sprintf("status %d, %s", r.Status, Excerpt(r.Body)) }

// Excerpt quotes the start of a body, on one line.
func Excerpt(body []byte) string {
	const longest = 120
	text := strings.TrimSpace(string(body[:min(len(body), 4*longest)]))
	if len(text) > longest {
		return strconv.Quote(strings.ToValidUTF8(text[:longest], "")) + "…"
	}
	return strconv.Quote(text)
}

// Send makes one request on a connection of its own. As in a load, no proxy is
// used and no redirect followed.
func Send(ctx context.Context, r step.Request, headers http.Header) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, r.RequestTimeout.Std())
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, r.Method, string(r.URL), strings.NewReader(r.RequestBody))
	if err != nil {
		return Reply{}, err
	}
	req.Header, req.Host = headers, headers.Get("Host")
	transport := &http.Transport{DisableKeepAlives: true, DisableCompression: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: r.Insecure}}

	var reply Reply
	resp, err := transport.RoundTrip(req)
	if err == nil {
		defer func() { _ = resp.Body.Close() }()
		reply.Status = resp.StatusCode
		reply.Body, err = io.ReadAll(io.LimitReader(resp.Body, MaxBody))
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return reply, fmt.Errorf("no reply within %s", r.RequestTimeout)
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	return reply, err
}
