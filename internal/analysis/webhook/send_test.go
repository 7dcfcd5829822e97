package webhook

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
)

var quick = timeouts{try: time.Minute, pause: time.Millisecond, total: 2 * time.Minute}

func verdictFor(t *testing.T, address, format string) protocol.NotifyInput {
	t.Setenv("HOOK", address)
	return protocol.NotifyInput{
		Webhook: protocol.Webhook{Env: "HOOK", Format: format},
		Links:   protocol.Links{Report: "s3://results/n-1/report.html", UI: "https://temporal.example.com/n-1?a=1&b=|"},
		Record: result.Record{
			ID: "n-1", Test: "soak", Attempt: 1, Status: result.Failed, ExitCode: new(41), Reason: "p99 is not < 5",
			UnderTest: []string{"image", "commit"}, Params: map[string]any{"image": "ray:2.54.0", "commit": "", "users": 3},
		},
	}
}

// receiver answers with its statuses in turn, and quotes the secret path in each reply.
type receiver struct {
	mu           sync.Mutex
	statuses     []int
	retryAfter   string
	bodies, keys []string
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	body, _ := io.ReadAll(request.Body)
	r.bodies, r.keys = append(r.bodies, string(body)), append(r.keys, request.Header.Get("Idempotency-Key"))
	w.Header().Set("Location", "/elsewhere")
	w.Header().Set("Retry-After", r.retryAfter)
	w.WriteHeader(r.statuses[min(len(r.bodies), len(r.statuses))-1])
	_, _ = io.WriteString(w, request.URL.Path)
}

func listen(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL + "/SECRET"
}

func TestJSONIsSentAgainUntilItIsTaken(t *testing.T) {
	r := &receiver{statuses: []int{503, 429, 200}}
	require.NoError(t, quick.send(t.Context(), verdictFor(t, listen(t, r)+"\n", "")))
	require.Len(t, r.bodies, 3)
	assert.Equal(t, []string{r.keys[0], r.keys[0], r.keys[0]}, r.keys)
	assert.NotEmpty(t, r.keys[0])
	assert.JSONEq(t, `{"schema": 1, "id": "n-1", "test": "soak", "attempt": 1, "status": "failed", "exit_code": 41, "reason": "p99 is not < 5",
		"started_at": "0001-01-01T00:00:00Z", "ended_at": "0001-01-01T00:00:00Z", "versions": {"image": "ray:2.54.0"}, "labels": null,
		"links": {"report": "s3://results/n-1/report.html", "ui": "https://temporal.example.com/n-1?a=1&b=|"}}`, r.bodies[2])
}

func TestSlackGetsTextThatMentionsNobody(t *testing.T) {
	r := &receiver{statuses: []int{200}}
	in := verdictFor(t, listen(t, r), "slack")
	in.Record.Kind, in.Record.Reason, in.Record.Labels = result.KindSuite, "``` <!channel> &", map[string]string{"by": "`<@U1>\n"}
	in.Record.Runs = []result.Member{{Name: "fine", Status: result.Passed}, {Name: "shaky", Status: result.Failed, Unstable: true}}
	require.NoError(t, quick.send(t.Context(), in))
	var message struct{ Text string }
	require.NoError(t, json.Unmarshal([]byte(r.bodies[0]), &message))
	assert.Equal(t, []string{
		":x: *FAILED* suite `soak`, run `n-1`, after 0s",
		"```ˋˋˋ &lt;!channel&gt; &amp;```",
		"• `shaky` failed (unstable)",
		"`image=ray:2.54.0` `by=ˋ&lt;@U1&gt;`",
		"Report: `s3://results/n-1/report.html`",
		"<https://temporal.example.com/n-1?a=1&amp;b=%7C|Temporal UI>",
	}, strings.Split(message.Text, "\n"))

	slack := &url.URL{Host: "hooks.slack.com"}
	assert.Equal(t, "slack", formatOf(protocol.Webhook{}, slack))
	assert.Equal(t, "json", formatOf(protocol.Webhook{Format: "json"}, slack))
}

func TestAFailureIsBoundedAndNeverQuotesTheURL(t *testing.T) {
	for _, c := range []struct {
		*receiver
		want  string
		tries int
	}{
		{&receiver{statuses: []int{404}}, "answered 404 Not Found", 1},
		{&receiver{statuses: []int{302, 200}}, "answered 302 Found", 1},
		{&receiver{statuses: []int{500}}, "answered 500 Internal Server Error", 3},
		{&receiver{statuses: []int{429}, retryAfter: "3600"}, "answered 429 Too Many Requests", 1},
	} {
		assert.EqualError(t, quick.send(t.Context(), verdictFor(t, listen(t, c.receiver), "")), "the URL in $HOOK "+c.want)
		assert.Len(t, c.bodies, c.tries, c.want)
	}

	untrusted := httptest.NewTLSServer(http.NotFoundHandler())
	defer untrusted.Close()
	for address, want := range map[string]string{
		"":                        "$HOOK is not set on the worker",
		"SECRET":                  "$HOOK is not an http or https URL",
		"http://%SECRET":          "$HOOK is not an http or https URL",
		untrusted.URL + "/SECRET": "the URL in $HOOK has a certificate that the worker does not trust",
		listen(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })): "the URL in $HOOK gave no HTTP reply",
	} {
		assert.EqualError(t, quick.send(t.Context(), verdictFor(t, address, "")), want)
	}

	silent := listen(t, http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		_, _ = io.Copy(io.Discard, request.Body)
		<-request.Context().Done()
	}))
	hasty := timeouts{try: 50 * time.Millisecond, pause: time.Millisecond, total: time.Minute}
	assert.EqualError(t, hasty.send(t.Context(), verdictFor(t, silent, "")), "the URL in $HOOK did not answer in time")

	err := Check(protocol.Webhook{Env: "https://example.com/SECRET"})
	require.Error(t, err)
	assert.NotContains(t, err.Error(), "SECRET")
	assert.Empty(t, protocol.NewWebhook("https://example.com/SECRET", "").Env)
}

func TestAMessageHasTheSeriousFindings(t *testing.T) {
	in := verdictFor(t, "", "")
	in.Record.Reason = "the proxy leaks"
	in.Record.Cluster = &result.Cluster{Findings: []result.Finding{
		{Kind: result.Leak, Reason: "the proxy leaks"}, {Kind: result.Crash, Reason: "<!here> died"}, {Reason: "KeyError", Minor: true},
	}}
	slack := slackText(in.Record, in.Links)
	assert.Equal(t, 1, strings.Count(slack, "the proxy leaks"))
	assert.Contains(t, slack, "\n• `&lt;!here&gt; died`\n")
	assert.NotContains(t, slack, "KeyError")

	body, err := message(in, "json")
	require.NoError(t, err)
	var got event
	require.NoError(t, json.Unmarshal(body, &got))
	assert.Equal(t, in.Record.Cluster.Findings[:2], got.Findings)
}
