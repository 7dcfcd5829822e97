package ray

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/kube/manifest"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/internal/ray/rayjob"
	"github.com/longhaul-tests/longhaul/internal/ray/serveapp"
	"github.com/longhaul-tests/longhaul/internal/ray/serveconfig"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

const (
	// firstContact is short, since the likeliest cause of silence is a wrong address.
	firstContact = 20 * time.Second
	// packageDir stands in a config for the package that a job brings.
	packageDir       = "/package"
	defaultServePort = 8000
)

// attach makes sure that the cluster answers. It changes nothing there.
func (a activities) attach(ctx context.Context, in protocol.ClusterInput) (protocol.ClusterInfo, error) {
	run, err := a.host.Open(in.Env)
	if err != nil {
		return protocol.ClusterInfo{}, err
	}
	config := in.Cluster.Attach
	client, err := rayjob.Access{Attached: config, Withheld: run.Withheld}.Client()
	if err != nil {
		return protocol.ClusterInfo{}, err
	}
	info := protocol.ClusterInfo{DashboardURL: config.Address, ServeURL: config.ServeURL, Environment: map[string]string{"ray_address": config.Address}}
	patience, cancel := context.WithTimeout(ctx, firstContact)
	defer cancel()
	_ = poll.Until(patience, time.Second, func() (bool, error) { // The last error says more than the deadline's.
		var failure error
		if info.Environment["ray_version"], info.Environment["ray_commit"], failure = client.Version(patience); failure == nil {
			_, failure = client.LiveNodes(patience) // The version may be open to all.
		}
		if patience.Err() == nil || err == nil {
			err = failure
		}
		return err == nil || isDenial(err), nil
	})
	switch {
	case isDenial(err) && len(run.Withheld) > 0:
		return info, verdict.Newf(result.ExitCluster, "%s refuses the run; the worker has --refuse-code, and sends its RAY_AUTH_TOKEN, RAY_AUTH_TOKEN_PATH or RAY_JOB_HEADERS only if --allow-env names that: %v", config.Address, err)
	case isDenial(err):
		return info, verdict.Newf(result.ExitCluster, "%s refuses the run; check RAY_AUTH_TOKEN and the headers: %v", config.Address, err)
	case err != nil:
		return info, verdict.Newf(result.ExitCluster, "Ray's dashboard at %s cannot be reached: %v", config.Address, err)
	}
	if info.ServeURL == "" {
		status, _ := client.Serve(ctx) // A cluster may have no Serve.
		address, _ := url.Parse(config.Address)
		info.ServeURL = "http://" + net.JoinHostPort(address.Hostname(), strconv.Itoa(cmp.Or(status.HTTP.Port, defaultServePort)))
	}
	return info, errors.Join(disk.WriteJSON(run.Attachment(), config), disk.WriteJSON(run.ClusterEnv(), []string{
		"RAY_ADDRESS=" + config.Address, "RAY_API_SERVER_ADDRESS=" + config.Address, "LONGHAUL_SERVE_URL=" + info.ServeURL,
	}))
}

func isDenial(err error) bool {
	refusal, ok := errors.AsType[*ray.StatusError](err)
	return ok && (refusal.Status == http.StatusUnauthorized || refusal.Status == http.StatusForbidden)
}

// attachedCluster is somebody else's, with other apps and jobs that must go on.
type attachedCluster struct {
	run    machine.Run
	stepID string
	protocol.AttachCluster
}

// belongings are what the run has made in Serve. Each is written down before it is made.
type belongings struct {
	Apps         []string `json:"apps"`
	StartedServe bool     `json:"started_serve"`
}

func belongingsFile(run machine.Run) string { return run.Path("belongings.json") }

// build gives a built-in app a name that no other has.
func (c attachedCluster) build(s step.Serve) (serveapp.App, error) {
	app, err := serveapp.Build(s, c.run.Path("files"), packageDir, "")
	if err == nil && s.Config == "" {
		app.Applications[0]["name"] = rayjob.Prefix(c.run.Env) + s.App
	}
	return app, err
}

func (attachedCluster) lacking(context.Context) (string, error) { return "", nil }

// deploy runs a job for each app, because Serve's REST call would delete other people's.
func (c attachedCluster) deploy(ctx context.Context, client ray.Client, app serveapp.App, check func() error) error {
	status, err := client.Serve(ctx)
	if err != nil {
		return err
	}
	var own belongings
	if _, err := disk.ReadJSON(belongingsFile(c.run), &own); err != nil {
		return err
	}
	for _, wanted := range app.Applications {
		if err := own.claim(wanted, status); err != nil {
			return err
		}
	}
	var start map[string]any
	if status.HTTP.Port == 0 {
		own.StartedServe, start = true, c.serveOptions(app.Config)
	}
	if err := disk.WriteJSON(belongingsFile(c.run), own); err != nil {
		return err
	}
	for _, wanted := range app.Applications {
		job, err := rayjob.Open(c.run, c.stepID, c.stepID+".deploy-"+manifest.Digest(wanted.Name()))
		if wanted["name"] = wanted.Name(); err == nil {
			err = job.Define("deploy", map[string]any{"app": wanted, "start": start}, func(j *rayjob.Job) error {
				j.RuntimeEnv = serveconfig.Section(wanted, "runtime_env")
				name, packed := strings.CutPrefix(fmt.Sprint(j.RuntimeEnv["working_dir"]), "file://"+packageDir+"/")
				if !packed {
					return nil
				}
				j.Package = job.Package()
				return disk.Replace(j.Package, app.Archives[name], disk.Private)
			})
		}
		if err == nil {
			err = awaitDeployment(ctx, job, check)
		}
		// Only Serve's status says why the replicas failed.
		if code, _ := verdict.Of(err); code == result.ExitStepFailed {
			status, _ := client.Serve(ctx) // Without it, the job's own words stand.
			err = cmp.Or(runtimeEnvFailure(status.Applications[wanted.Name()]), err)
		}
		if verdict.Has(err) {
			return notDeployed(wanted.Name(), err)
		} else if err != nil {
			return err
		}
	}
	return nil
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

// claim refuses an app that would replace somebody else's, or take its route.
func (b *belongings) claim(wanted serveconfig.App, status ray.ServeStatus) error {
	route, given := wanted["route_prefix"]
	if !given {
		route = "/"
	}
	for name, present := range status.Applications {
		if !slices.Contains(b.Apps, name) && (name == wanted.Name() || present.Route != "" && route == present.Route) {
			return verdict.Newf(result.ExitCluster, "the cluster's app %s, at %s, is not this run's, and has the name or the route of %s", name, present.Route, wanted.Name())
		}
	}
	if !slices.Contains(b.Apps, wanted.Name()) {
		b.Apps = append(b.Apps, wanted.Name())
	}
	return nil
}

// serveOptions start a Serve that answers at the run's serve_url.
func (c attachedCluster) serveOptions(config serveconfig.Config) map[string]any {
	options := map[string]any{"host": "0.0.0.0", "port": defaultServePort}
	endpoint, _ := url.Parse(c.run.Env.ServeURL) // Both were checked with the test file.
	dashboard, _ := url.Parse(c.Address)
	if port, err := strconv.Atoi(endpoint.Port()); err == nil && endpoint.Hostname() == dashboard.Hostname() {
		options["port"] = port
	}
	if name := endpoint.Hostname(); name == "localhost" || net.ParseIP(name).IsLoopback() {
		options["host"] = "127.0.0.1"
	}
	return map[string]any{"proxy_location": "EveryNode", "http_options": options, "logging_config": config.Options["logging_config"]}
}
