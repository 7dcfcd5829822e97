package ray

import (
	"context"
	"net/http"
	"slices"

	"github.com/longhaul-tests/longhaul/internal/ray/serveconfig"
)

const servePath = "/api/serve/applications/"

// ServeStatus is the state of Serve on a cluster.
type ServeStatus struct {
	// HTTP has no port while Serve has not been started.
	HTTP struct {
		Port int `json:"port"`
	} `json:"http_options"`
	ProxyLocation string                 `json:"proxy_location"`
	Controller    ServeActor             `json:"controller_info"`
	Proxies       map[string]Proxy       `json:"proxies"`
	Applications  map[string]Application `json:"applications"`
}

// Lists says whether a proxy or a replica that is at work has an actor's id.
func (s ServeStatus) Lists(actor string) bool {
	for _, proxy := range s.Proxies {
		if proxy.ID == actor && actor != "" {
			return true
		}
	}
	for _, app := range s.Applications {
		for _, deployment := range app.Deployments {
			if slices.ContainsFunc(deployment.Replicas, func(r Replica) bool { return r.ID == actor && r.State == "RUNNING" }) {
				return true
			}
		}
	}
	return false
}

// ServeActor is the controller, a proxy or a replica.
type ServeActor struct {
	ID      string  `json:"actor_id"`
	NodeID  string  `json:"node_id"`
	PID     int     `json:"pid"`
	LogFile string  `json:"log_file_path"`
	StartS  float64 `json:"start_time_s,omitempty"`
}

// Proxy is the HTTP proxy of one node.
type Proxy struct {
	ServeActor
	Status string `json:"status"`
}

// Application is one Serve application.
type Application struct {
	Route       string                `json:"route_prefix"`
	Status      string                `json:"status"`
	Message     string                `json:"message"`
	Deployed    float64               `json:"last_deployed_time_s"`
	Config      serveconfig.App       `json:"deployed_app_config"`
	Deployments map[string]Deployment `json:"deployments"`
}

// Deployment is one deployment of an application.
type Deployment struct {
	Status   string    `json:"status"`
	Message  string    `json:"message"`
	Target   int       `json:"target_num_replicas"`
	Replicas []Replica `json:"replicas"`
	Config   struct {
		Actor struct {
			CPUs        float64            `json:"num_cpus"`
			GPUs        float64            `json:"num_gpus"`
			Memory      float64            `json:"memory"`
			Accelerator string             `json:"accelerator_type"`
			Resources   map[string]float64 `json:"resources"`
		} `json:"ray_actor_options"`
		Bundles []map[string]float64 `json:"placement_group_bundles"`
	} `json:"deployment_config"`
}

// Needs gives, for each resource, the most that a replica needs on one node.
func (d Deployment) Needs() map[string]float64 {
	actor, needs := d.Config.Actor, map[string]float64{}
	for _, bundle := range append([]map[string]float64{{"CPU": actor.CPUs, "GPU": actor.GPUs, "memory": actor.Memory}, actor.Resources}, d.Config.Bundles...) {
		for resource, amount := range bundle {
			needs[resource] = max(needs[resource], amount)
		}
	}
	if actor.Accelerator != "" {
		needs["accelerator_type:"+actor.Accelerator] = 0.001
	}
	return needs
}

// Replica is one replica of a deployment.
type Replica struct {
	ServeActor
	State string `json:"state"`
}

// Serve reads the state of Serve.
func (c Client) Serve(ctx context.Context) (ServeStatus, error) {
	var status ServeStatus
	err := c.Call(ctx, http.MethodGet, servePath, nil, &status)
	return status, err
}

// Deploy makes config the whole state of Serve: an application that it leaves
// out is deleted. It returns before the applications are up.
func (c Client) Deploy(ctx context.Context, config map[string]any) error {
	return c.Call(ctx, http.MethodPut, servePath, config, nil)
}
