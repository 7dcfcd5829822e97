package request

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/longhaul-tests/longhaul/internal/load/reply"
	"github.com/longhaul-tests/longhaul/step"
)

// Sender sends one request as often as it is asked to, each time on a connection of
// its own. As in a load, no proxy is used and no redirect followed.
type Sender struct {
	request   *http.Request
	rules     *reply.Rules
	timeout   step.Duration
	transport *http.Transport
}

// NewSender takes the folder of the shipped files, and the rules for the replies.
func NewSender(r step.Request, files string, rules *reply.Rules) (*Sender, error) {
	req, err := New(r, files)
	transport := &http.Transport{DisableKeepAlives: true, DisableCompression: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: r.Insecure}}
	return &Sender{request: req, rules: rules, timeout: r.RequestTimeout, transport: transport}, err
}

// Send gives what the rules hold of a good reply's body, or why there was no good reply.
func (s *Sender) Send(ctx context.Context) ([]byte, error) {
	reader := s.rules.NewReader()
	err := s.exchange(ctx, reader)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("no reply within %s", s.timeout)
	} else if err != nil {
		return nil, err
	}
	if failure := reader.Judge(); failure.Cause != "" {
		return nil, errors.New(failure.Detail)
	}
	return reader.Body(), nil
}

func (s *Sender) exchange(ctx context.Context, reader *reply.Reader) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout.Std())
	defer cancel()
	req := s.request.Clone(ctx)
	req.Body, _ = req.GetBody() // It is in memory.
	resp, err := s.transport.RoundTrip(req)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	var header bytes.Buffer
	_ = resp.Header.Write(&header) // A buffer takes everything.
	reader.Begin(resp.StatusCode, header.Bytes())
	_, err = io.Copy(bodyWriter{reader}, resp.Body)
	return err
}

type bodyWriter struct{ *reply.Reader }

func (w bodyWriter) Write(data []byte) (int, error) {
	w.Take(data)
	return len(data), nil
}
