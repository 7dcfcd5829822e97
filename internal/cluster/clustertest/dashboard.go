package clustertest

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"sync"

	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/internal/ray/serveconfig"
)

// Dashboard answers as Ray's does, in memory. Lock it to change its fields while it is in use.
type Dashboard struct {
	sync.Mutex
	Live []ray.Node
	// Dead nodes are listed first, unless the request leaves them out.
	Dead []ray.Node
	// MostRows, if set, cuts a list shorter than the request asks.
	MostRows int
	Serve    ray.ServeStatus
	// Deployed, if set, gives the state of an app that has been put. By default that runs at once.
	Deployed func(config map[string]any) ray.Application
	// Fail, if set, sees each request first. A *ray.StatusError is the reply, and any other error is the network's.
	Fail func(*http.Request) error
}

// RoundTrip makes it the transport of a client.
func (d *Dashboard) RoundTrip(r *http.Request) (*http.Response, error) {
	d.Lock()
	defer d.Unlock()
	body, err := d.answer(r)
	reply := httptest.NewRecorder()
	if refusal, ok := errors.AsType[*ray.StatusError](err); ok {
		http.Error(reply, refusal.Body, refusal.Status)
		return reply.Result(), nil
	}
	if err == nil {
		err = json.NewEncoder(reply).Encode(body)
	}
	if err != nil {
		return nil, err
	}
	return reply.Result(), nil
}

func (d *Dashboard) answer(r *http.Request) (any, error) {
	if d.Fail != nil {
		if err := d.Fail(r); err != nil {
			return nil, err
		}
	}
	switch r.Method + " " + r.URL.Path {
	case "GET /api/v0/nodes":
		return d.nodes(r.URL.Query())
	case "GET /api/serve/applications/":
		return d.Serve, nil
	case "PUT /api/serve/applications/":
		return nil, d.deploy(r.Body)
	default:
		return nil, &ray.StatusError{Status: http.StatusNotFound, Body: "404: Not Found"}
	}
}

// nodes gives a hundred unless it is asked for more.
func (d *Dashboard) nodes(query url.Values) (any, error) {
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), "100"))
	if err != nil || limit > 10_000 {
		return nil, &ray.StatusError{Status: http.StatusBadRequest, Body: "the limit is not supported"}
	}
	rows := d.Live
	if query.Get("filter_keys")+query.Get("filter_predicates")+query.Get("filter_values") != "state=ALIVE" {
		rows = slices.Concat(d.Dead, d.Live)
	}
	list := map[string]any{"num_filtered": len(rows), "result": rows[:min(len(rows), limit, cmp.Or(d.MostRows, limit))]}
	return map[string]any{"data": map[string]any{"result": list}}, nil
}

// deploy deletes the apps that the body leaves out.
func (d *Dashboard) deploy(body io.Reader) error {
	var config serveconfig.Config
	err := json.NewDecoder(body).Decode(&config)
	d.Serve.Applications = map[string]ray.Application{}
	for _, wanted := range config.Applications {
		replicas := []ray.Replica{{State: "RUNNING"}}
		app := ray.Application{Status: "RUNNING", Deployments: map[string]ray.Deployment{"App": {Target: 1, Replicas: replicas}}}
		if d.Deployed != nil {
			app = d.Deployed(wanted)
		}
		app.Config = wanted
		d.Serve.Applications[wanted.Name()] = app
	}
	return err
}
