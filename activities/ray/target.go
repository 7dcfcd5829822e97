package ray

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/cluster/kuberay"
	"github.com/longhaul-tests/longhaul/internal/cluster/scale"
	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/kube/manifest"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/internal/ray/rayjob"
	"github.com/longhaul-tests/longhaul/internal/ray/serveapp"
	"github.com/longhaul-tests/longhaul/internal/ray/serveconfig"
	"github.com/longhaul-tests/longhaul/step"
)

// target is what differs between kinds of cluster.
type target interface {
	scale.Cluster
	// build gives a step's app, with its code where the nodes find it.
	build(step.Serve) (serveapp.App, error)
	// deploy calls check now and then if it has to wait, and ends with any error of that.
	deploy(ctx context.Context, client ray.Client, app serveapp.App, check func() error) error
	// mayGain says whether a node with so much of a resource could join.
	mayGain(ctx context.Context, client ray.Client, resource string, amount float64) (bool, error)
	// lacking says what, beside Serve itself, keeps requests from the apps.
	lacking(ctx context.Context) (string, error)
}

// open gives the run's cluster, as a step sees it, and a client of its dashboard.
func (a activities) open(env step.Env, stepID string) (run machine.Run, cluster target, client ray.Client, err error) {
	if run, err = a.host.Open(env); err != nil {
		return run, nil, client, err
	}
	access, err := rayjob.AccessOf(run)
	switch {
	case err != nil:
	case access.Local:
		cluster = localCluster{run}
	case access.Attached != nil:
		cluster = attachedCluster{run, stepID, *access.Attached}
	default:
		own := kubeRayCluster{run: run, stepID: stepID}
		own.Client, err = kube.Open(own.folder().Site())
		cluster = own
	}
	if err == nil {
		client, err = access.Client()
	}
	return run, cluster, client, err
}

// build puts the code beside Ray's own files, where no path has a character that Ray would misread.
func (c localCluster) build(s step.Serve) (serveapp.App, error) {
	temp, err := os.ReadFile(c.ShortTemp())
	if err != nil {
		return serveapp.App{}, err
	}
	app, err := serveapp.Build(s, c.Path("files"), string(temp), serveapp.TopFolder)
	for name, archive := range app.Archives {
		err = errors.Join(err, disk.Replace(filepath.Join(string(temp), name), archive, disk.Private))
	}
	return app, err
}

func (c localCluster) deploy(ctx context.Context, client ray.Client, app serveapp.App, _ func() error) error {
	return replaceApps(ctx, client, app.Config, c.declare)
}

func (c localCluster) declare(_ context.Context, body map[string]any) error {
	endpoint, err := url.Parse(c.Env.ServeURL)
	if err != nil {
		return err
	}
	options := serveconfig.Section(body, "http_options")
	options["host"] = endpoint.Hostname()
	options["port"], err = strconv.Atoi(endpoint.Port())
	return err
}

func (c localCluster) lacking(context.Context) (string, error) { return "", nil }

type kubeRayCluster struct {
	run    machine.Run
	stepID string
	kuberay.Cluster
}

// build names archives that were mounted in the pods when the cluster was made.
func (c kubeRayCluster) build(s step.Serve) (serveapp.App, error) {
	return serveapp.Build(s, c.run.Path("files"), manifest.CodeDir, serveapp.TopFolder)
}

func (c kubeRayCluster) deploy(ctx context.Context, client ray.Client, app serveapp.App, _ func() error) error {
	return replaceApps(ctx, client, app.Config, c.declare)
}

// declare writes a RayService's config, from which the operator restores lost apps.
func (c kubeRayCluster) declare(ctx context.Context, body map[string]any) error {
	options := serveconfig.Section(body, "http_options")
	options["host"], options["port"] = "0.0.0.0", c.Ray.ServePort
	if c.Ray.Kind != "RayService" {
		return nil
	}
	declared, err := c.declared(ctx)
	if err != nil {
		return err
	}
	// The manifest's apps stay, even if the operator has not deployed them yet.
	apps := body["applications"].(map[string]serveconfig.App)
	for _, app := range declared.Applications {
		if _, replaced := apps[app.Name()]; !replaced {
			apps[app.Name()] = app
		}
	}
	config, err := json.Marshal(listed(maps.Clone(body)))
	if err != nil {
		return err
	}
	patch, _ := json.Marshal(map[string]any{"spec": map[string]string{"serveConfigV2": string(config)}}) // It is only text.
	_, err = c.In(c.Run.Namespace, kube.RayServices).Patch(ctx, c.Run.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

// declared gives the apps in the RayService's config.
func (c kubeRayCluster) declared(ctx context.Context) (config serveconfig.Config, err error) {
	service, err := c.In(c.Run.Namespace, kube.RayServices).Get(ctx, c.Run.Name, metav1.GetOptions{})
	if err != nil {
		return config, err
	}
	text, _, _ := unstructured.NestedString(service.Object, "spec", "serveConfigV2")
	if err := yaml.Unmarshal([]byte(text), &config); err != nil {
		return config, step.Failed("the RayService's serveConfigV2 is not a Serve config: %v", err)
	}
	return config, nil
}

// lacking waits for the service, which KubeRay makes only once it has seen the apps run.
func (c kubeRayCluster) lacking(ctx context.Context) (string, error) {
	if lack, err := c.Lack(ctx, true); err != nil || lack.Reason != "" {
		return lack.Reason, err
	}
	if c.Ray.Kind == "RayService" {
		service, err := c.In(c.Run.Namespace, kube.RayServices).Get(ctx, c.Run.Name, metav1.GetOptions{})
		if err != nil {
			return "", err
		}
		if endpoints, _, _ := unstructured.NestedInt64(service.Object, "status", "numServeEndpoints"); endpoints == 0 {
			return "the RayService's service has no endpoint", nil
		}
	}
	return "", disk.Replace(c.folder().Deployed(), nil, disk.Private)
}
