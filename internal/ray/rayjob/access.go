package rayjob

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/load/request"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/step"
)

// The values of RAY_AUTH_MODE.
const (
	AuthToken    = "token"
	AuthDisabled = "disabled"
)

// Access says how a run's dashboard is reached. It holds no secret.
type Access struct {
	URL string `json:"url"`
	// TokenPath is that of a cluster of the run's own, and Attached describes any other.
	TokenPath string                  `json:"token_path,omitempty"`
	Attached  *protocol.AttachCluster `json:"attached,omitempty"`
	// Withheld names the worker's variables that an attached cluster does not get.
	Withheld []string `json:"withheld,omitempty"`
	// Local says that the nodes are on the worker's machine.
	Local bool `json:"local,omitempty"`
	// Transport, if set, takes the place of the network. A detached process does not get it.
	Transport http.RoundTripper `json:"-"`
}

// Client reads the secrets afresh.
func (a Access) Client() (ray.Client, error) {
	client := ray.Client{URL: a.URL}
	if a.Transport != nil {
		client.HTTP = &http.Client{Transport: a.Transport, Timeout: timeout.DashboardCall}
		return client, nil
	}
	if a.Attached == nil {
		token, err := os.ReadFile(a.TokenPath)
		client.Token = string(token)
		return client, err
	}
	client.URL = a.Attached.Address
	client.HTTP = &http.Client{
		Timeout: timeout.DashboardCall,
		// A redirect leads to a login page, and must not get the headers.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: a.Attached.Insecure},
		},
	}
	var err error
	if client.Headers, err = a.attachedHeaders(a.Attached.Headers); err == nil && a.Attached.AuthMode != AuthDisabled {
		client.Token, err = a.attachedToken(a.Attached.TokenEnv)
	}
	return client, err
}

func (a Access) getenv(name string) string {
	if slices.Contains(a.Withheld, name) {
		return ""
	}
	return os.Getenv(name)
}

// attachedHeaders lays the test's over those that Ray's own client would send.
func (a Access) attachedHeaders(own map[string]step.Header) (http.Header, error) {
	var usual map[string]string
	if text := a.getenv("RAY_JOB_HEADERS"); text != "" && json.Unmarshal([]byte(text), &usual) != nil {
		return nil, step.InfraError("$RAY_JOB_HEADERS on the worker is not a JSON object of texts")
	}
	headers, err := request.Headers(step.Request{Headers: own})
	for name, value := range usual {
		if err == nil && headers.Get(name) == "" {
			headers.Set(name, value)
		}
	}
	return headers, err
}

// attachedToken looks where Ray's own client does, unless the test names a variable.
func (a Access) attachedToken(variable string) (string, error) {
	token, path := strings.TrimSpace(a.getenv(cmp.Or(variable, "RAY_AUTH_TOKEN"))), a.getenv("RAY_AUTH_TOKEN_PATH")
	if home, err := os.UserHomeDir(); err == nil && cmp.Or(a.Attached.AuthMode, os.Getenv("RAY_AUTH_MODE")) == AuthToken && !slices.Contains(a.Withheld, "RAY_AUTH_TOKEN_PATH") {
		path = cmp.Or(path, filepath.Join(home, ".ray", "auth_token"))
	}
	switch {
	case token == "" && variable != "":
		return "", step.InfraError("the cluster's token needs $%s on the worker, which is not set", variable)
	case token != "" || path == "":
		return token, nil
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return "", step.InfraError("the cluster's token cannot be read: %v", err)
	}
	return strings.TrimSpace(string(content)), nil
}
