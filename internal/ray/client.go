// Package ray is a client of the Ray dashboard's REST API.
package ray

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
)

// Client calls one dashboard.
type Client struct {
	URL   string
	Token string
	// Headers go with each call.
	Headers http.Header
	// HTTP, if set, replaces the direct connection.
	HTTP *http.Client
}

// direct uses no proxy.
var direct = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: timeout.DashboardCall}

// StatusError is a reply other than 200.
type StatusError struct {
	Status int
	Body   string
}

func (e *StatusError) Error() string {
	if LostKubernetes(e) {
		return Gist(e.Body)
	}
	return fmt.Sprintf("Ray's dashboard answered %d: %s", e.Status, Gist(e.Body))
}

// NoKubernetes starts the body of the 503 by which longhaul's gateway says that it
// cannot ask Ray, since the API server fails.
const NoKubernetes = "Kubernetes does not answer: "

// NodeMetricsPath and a node's IP:PORT are where longhaul's gateway has that node's metrics.
const NodeMetricsPath = "/longhaul/metrics/"

// KubernetesError gives that reply for a caller that has asked the API server itself.
func KubernetesError(err error) error {
	return &StatusError{Status: http.StatusServiceUnavailable, Body: NoKubernetes + err.Error()}
}

// LostKubernetes says whether err is that reply.
func LostKubernetes(err error) bool {
	refusal, ok := errors.AsType[*StatusError](err)
	return ok && refusal.Status == http.StatusServiceUnavailable && strings.HasPrefix(refusal.Body, NoKubernetes)
}

func (c Client) client() *http.Client { return cmp.Or(c.HTTP, direct) }

// header has the token twice, since a proxy on the way may take Authorization for itself.
func (c Client) header() http.Header {
	header := http.Header{}
	if c.Token != "" {
		header.Set("Authorization", "Bearer "+c.Token)
		header.Set("X-Ray-Authorization", "Bearer "+c.Token)
	}
	maps.Copy(header, c.Headers)
	return header
}

const longestText = 32 << 20

// Call sends a body of bytes as it is, and any other as JSON. It decodes the reply, unless that goes into a string.
func (c Client) Call(ctx context.Context, method, path string, body, into any) (err error) {
	var payload []byte
	file, raw := body.(*io.SectionReader)
	if !raw && body != nil {
		if payload, err = json.Marshal(body); err != nil {
			return err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, c.URL+path, bytes.NewReader(payload))
	if err != nil {
		return err
	}
	req.Header = c.header()
	if raw {
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(io.NewSectionReader(file, 0, file.Size())), nil }
		req.Body, req.ContentLength = io.NopCloser(file), file.Size()
	} else {
		req.Header.Set("Content-Type", "application/json")
	}
	req.Host = req.Header.Get("Host")
	resp, err := c.client().Do(req)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(io.LimitReader(resp.Body, 64<<10)) // What was read is enough for a message.
		return &StatusError{Status: resp.StatusCode, Body: strings.TrimSpace(string(text))}
	}
	if into == nil {
		return nil
	}
	if text, ok := into.(*string); ok {
		content, err := io.ReadAll(io.LimitReader(resp.Body, longestText))
		*text = string(content)
		return err
	}
	return json.NewDecoder(resp.Body).Decode(into)
}

// Version gives the version and the commit of the head's Ray.
func (c Client) Version(ctx context.Context) (version, commit string, err error) {
	var reply struct {
		Version string `json:"ray_version"`
		Commit  string `json:"ray_commit"`
	}
	err = c.Call(ctx, http.MethodGet, "/api/version", nil, &reply)
	return reply.Version, reply.Commit, err
}
