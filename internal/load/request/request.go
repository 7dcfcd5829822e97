// Package request turns a step's request into HTTP: single requests for checks
// and warm-ups, and the parts that the load generator shares with them.
package request

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/net/http/httpguts"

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
