// Package rayapi is a client of the Ray dashboard's REST API.
package rayapi

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

// Client calls one dashboard.
type Client struct {
	URL   string
	Token string
	// HTTP, if set, replaces the direct connection.
	HTTP *http.Client
}

// direct uses no proxy. Serve's first deployment starts its controller within
// the call, which is slow on a busy machine.
var direct = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 3 * time.Minute}

// StatusError is a reply other than 200.
type StatusError struct {
	Status int
	Body   string
}

func (e *StatusError) Error() string {
	return fmt.Sprintf("Ray's dashboard answered %d: %s", e.Status, Gist(e.Body))
}

func (c Client) call(ctx context.Context, method, path string, body, into any) error {
	var payload bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&payload).Encode(body); err != nil {
			return err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, c.URL+path, &payload)
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	if c.Token != "" {
		req.Header.Set("Authorization", "Bearer "+c.Token)
	}
	resp, err := cmp.Or(c.HTTP, direct).Do(req)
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
	return json.NewDecoder(resp.Body).Decode(into)
}

// Node is one of Ray's.
type Node struct {
	ID        string             `json:"node_id"`
	IP        string             `json:"node_ip"`
	Resources map[string]float64 `json:"resources_total"`
}

// LiveNodes lists the nodes that are alive. Unasked, Ray lists dead ones too,
// and only the first hundred.
func (c Client) LiveNodes(ctx context.Context) ([]Node, error) {
	var reply struct {
		Data struct {
			Result struct {
				Nodes []Node `json:"result"`
			} `json:"result"`
		} `json:"data"`
	}
	err := c.call(ctx, http.MethodGet, "/api/v0/nodes?limit=10000&filter_keys=state&filter_predicates=%3D&filter_values=ALIVE", nil, &reply)
	return reply.Data.Result.Nodes, err
}

// Version gives the version and the commit of the head's Ray.
func (c Client) Version(ctx context.Context) (version, commit string, err error) {
	var reply struct {
		Version string `json:"ray_version"`
		Commit  string `json:"ray_commit"`
	}
	err = c.call(ctx, http.MethodGet, "/api/version", nil, &reply)
	return reply.Version, reply.Commit, err
}
