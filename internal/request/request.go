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
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/longhaul-tests/longhaul/internal/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// MaxBody is the largest reply that is read.
const MaxBody = 64 << 20

// Headers gives the headers to send, with the values that come from the environment.
func Headers(r step.Request) (http.Header, error) {
	headers := http.Header{}
	for _, line := range r.HeaderLines() {
		value := line.Text
		if line.Env != "" {
			secret := strings.TrimSpace(os.Getenv(line.Env))
			if secret == "" || !httpguts.ValidHeaderFieldValue(secret) {
				return nil, verdict.Newf(result.ExitInfra, "the header %s needs $%s on the worker, which is not set or has a line break", line.Name, line.Env)
			}
			value += secret
		}
		headers.Add(line.Name, value)
	}
	if headers["User-Agent"] == nil {
		headers.Set("User-Agent", "longhaul")
	}
	return headers, nil
}

// BodyPath is where the request_body_file lies, given the folder of the shipped files.
func BodyPath(r step.Request, files string) string {
	return filepath.Join(files, string(r.RequestBodyFile))
}

// Body gives the body to send, given the folder of the shipped files.
func Body(r step.Request, files string) ([]byte, error) {
	if r.RequestBodyFile == "" {
		return []byte(r.RequestBody), nil
	}
	body, err := os.ReadFile(BodyPath(r, files))
	if err != nil {
		return nil, verdict.Newf(result.ExitInfra, "the request_body_file cannot be read: %v", err)
	}
	return body, nil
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
	req, err := http.NewRequestWithContext(ctx, r.Method, WireURL(r.URL), strings.NewReader(r.RequestBody))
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
