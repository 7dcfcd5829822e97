// Package webhook sends a verdict to a URL. That URL is a secret: no error quotes it, a
// part of it, or a reply that could.
package webhook

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/protocol"
)

// timeouts say how long a delivery may take.
type timeouts struct {
	// try bounds one request, and total all of them. The pause between two doubles.
	try, pause, total time.Duration
}

const tries = 3

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// Check finds what is wrong with a webhook on any machine.
func Check(w protocol.Webhook) error {
	switch {
	case !variableName.MatchString(w.Env):
		return errors.New("a webhook's URL is a secret: give the name of the worker's variable that has it, as in --webhook-env SLACK_WEBHOOK_URL")
	case w.Format != "" && w.Format != "slack" && w.Format != "json":
		return fmt.Errorf("a webhook's format is slack or json, not %q", w.Format)
	default:
		return nil
	}
}

// Locate reads a webhook's URL from this process's environment.
func Locate(w protocol.Webhook) (*url.URL, error) {
	if err := Check(w); err != nil {
		return nil, err
	}
	value := strings.TrimSpace(os.Getenv(w.Env))
	if value == "" {
		return nil, fmt.Errorf("$%s is not set on the worker", w.Env)
	}
	target, err := url.Parse(value)
	if err != nil || target.Scheme != "http" && target.Scheme != "https" || target.Host == "" {
		return nil, fmt.Errorf("$%s is not an http or https URL", w.Env)
	}
	return target, nil
}

// Secrets gives a webhook's URL, and the part of it that a service may echo.
func Secrets(w protocol.Webhook) []string {
	const shortestKey = 20 // A path such as /longhaul is none.
	target, err := Locate(w)
	if err != nil {
		return nil
	}
	secrets := []string{os.Getenv(w.Env)}
	if key := target.RequestURI(); len(key) >= shortestKey {
		secrets = append(secrets, key)
	}
	return secrets
}

// Send posts the verdict, and tries again after what may pass: no reply, 408, 429 or 5xx.
func Send(ctx context.Context, in protocol.NotifyInput) error {
	return timeouts{try: 5 * time.Second, pause: time.Second, total: 20 * time.Second}.send(ctx, in)
}

func (t timeouts) send(ctx context.Context, in protocol.NotifyInput) error {
	target, err := Locate(in.Webhook)
	if err != nil {
		return err
	}
	body, err := message(in, formatOf(in.Webhook, target))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, t.total)
	defer cancel()
	key := fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, in.Record.ID, " ", in.Record.Attempt, " ", in.Record.StartedAt.UnixNano())))[:32]
	for try := 1; ; try++ {
		failed := t.post(ctx, target, key, body)
		if failed == nil {
			return nil
		}
		pause := max(t.pause<<(try-1), failed.retryAfter)
		if deadline, _ := ctx.Deadline(); failed.final || try == tries || pause > time.Until(deadline) || !poll.Sleep(ctx, pause) {
			return fmt.Errorf("the URL in $%s %s", in.Webhook.Env, failed.what)
		}
	}
}

func formatOf(w protocol.Webhook, target *url.URL) string {
	if host := strings.ToLower(target.Hostname()); w.Format == "" && (host == "hooks.slack.com" || host == "hooks.slack-gov.com") {
		return "slack"
	}
	return w.Format
}

type failure struct {
	what       string
	final      bool
	retryAfter time.Duration
}

func (t timeouts) post(ctx context.Context, target *url.URL, key string, body []byte) *failure {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target.String(), bytes.NewReader(body))
	if err != nil {
		return &failure{what: "cannot be requested", final: true}
	}
	request.Header = http.Header{"Content-Type": {"application/json"}, "User-Agent": {"longhaul"}, "Idempotency-Key": {key}}
	request.Close = true
	// A redirect would turn the POST into a GET, whose 200 is no delivery.
	client := http.Client{Timeout: t.try, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	reply, err := client.Do(request)
	if err != nil {
		return unreached(err)
	}
	_ = reply.Body.Close() // Only the status counts.
	status := reply.StatusCode
	if status/100 == 2 {
		return nil
	}
	seconds, _ := strconv.ParseUint(reply.Header.Get("Retry-After"), 10, 16) // Without one, the usual pause holds.
	return &failure{
		what:       strings.TrimSpace(fmt.Sprintf("answered %d %s", status, http.StatusText(status))),
		final:      status < 500 && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests,
		retryAfter: time.Duration(seconds) * time.Second,
	}
}

// unreached names the kind of an error, whose own text has the address.
func unreached(err error) *failure {
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return &failure{what: "has a host that was not found"}
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return &failure{what: "has a certificate that the worker does not trust", final: true}
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return &failure{what: "cannot be reached: " + errno.Error()}
	}
	if os.IsTimeout(err) {
		return &failure{what: "did not answer in time"}
	}
	return &failure{what: "gave no HTTP reply"}
}
