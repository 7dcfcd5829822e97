package attach

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/cluster"
	"github.com/longhaul-tests/longhaul/internal/kube/manifest"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/internal/ray/rayjob"
	"github.com/longhaul-tests/longhaul/internal/ray/serveapp"
	"github.com/longhaul-tests/longhaul/internal/ray/serveconfig"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// packageURI stands in a config for the package that a job brings.
const packageURI = "file:///package/"

// ownedResources are what the run has made in Serve. Each is written down before it is made.
type ownedResources struct {
	Apps         []string `json:"apps"`
	StartedServe bool     `json:"started_serve"`
}

func (c *attachedCluster) ownedFile() string { return c.run.Path("belongings.json") }

// Build gives a built-in app a name that no other has.
func (c *attachedCluster) Build(s step.Serve) (serveapp.App, error) {
	app, err := serveapp.Build(s, c.run.Path("files"), serveapp.Place{Dir: c.run.Path(), URI: packageURI})
	if err == nil && s.Config == "" {
		app.Applications[0]["name"] = rayjob.Prefix(c.run.Env) + s.App
	}
	return app, err
}

func (*attachedCluster) NotServing(context.Context) (string, error) { return "", nil }

// Deploy runs a job for each app, because Serve's REST call would delete other people's.
func (c *attachedCluster) Deploy(ctx context.Context, d cluster.Deployment) (serveconfig.Config, error) {
	start, err := c.reserveApps(ctx, d)
	for i := 0; i < len(d.App.Applications) && err == nil; i++ {
		err = c.deployApp(ctx, d, d.App.Applications[i], start)
	}
	return d.App.Config, err
}

// reserveApps writes them down as the run's. It gives the options to start Serve with, unless that runs.
func (c *attachedCluster) reserveApps(ctx context.Context, d cluster.Deployment) (start map[string]any, err error) {
	status, err := d.Dashboard.Serve(ctx)
	if err != nil {
		return nil, err
	}
	var own ownedResources
	if _, err := disk.ReadJSON(c.ownedFile(), &own); err != nil {
		return nil, err
	}
	for _, wanted := range d.App.Applications {
		if err := own.reserve(wanted, status); err != nil {
			return nil, err
		}
	}
	if status.HTTP.Port == 0 {
		own.StartedServe, start = true, c.serveOptions(d.App.Config)
	}
	return start, disk.WriteJSON(c.ownedFile(), own)
}

func (c *attachedCluster) deployApp(ctx context.Context, d cluster.Deployment, app serveconfig.App, start map[string]any) error {
	app["name"] = app.Name()
	job, err := rayjob.Open(c.run, d.StepID, d.StepID+".deploy-"+manifest.Digest(app.Name()))
	if err != nil {
		return err
	}
	err = job.Define(c.Dashboard(), "deploy", map[string]any{"app": app, "start": start}, func(j *rayjob.Job) error {
		j.RuntimeEnv = serveconfig.Section(app, "runtime_env")
		if name, packed := strings.CutPrefix(fmt.Sprint(j.RuntimeEnv["working_dir"]), packageURI); packed {
			j.Package = d.App.Archives[name]
		}
		return nil
	})
	if err == nil {
		err = awaitDeployment(ctx, job, d.Check)
	}
	if !verdict.Has(err) {
		return err
	}
	// Only Serve's status says why the replicas failed.
	var status ray.ServeStatus
	if code, _ := verdict.Of(err); code == result.ExitStepFailed {
		status, _ = d.Dashboard.Serve(ctx) // Without it, the job's own words stand.
	}
	return cluster.NotDeployed(app.Name(), status.Applications[app.Name()], err)
}

// awaitDeployment waits for the job, unless check gives a verdict first.
func awaitDeployment(ctx context.Context, job rayjob.Handle, check func() error) error {
	var cause error
	checkedAt := time.Now()
	end, err := job.Await(ctx, func() bool {
		if time.Since(checkedAt) > time.Second {
			cause, checkedAt = check(), time.Now()
		}
		return cause != nil
	})
	if end == nil || err != nil {
		return cmp.Or(cause, err)
	}
	return end.Err()
}

// reserve refuses an app that would replace somebody else's, or take its route.
func (o *ownedResources) reserve(wanted serveconfig.App, status ray.ServeStatus) error {
	route, given := wanted["route_prefix"]
	if !given {
		route = "/"
	}
	for name, present := range status.Applications {
		if !slices.Contains(o.Apps, name) && (name == wanted.Name() || present.Route != "" && route == present.Route) {
			return verdict.Newf(result.ExitCluster, "the cluster's app %s, at %s, is not this run's, and has the name or the route of %s",
				name, present.Route, wanted.Name())
		}
	}
	if !slices.Contains(o.Apps, wanted.Name()) {
		o.Apps = append(o.Apps, wanted.Name())
	}
	return nil
}

// serveOptions start a Serve that answers at the run's serve_url.
func (c *attachedCluster) serveOptions(config serveconfig.Config) map[string]any {
	options := map[string]any{"host": "0.0.0.0", "port": defaultServePort}
	endpoint, _ := url.Parse(c.run.Env.ServeURL) // Both were checked with the test file.
	dashboard, _ := url.Parse(c.config.Address)
	if port, err := strconv.Atoi(endpoint.Port()); err == nil && endpoint.Hostname() == dashboard.Hostname() {
		options["port"] = port
	}
	if name := endpoint.Hostname(); name == "localhost" || net.ParseIP(name).IsLoopback() {
		options["host"] = "127.0.0.1"
	}
	return map[string]any{"proxy_location": "EveryNode", "http_options": options, "logging_config": config.Options["logging_config"]}
}
