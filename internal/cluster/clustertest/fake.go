// Package clustertest has a cluster and a dashboard that live in memory, and so work under
// testing/synctest, and the contract that every kind of cluster is held to.
package clustertest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/longhaul-tests/longhaul/internal/cluster"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/internal/ray/rayjob"
	"github.com/longhaul-tests/longhaul/internal/ray/serveapp"
	"github.com/longhaul-tests/longhaul/internal/ray/serveconfig"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Fake is a Cluster, a Deployer and a Scaler. Its head has 8 CPUs, and each node that it adds has 2.
type Fake struct {
	Ray Dashboard
	// Access says what lies between the run and Ray. The default is a gateway, as on KubeRay.
	Access rayjob.Access
	// Ailment, if set, gives the Health of the running cluster.
	Ailment func() error
	// Saved has the time of each SaveLogs, which gives SaveError.
	Saved     []time.Time
	SaveError error
	// Fixed is the opposite of Scalable. MostNodes, if set, is where it runs out of machines, and does not say so.
	Fixed     bool
	MostNodes int
	// Asked has the sizes that Grow was given, without repeats.
	Asked []cluster.Size
	// CodeDir is where Build writes.
	CodeDir string

	started, destroyed bool
}

// Start starts the head.
func (f *Fake) Start(context.Context, cluster.Spec) (cluster.Endpoints, error) {
	f.Ray.Lock()
	defer f.Ray.Unlock()
	if !f.started {
		f.started, f.Ray.Live = true, []ray.Node{{IsHead: true, Resources: map[string]float64{"CPU": 8}}}
	}
	return cluster.Endpoints{ClusterInfo: protocol.ClusterInfo{DashboardURL: f.Dashboard().URL, ServeURL: "http://serve.invalid"}}, nil
}

// Dashboard leads to Ray.
func (f *Fake) Dashboard() rayjob.Access {
	access := f.Access
	access.URL, access.Transport = "http://dashboard.invalid", &f.Ray
	return access
}

// Health asks Ailment while the cluster runs.
func (f *Fake) Health(context.Context) error {
	switch {
	case !f.started:
		return cluster.ErrNotStarted
	case f.destroyed:
		return verdict.New(result.ExitLost, "the cluster was destroyed")
	case f.Ailment != nil:
		return f.Ailment()
	default:
		return nil
	}
}

// SaveLogs notes the time.
func (f *Fake) SaveLogs(context.Context) error {
	f.Saved = append(f.Saved, time.Now())
	return f.SaveError
}

// Destroy has the dashboard refuse every connection.
func (f *Fake) Destroy(context.Context) (end protocol.ClusterEnd, _ error) {
	f.Ray.Lock()
	defer f.Ray.Unlock()
	f.destroyed, f.Ray.Fail = true, func(*http.Request) error { return ErrRefused }
	if f.Ailment != nil {
		end.Code, end.Reason = verdict.Of(f.Ailment())
	}
	return end, nil
}

// ErrRefused is a connection that nobody accepts.
var ErrRefused error = &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}

// Build takes built-in apps only.
func (f *Fake) Build(s step.Serve) (serveapp.App, error) {
	return serveapp.Build(s, "", serveapp.Place{Dir: f.CodeDir, URI: "file:///code/"})
}

// Deploy does as a local cluster.
func (*Fake) Deploy(ctx context.Context, d cluster.Deployment) (serveconfig.Config, error) {
	return d.App.Config, d.Put(ctx, "serve.invalid", 80)
}

// NotServing knows of no reason.
func (*Fake) NotServing(context.Context) (string, error) { return "", nil }

// Scalable is true unless it is Fixed.
func (f *Fake) Scalable() bool { return !f.Fixed }

// Grow adds up to 200 nodes at a call, and a dead one with every third.
func (f *Fake) Grow(_ context.Context, _ string, want, have cluster.Size) (string, error) {
	f.Ray.Lock()
	defer f.Ray.Unlock()
	f.Asked = slices.Compact(append(f.Asked, want))
	node, most := ray.Node{Resources: map[string]float64{"CPU": 2}}, min(have.Nodes+200, cmp.Or(f.MostNodes, math.MaxInt))
	for ; (have.CPUs < want.CPUs || have.Nodes < want.Nodes) && have.Nodes < most; have.Nodes++ {
		f.Ray.Live, have.CPUs = append(f.Ray.Live, node), have.CPUs+2
		if have.Nodes%3 == 0 {
			f.Ray.Dead = append(f.Ray.Dead, node)
		}
	}
	return "", nil
}

// Grown does nothing.
func (*Fake) Grown() {}

// Obstacle blames a quota.
func (*Fake) Obstacle(context.Context) string { return ": no quota" }

// MayGain is true for CPUs alone.
func (*Fake) MayGain(_ context.Context, resource string, _ float64) (bool, error) {
	return resource == "CPU", nil
}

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
