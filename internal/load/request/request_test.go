package request

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/step"
)

func TestAURLGoesOnTheWireAsItWasMeant(t *testing.T) {
	for written, sent := range map[step.URL]string{
		"http://h:8000":                 "http://h:8000/",
		"http://h:8000?size=64":         "http://h:8000/?size=64",
		"http://h/?q=é b":               "http://h/?q=%C3%A9%20b",
		"http://h/a%2Fb/é c?d=%2f+e":    "http://h/a%2Fb/%C3%A9%20c?d=%2f+e",
		`http://h/?a[]={"b":100%}&c=%2`: "http://h/?a[]=%7B%22b%22:100%25%7D&c=%252",
		"HTTP://[::1]:1//a/../b?#c":     "http://[::1]:1//a/../b?",
		"https://bücher.test:1/":        "https://xn--bcher-kva.test:1/",
	} {
		assert.Equal(t, sent, WireURL(written))
		assert.Equal(t, sent, WireURL(step.URL(sent)))
		req, err := New(step.Request{URL: written}, "")
		require.NoError(t, err)
		assert.Equal(t, sent, req.URL.String(), "net/http changes nothing")
	}
}

func TestAWarmUpSendsItsRequestAndJudgesTheReply(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/moved" {
			http.Redirect(w, r, "/login", http.StatusFound)
			return
		}
		body, _ := io.ReadAll(r.Body)
		_, _ = fmt.Fprintf(w, "%s %s %s %x", r.RequestURI, r.Header["X-A"], r.Header["User-Agent"], body)
	}))
	defer server.Close()
	t.Setenv("SECRET", "s")
	failure := func(path string, config step.WarmUp) string {
		dir := t.TempDir()
		config.URL, config.Method, config.RequestBodyFile, config.Requests = step.URL(server.URL+path), "POST", BodyCopy, 2
		config.Headers = map[string]step.Header{
			"X-A": step.Header{Text: "2"}.With(step.Header{Env: "SECRET"}), "x-a": {Text: "1"},
			"User-Agent": step.Header{Text: "a"}.With(step.Header{Text: "b"}),
		}
		config.Outline(&step.Outline{})
		require.NoError(t, os.WriteFile(filepath.Join(dir, BodyCopy), []byte{0, 0xff}, 0o600))
		require.NoError(t, warmUp(t.Context(), WarmUp.At(dir), config))
		outcome, found, err := WarmUp.At(dir).Output()
		require.NoError(t, err)
		require.True(t, found)
		return outcome.Failure
	}
	assert.Empty(t, failure("?q=é", step.WarmUp{Body: new("/?q=%C3%A9 [2 s 1] [a b] 00ff")}))
	assert.Contains(t, failure("/", step.WarmUp{Expect: step.Expect{Assert: "json.ok"}}), "not JSON")
	assert.Contains(t, failure("/moved", step.WarmUp{}), `status 302 instead of 2xx, a redirect to "/login"`)
	assert.Empty(t, failure("/moved", step.WarmUp{Expect: step.Expect{Statuses: step.Statuses{"302"}, Assert: `headers.Location == "/login"`}}))
}

func TestAQueryIsAddedToTheURLsOwn(t *testing.T) {
	t.Setenv("KEY", "a b&c/é\n")
	query := map[string]step.Header{"k y": step.Header{Text: "1"}.With(step.Header{Text: "x-", Env: "KEY"})}
	for address, want := range map[step.URL]string{"http://h": "http://h/?", "http://h/a?": "http://h/a?", "http://h/a?b=c#d": "http://h/a?b=c&"} {
		req, err := New(step.Request{URL: address, Query: query}, "")
		require.NoError(t, err)
		assert.Equal(t, want+"k%20y=1&k%20y=x-a%20b%26c%2F%C3%A9", req.URL.String())
	}
	t.Setenv("KEY", "")
	_, err := New(step.Request{URL: "http://h", Query: query}, "")
	assert.ErrorContains(t, err, "the query's k y needs $KEY on the worker")
}
