package ray

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/longhaul-tests/longhaul/catalog"
	"github.com/longhaul-tests/longhaul/internal/bundle"
	"github.com/longhaul-tests/longhaul/internal/disk"
	"github.com/longhaul-tests/longhaul/internal/rayapi"
	"github.com/longhaul-tests/longhaul/internal/serveconfig"
	"github.com/longhaul-tests/longhaul/internal/wire"
	"github.com/longhaul-tests/longhaul/step"
)

// serve deploys and waits until every replica and proxy runs. A second call
// sends the same config, which Serve takes as no change.
func (a activities) serve(ctx context.Context, in wire.Call[step.Serve]) (wire.Waited, error) {
	c, client, err := a.open(in.Env)
	if err != nil {
		return wire.Waited{}, err
	}
	config, err := c.serveConfig(in.Config)
	if err != nil {
		return wire.Waited{}, err
	}
	deployed := false
	return await(ctx, func() (wire.Waited, error) {
		if !deployed {
			if err := c.deploy(ctx, client, in.Config, config); err != nil {
				return wire.Waited{}, err
			}
			deployed = true
		}
		status, err := client.Serve(ctx)
		if err != nil {
			return wire.Waited{}, err
		}
		return readiness(status, config)
	})
}

func (c localCluster) serveConfig(s step.Serve) (serveconfig.Config, error) {
	if s.Config == "" {
		return c.echoConfig(s)
	}
	text, err := os.ReadFile(c.Path("files", string(s.Config)))
	if err != nil {
		return serveconfig.Config{}, err
	}
	config, err := serveconfig.Parse(string(s.Config), text)
	if err != nil {
		return config, err
	}
	for _, app := range config.Applications {
		runtimeEnv := serveconfig.Section(app, "runtime_env")
		own, _ := runtimeEnv["working_dir"].(string)
		if strings.Contains(own, "://") {
			continue
		}
		code := path.Join(string(s.WorkingDir), own)
		if !fs.ValidPath(code) || !disk.Exists(c.Path("files", code)) {
			return config, step.Failed("the working_dir %s in %s is not within the step's working_dir", own, s.Config)
		}
		if runtimeEnv["working_dir"], err = c.pack(os.DirFS(c.Path("files", code))); err != nil {
			return config, err
		}
	}
	return config, nil
}

func (c localCluster) echoConfig(s step.Serve) (serveconfig.Config, error) {
	code, err := c.pack(catalog.Programs())
	// A line for each request would be gigabytes a day. A replica prints it to
	// standard error even with the access log off, so there the level is raised.
	quiet := map[string]any{"log_level": "WARNING"}
	return serveconfig.Config{
		Options: map[string]any{"logging_config": map[string]any{"enable_access_log": false}},
		Applications: []serveconfig.App{{
			"name": s.App, "route_prefix": "/" + s.App, "import_path": "longhaul_echo:build",
			"runtime_env": map[string]any{"working_dir": code}, "logging_config": quiet,
			"args": map[string]any{
				"replicas": s.Replicas, "batch": s.Batch, "batch_wait_s": s.BatchWait.Std().Seconds(), "sleep_s": s.Sleep.Std().Seconds(),
			},
		}},
	}, err
}

// pack gives the URI of an archive of code. It lies beside Ray's own files,
// where no path has a character that Ray would misread, and unlike an uploaded
// package it cannot be collected while replicas restart.
func (c localCluster) pack(code fs.FS) (string, error) {
	var archive bytes.Buffer
	if err := bundle.ZipFolder(code, &archive); err != nil {
		return "", err
	}
	temp, err := os.ReadFile(c.ShortTemp())
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(archive.Bytes())
	file := fmt.Sprintf("%s/code_%x.zip", temp, sum[:8])
	return "file://" + file, disk.Replace(file, archive.Bytes(), disk.Private)
}

// deploy keeps the applications of other steps, which the call would delete.
func (c localCluster) deploy(ctx context.Context, client rayapi.Client, s step.Serve, config serveconfig.Config) error {
	if s.Config == "" {
		nodes, err := client.LiveNodes(ctx)
		if err != nil {
			return err
		}
		// Serve takes no cap above 100, and by then its own spreading is even enough.
		if perNode := (s.Replicas + nodes - 1) / max(nodes, 1); perNode <= 100 {
			serveconfig.Section(config.Applications[0], "args")["replicas_per_node"] = perNode
		}
	}
	// Steps that deploy side by side would each drop what the other has just added.
	lock, err := disk.Lock(ctx, c.file("deploy.lock"))
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	status, err := client.Serve(ctx)
	if err != nil {
		return err
	}
	apps := map[string]map[string]any{}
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
	body["applications"] = slices.Collect(maps.Values(apps))
	endpoint, err := url.Parse(c.Env.ServeURL)
	if err != nil {
		return err
	}
	options := serveconfig.Section(body, "http_options")
	options["host"] = endpoint.Hostname()
	options["port"], _ = strconv.Atoi(endpoint.Port())

	err = client.Deploy(ctx, body)
	if refusal, ok := errors.AsType[*rayapi.StatusError](err); ok && refusal.Status == http.StatusBadRequest {
		return step.Failed("Serve refused the config: %s", rayapi.Gist(refusal.Body))
	}
	return err
}

// readiness says what the applications in config still lack, or why they failed.
func readiness(status rayapi.ServeStatus, config serveconfig.Config) (wire.Waited, error) {
	var waited wire.Waited
	var running, target, proxies int
	var hint string
	for _, wanted := range config.Applications {
		app := status.Applications[wanted.Name()]
		message := app.Message
		for _, name := range slices.Sorted(maps.Keys(app.Deployments)) {
			deployment := app.Deployments[name]
			target += deployment.Target
			if deployment.Message != "" && deployment.Status != "HEALTHY" {
				message = name + ": " + rayapi.Gist(deployment.Message)
			}
			for _, replica := range deployment.Replicas {
				if replica.State == "RUNNING" {
					running++
				}
			}
		}
		if app.Status == "DEPLOY_FAILED" {
			return waited, step.Failed("the app %s did not deploy: %s", wanted.Name(), rayapi.Gist(message))
		}
		if app.Status != "RUNNING" {
			waited.Lacking = "the app " + wanted.Name() + " is being built"
			if message != "" {
				hint = " (" + rayapi.Gist(message) + ")"
			}
		}
	}
	for _, proxy := range status.Proxies {
		if proxy.Status == "HEALTHY" {
			proxies++
		}
	}
	switch {
	case running < target || waited.Lacking != "" && target > 0:
		waited.Lacking = fmt.Sprintf("%d of %d replicas are running%s", running, target, hint)
	case waited.Lacking == "" && proxies < len(status.Proxies):
		waited.Lacking = fmt.Sprintf("%d of %d proxies are healthy", proxies, len(status.Proxies))
	}
	waited.Output.Metrics = map[string]any{"replicas": running, "proxies": proxies}
	return waited, nil
}
