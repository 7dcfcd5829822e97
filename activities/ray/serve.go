package ray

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
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/internal/ray/serveapp"
	"github.com/longhaul-tests/longhaul/internal/ray/serveconfig"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// serve deploys and waits until every replica and proxy runs. A second call
// sends the same config, which Serve takes as no change.
func (a activities) serve(ctx context.Context, in protocol.Call[step.Serve]) (protocol.Waited, error) {
	run, cluster, client, err := a.open(in.Env, in.StepID)
	if err != nil {
		return protocol.Waited{}, err
	}
	app, err := cluster.build(in.Config)
	if err != nil {
		return protocol.Waited{}, err
	}
	config, deployed := app.Config, false
	room := placement{cluster: cluster, client: client}
	check := func() error {
		status, err := client.Serve(ctx)
		if err == nil {
			err = room.check(ctx, status, config, time.Now())
		}
		if verdict.Has(err) {
			return err
		}
		return nil
	}
	waited, err := await(ctx, func() (waited protocol.Waited, err error) {
		if service, ok := cluster.(kubeRayCluster); ok && in.Config.App == "manifest" && !deployed {
			if config, err = service.declared(ctx); err == nil && len(config.Applications) == 0 {
				err = step.Failed("the RayService's serveConfigV2 has no applications")
			}
		} else if !deployed {
			err = deploy(ctx, run, cluster, client, in.Config, app, check)
		}
		if deployed = err == nil; !deployed {
			return waited, err
		}
		status, err := client.Serve(ctx)
		if err != nil {
			return waited, err
		}
		if waited, err = readiness(status, config); err == nil {
			err = room.check(ctx, status, config, time.Now())
		}
		if err == nil && waited.Lacking == "" {
			waited.Lacking, err = cluster.lacking(ctx)
		}
		return waited, err
	})
	if waited.Lacking != "" && waited.Code == 0 && room.lack != "" {
		waited.Lacking, waited.Code = room.lack, result.ExitNodesTimeout
	}
	return waited, err
}

// deploy spreads a built-in app evenly over the nodes.
func deploy(ctx context.Context, run machine.Run, cluster target, client ray.Client, s step.Serve, app serveapp.App, check func() error) error {
	if s.Config == "" {
		nodes, err := client.LiveNodes(ctx)
		if err != nil {
			return err
		}
		hosts := max(len(slices.DeleteFunc(nodes, func(n ray.Node) bool { return n.Resources["CPU"] < 1 })), 1)
		// Serve takes no cap above 100, and by then its own spreading is even enough.
		if perNode := (s.Replicas + hosts - 1) / hosts; perNode <= 100 {
			serveconfig.Section(app.Applications[0], "args")["replicas_per_node"] = perNode
		}
	}
	// Steps that deploy side by side would each drop what the other has just added.
	lock, err := disk.Lock(ctx, run.Path("deploy.lock"))
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	return cluster.deploy(ctx, client, app, check)
}

// replaceApps deploys on a cluster of the run's own. It keeps the applications of other
// steps, which the call would delete. Declare completes the call's body, and records
// it wherever the cluster keeps what it should run.
func replaceApps(ctx context.Context, client ray.Client, config serveconfig.Config, declare func(context.Context, map[string]any) error) error {
	status, err := client.Serve(ctx)
	if err != nil {
		return err
	}
	apps := map[string]serveconfig.App{}
	for name, app := range status.Applications {
		if app.Config != nil {
			apps[name] = app.Config
		}
	}
	for _, app := range config.Applications {
		apps[app.Name()] = app
	}

	body := map[string]any{"proxy_location": "EveryNode"}
	maps.Copy(body, config.Options)
	body["applications"] = apps
	if err := declare(ctx, body); err != nil {
		return err
	}
	// An operator sends the same in its own time. Only this call shows a refusal, and
	// makes sure that the status read next is of the new config.
	err = client.Deploy(ctx, listed(body))
	if refusal, ok := errors.AsType[*ray.StatusError](err); ok && refusal.Status == http.StatusBadRequest {
		return cmp.Or(ray.RuntimeEnvFailure(refusal.Body), step.Failed("Serve refused the config: %s", ray.Gist(refusal.Body)))
	}
	return err
}

// listed turns a body's applications, which are kept by name, into Serve's list.
func listed(body map[string]any) map[string]any {
	apps := body["applications"].(map[string]serveconfig.App)
	body["applications"] = slices.SortedFunc(maps.Values(apps), func(a, b serveconfig.App) int { return strings.Compare(a.Name(), b.Name()) })
	return body
}

func notDeployed(app string, cause error) error {
	code, reason := verdict.Of(cause)
	return verdict.Newf(code, "the app %s did not deploy: %s", app, reason)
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
			return waited, notDeployed(wanted.Name(), cmp.Or(runtimeEnvFailure(app), step.Failed("%s", ray.Gist(message))))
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
