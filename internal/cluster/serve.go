package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/internal/ray/serveapp"
	"github.com/longhaul-tests/longhaul/internal/ray/serveconfig"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Deployer is a cluster that takes Serve's apps.
type Deployer interface {
	// Build gives a step's app, with its code where the nodes will find it.
	Build(step.Serve) (serveapp.App, error)
	// Deploy leaves other apps running, and gives the config to wait for. Calls come one at a time.
	Deploy(context.Context, Deployment) (serveconfig.Config, error)
	// NotServing says what, beside Serve itself, keeps requests from the apps. It is empty if nothing does.
	NotServing(context.Context) (string, error)
}

// Deployment is a step's app, on its way to a cluster.
type Deployment struct {
	protocol.Call[step.Serve]
	App       serveapp.App
	Dashboard ray.Client
	// Check is for a Deploy that has to wait, and gives a verdict once that is in vain.
	Check func() error
}

// Serve deploys and waits until every replica and proxy runs. A second call
// sends the same config, which Serve takes as no change.
func Serve(ctx context.Context, c Cluster, in protocol.Call[step.Serve]) (protocol.Waited, error) {
	return deploy(ctx, c, in, false)
}

// deploy also waits for the replicas of the version before to be gone, if it is an upgrade.
func deploy(ctx context.Context, c Cluster, in protocol.Call[step.Serve], isUpgrade bool) (_ protocol.Waited, err error) {
	deployer, ok := c.(Deployer)
	if !ok {
		return protocol.Waited{}, verdict.OfTest("its kind of cluster takes no serve step")
	}
	d := Deployment{Call: in}
	if d.Dashboard, err = c.Dashboard().Client(); err != nil {
		return protocol.Waited{}, err
	}
	if d.App, err = deployer.Build(in.Config); err != nil {
		return protocol.Waited{}, err
	}
	if err := noteSent(ctx, machine.Workspace(in.Env.Workspace), in.StepID, d.App.Config, isUpgrade); err != nil {
		return protocol.Waited{}, err
	}
	room := placement{cluster: c, client: d.Dashboard}
	d.Check = func() error {
		status, err := d.Dashboard.Serve(ctx)
		if err == nil {
			err = room.check(ctx, status, d.App.Config)
		}
		if verdict.Has(err) {
			return err
		}
		return nil
	}
	var config serveconfig.Config
	deployed := false
	waited, err := await(ctx, func() (waited protocol.Waited, err error) {
		if !deployed {
			if config, err = d.send(ctx, deployer); err != nil {
				return waited, err
			}
			deployed = true
		}
		status, err := d.Dashboard.Serve(ctx)
		if err != nil {
			return waited, err
		}
		if waited, err = readiness(status, config); err == nil {
			err = room.check(ctx, status, config)
		}
		if waited.Lacking == "" && isUpgrade {
			waited.Lacking = stillStopping(status, config)
		}
		if err == nil && waited.Lacking == "" {
			waited.Lacking, err = deployer.NotServing(ctx)
		}
		return waited, err
	})
	for i := 0; i < len(config.Applications) && err == nil; i++ {
		err = machine.Workspace(in.Env.Workspace).NoteApp(config.Applications[i].Name())
	}
	if waited.Lacking != "" && waited.Code == 0 && room.lack != "" {
		waited.Lacking, waited.Code = room.lack, result.ExitNodesTimeout
	}
	return waited, err
}

// send spreads a built-in app evenly over the nodes.
func (d Deployment) send(ctx context.Context, to Deployer) (serveconfig.Config, error) {
	if d.Config.Config == "" && len(d.App.Applications) > 0 && d.Config.Autoscaling == nil {
		nodes, err := d.Dashboard.LiveNodes(ctx)
		if err != nil {
			return serveconfig.Config{}, err
		}
		status, err := d.Dashboard.Serve(ctx)
		if err != nil {
			return serveconfig.Config{}, err
		}
		app := d.App.Applications[0]
		if perNode := replicaCap(nodes, status, app.Name(), d.Config.Deployments(), d.Config.Replicas); perNode > 0 {
			serveconfig.Section(app, "args")["replicas_per_node"] = perNode
		}
	}
	// Steps that deploy side by side would each drop what the other has just added.
	lock, err := disk.Lock(ctx, machine.Workspace(d.Env.Workspace).Path("deploy.lock"))
	if err != nil {
		return serveconfig.Config{}, err
	}
	defer func() { _ = lock.Close() }()
	return to.Deploy(ctx, d)
}

// Put deploys on a cluster of the run's own, whose Serve is to listen at an address.
func (d Deployment) Put(ctx context.Context, host string, port int) error {
	body, err := d.Merged(ctx, host, port)
	if err != nil {
		return err
	}
	return d.PutMerged(ctx, body)
}

// Merged gives the whole state of Serve, with the applications of other steps, which would be
// deleted otherwise. Declared are those that the cluster is to run even if it does not yet.
func (d Deployment) Merged(ctx context.Context, host string, port int, declared ...serveconfig.App) (map[string]any, error) {
	status, err := d.Dashboard.Serve(ctx)
	apps := map[string]serveconfig.App{}
	for _, app := range declared {
		apps[app.Name()] = app
	}
	for name, app := range status.Applications {
		if app.Config != nil {
			apps[name] = app.Config
		}
	}
	for _, app := range d.App.Applications {
		apps[app.Name()] = app
	}
	body := map[string]any{"proxy_location": "EveryNode"}
	maps.Copy(body, d.App.Options)
	options := serveconfig.Section(body, "http_options")
	options["host"], options["port"] = host, port
	byName := func(a, b serveconfig.App) int { return strings.Compare(a.Name(), b.Name()) }
	body["applications"] = slices.SortedFunc(maps.Values(apps), byName)
	return body, err
}

// PutMerged sends what Merged gave.
func (d Deployment) PutMerged(ctx context.Context, body map[string]any) error {
	err := d.Dashboard.Deploy(ctx, body)
	if refusal, ok := errors.AsType[*ray.StatusError](err); ok && refusal.Status == http.StatusBadRequest {
		return cmp.Or(ray.RuntimeEnvFailure(refusal.Body), step.Failed("Serve refused the config: %s", ray.Gist(refusal.Body)))
	}
	return err
}

// NotDeployed is the verdict on an app that has failed. A cause in its runtime_env goes before the one given.
func NotDeployed(name string, app ray.Application, cause error) error {
	code, reason := verdict.Of(cmp.Or(runtimeEnvFailure(app), cause))
	return verdict.Newf(code, "the app %s did not deploy: %s", name, reason)
}

// runtimeEnvFailure is nil unless the app, or one of its deployments, has failed for its runtime_env.
func runtimeEnvFailure(app ray.Application) error {
	err := ray.RuntimeEnvFailure(app.Message)
	for _, name := range slices.Sorted(maps.Keys(app.Deployments)) {
		err = cmp.Or(err, ray.RuntimeEnvFailure(app.Deployments[name].Message))
	}
	return err
}

// readiness says what the applications in config still lack, or why they failed.
func readiness(status ray.ServeStatus, config serveconfig.Config) (protocol.Waited, error) {
	var waited protocol.Waited
	var running, wantedReplicas, proxies int
	var hint string
	for _, wanted := range config.Applications {
		app := status.Applications[wanted.Name()]
		message := app.Message
		for _, name := range slices.Sorted(maps.Keys(app.Deployments)) {
			deployment := app.Deployments[name]
			wantedReplicas += deployment.Target
			if deployment.Message != "" && deployment.Status != "HEALTHY" {
				message = name + ": " + ray.Gist(deployment.Message)
			}
			for _, replica := range deployment.Replicas {
				if replica.State == "RUNNING" {
					running++
				}
			}
		}
		if app.Status == "DEPLOY_FAILED" {
			return waited, NotDeployed(wanted.Name(), app, step.Failed("%s", ray.Gist(message)))
		}
		if app.Status != "RUNNING" {
			waited.Lacking = "the app " + wanted.Name() + " is being built"
			if message != "" {
				hint = " (" + ray.Gist(message) + ")"
			}
		}
	}
	for _, proxy := range status.Proxies {
		if proxy.Status == "HEALTHY" {
			proxies++
		}
	}
	switch {
	case running < wantedReplicas || waited.Lacking != "" && wantedReplicas > 0:
		waited.Lacking = fmt.Sprintf("%d of %d replicas are running%s", running, wantedReplicas, hint)
	case waited.Lacking == "" && proxies < len(status.Proxies):
		waited.Lacking = fmt.Sprintf("%d of %d proxies are healthy", proxies, len(status.Proxies))
	}
	waited.Output.Metrics = map[string]any{"replicas": running, "proxies": proxies}
	return waited, nil
}

// placement watches for replicas that fit on no node, for which Serve would wait for ever.
type placement struct {
	cluster Cluster
	client  ray.Client
	// lack is what no live node had at the last look.
	lack          string
	hopelessSince time.Time
}

// check gives a verdict if the cluster cannot get the node that a replica needs.
func (p *placement) check(ctx context.Context, status ray.ServeStatus, config serveconfig.Config) error {
	p.lack = ""
	waiting := unplaced(status, config)
	var nodes []ray.Node
	if len(waiting) > 0 {
		var err error
		if nodes, err = p.client.LiveNodes(ctx); err != nil || len(nodes) == 0 {
			return err
		}
	}
	for _, need := range waiting {
		if slices.ContainsFunc(nodes, func(n ray.Node) bool { return n.Resources[need.resource] >= need.amount }) {
			continue
		}
		p.lack = fmt.Sprintf("a replica of %s needs %g %s, which no node has", need.deployment, need.amount, need.resource)
		if scaler, ok := p.cluster.(Scaler); ok {
			if possible, err := scaler.MayGain(ctx, need.resource, need.amount); err != nil {
				return err
			} else if possible {
				continue
			}
		}
		if p.hopelessSince.IsZero() {
			p.hopelessSince = time.Now()
		}
		if time.Since(p.hopelessSince) < timeout.NodeJoin {
			return nil
		}
		return verdict.New(result.ExitNodesTimeout, p.lack+", and the cluster cannot get such a node")
	}
	p.hopelessSince = time.Time{}
	return nil
}

type need struct {
	deployment, resource string
	amount               float64
}

// unplaced gives the needs of the deployments that have a replica with no node.
func unplaced(status ray.ServeStatus, config serveconfig.Config) (needs []need) {
	hasNoNode := func(r ray.Replica) bool { return r.State == "STARTING" && r.NodeID == "" }
	for _, app := range config.Applications {
		deployments := status.Applications[app.Name()].Deployments
		for _, name := range slices.Sorted(maps.Keys(deployments)) {
			if !slices.ContainsFunc(deployments[name].Replicas, hasNoNode) {
				continue
			}
			amounts := deployments[name].Needs()
			for _, resource := range slices.Sorted(maps.Keys(amounts)) {
				needs = append(needs, need{name, resource, amounts[resource]})
			}
		}
	}
	return needs
}
