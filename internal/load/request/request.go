// Package request turns a step's request into HTTP: single requests for checks
// and warm-ups, and the parts that the load generator shares with them.
package request

import (
	"bytes"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/idna"

	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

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

// CheckSecrets fails if a variable that the headers or the query need cannot be used.
func CheckSecrets(r step.Request) error {
	for _, line := range r.QueryLines() {
		if line.Env != "" && strings.TrimSpace(os.Getenv(line.Env)) == "" {
			return verdict.Newf(result.ExitInfra, "the query's %s needs $%s on the worker, which is not set", line.Name, line.Env)
		}
	}
	_, err := Headers(r)
	return err
}

// BodyCopy is the name of a request_body_file that is copied for a sender with no shipped files.
const BodyCopy = "request-body"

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

// New gives the request as it goes on the wire, given the folder of the shipped files.
func New(r step.Request, files string) (*http.Request, error) {
	body, err := Body(r, files)
	if err != nil {
		return nil, err
	}
	if err := CheckSecrets(r); err != nil {
		return nil, err
	}
	req, err := http.NewRequest(r.Method, URL(r), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if req.Header, err = Headers(r); err != nil {
		return nil, err
	}
	req.Host = req.Header.Get("Host")
	// Of User-Agent, net/http writes only the first value. It does not know this spelling.
	if agents := req.Header["User-Agent"]; len(agents) > 1 {
		req.Header[strings.ToLower("User-Agent")] = agents[1:]
	}
	return req, nil
}

// Locate makes a URL that starts with "/" point at the cluster's Serve endpoint.
func Locate(r *step.Request, env step.Env) {
	if strings.HasPrefix(string(r.URL), "/") {
		r.URL = step.URL(env.ServeURL) + r.URL
	}
}

// URL is WireURL with the request's query, and so with its values from the environment.
func URL(r step.Request) string {
	address := WireURL(r.URL)
	escape := func(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }
	for _, line := range r.QueryLines() {
		if !strings.Contains(address, "?") {
			address += "?"
		} else if !strings.HasSuffix(address, "?") && !strings.HasSuffix(address, "&") {
			address += "&"
		}
		address += escape(line.Name) + "=" + escape(line.Text+strings.TrimSpace(os.Getenv(line.Env)))
	}
	return address
}

// WireURL gives a whole URL as every tool must send it: with a path and no fragment,
// with what is escaped left as it is, and with the rest escaped where HTTP needs that.
// A second call changes nothing. What is no whole URL is left for the sender to refuse.
func WireURL(address step.URL) string {
	text, _, _ := strings.Cut(string(address), "#")
	scheme, rest, whole := strings.Cut(text, "://")
	if !whole || strings.Contains(scheme, "/") {
		return string(address)
	}
	host, target := rest, ""
	if end := strings.IndexAny(rest, "/?"); end >= 0 {
		host, target = rest[:end], rest[end:]
	}
	if name := (&url.URL{Host: host}).Hostname(); strings.ContainsFunc(name, func(c rune) bool { return c > unicode.MaxASCII }) {
		if ascii, err := idna.Lookup.ToASCII(name); err == nil {
			host = ascii + strings.TrimPrefix(host, name)
		}
	}
	return strings.ToLower(scheme) + "://" + host + escape("/"+strings.TrimPrefix(target, "/"))
}

// escape leaves the characters that RFC 3986 allows in a path or a query, and brackets.
func escape(target string) string {
	const (
		hex     = "0123456789abcdefABCDEF"
		allowed = hex + "ghijklmnopqrstuvwxyzGHIJKLMNOPQRSTUVWXYZ-._~!$&'()*+,;=:@/?[]"
	)
	var escaped strings.Builder
	for i, c := range []byte(target) {
		beginsEscape := c == '%' && i+2 < len(target) && strings.Trim(target[i+1:i+3], hex) == ""
		if beginsEscape || strings.IndexByte(allowed, c) >= 0 {
			escaped.WriteByte(c)
		} else {
			fmt.Fprintf(&escaped, "%%%02X", c)
		}
	}
	return escaped.String()
}
