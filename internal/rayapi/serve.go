package rayapi

import (
	"context"
	"net/http"
)

const servePath = "/api/serve/applications/"

// ServeStatus is the state of Serve on a cluster.
type ServeStatus struct {
	// HTTP has no port while Serve has not been started.
	HTTP struct {
		Port int `json:"port"`
	} `json:"http_options"`
	Proxies      map[string]Proxy       `json:"proxies"`
	Applications map[string]Application `json:"applications"`
}

// Proxy is the HTTP proxy of one node.
type Proxy struct {
	Status string `json:"status"`
	NodeID string `json:"node_id"`
}

// Application is one Serve application.
type Application struct {
	Route       string                `json:"route_prefix"`
	Status      string                `json:"status"`
	Message     string                `json:"message"`
	Config      map[string]any        `json:"deployed_app_config"`
	Deployments map[string]Deployment `json:"deployments"`
}

// Deployment is one deployment of an application.
type Deployment struct {
	Status   string    `json:"status"`
	Message  string    `json:"message"`
	Target   int       `json:"target_num_replicas"`
	Replicas []Replica `json:"replicas"`
}

// Replica is one replica of a deployment.
type Replica struct {
	State  string `json:"state"`
	NodeID string `json:"node_id"`
}

// Serve reads the state of Serve.
func (c Client) Serve(ctx context.Context) (ServeStatus, error) {
	var status ServeStatus
	err := c.call(ctx, http.MethodGet, servePath, nil, &status)
	return status, err
}

// Deploy makes config the whole state of Serve: an application that it leaves
// out is deleted. It returns before the applications are up.
func (c Client) Deploy(ctx context.Context, config map[string]any) error {
	return c.call(ctx, http.MethodPut, servePath, config, nil)
}
