package kuberay

import (
	"cmp"
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/cluster"
	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/kube/manifest"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray/serveapp"
	"github.com/longhaul-tests/longhaul/internal/ray/serveconfig"
	"github.com/longhaul-tests/longhaul/step"
)

// uploadsCode is a file whose presence says that the apps' code goes to the GCS, and not to a ConfigMap.
func (t *Target) uploadsCode() string { return t.run.Path("uploads-code") }

// Build names archives that were mounted in the pods when the cluster was made, or else that Deploy uploads.
func (t *Target) Build(s step.Serve) (serveapp.App, error) {
	to := serveapp.Place{Dir: t.run.Path(), URI: "file://" + manifest.CodeDir + "/", Top: serveapp.TopFolder}
	if disk.Exists(t.uploadsCode()) {
		to.URI, to.Top = "gcs://", ""
	}
	return serveapp.Build(s, t.run.Path("files"), to)
}

// Deploy has nothing to send for the app "manifest", which the operator deploys.
func (t *Target) Deploy(ctx context.Context, d cluster.Deployment) (declared serveconfig.Config, err error) {
	if err = t.Connect(); err == nil && t.Ray.Kind == "RayService" {
		declared, err = t.declared(ctx)
	}
	switch {
	case err != nil && !verdict.Has(err):
		// Only the gateway tells a silent API server, which is no fault of Ray's, from other errors.
		_, lost := d.Dashboard.Serve(ctx)
		return declared, cmp.Or(lost, err)
	case err != nil:
		return declared, err
	case d.Config.App != "manifest":
		return d.App.Config, t.replaceApps(ctx, d, declared)
	case len(declared.Applications) == 0:
		return declared, step.Failed("the RayService's serveConfigV2 has no applications")
	default:
		return declared, nil
	}
}

// replaceApps also writes a RayService's config, from which the operator restores lost apps.
func (t *Target) replaceApps(ctx context.Context, d cluster.Deployment, declared serveconfig.Config) error {
	if disk.Exists(t.uploadsCode()) {
		for name, path := range d.App.Archives {
			if _, err := d.Dashboard.PutPackage(ctx, name, path); err != nil {
				return err
			}
		}
	}
	body, err := d.Merged(ctx, "0.0.0.0", t.Ray.ServePort, declared.Applications...)
	if err != nil {
		return err
	}
	if t.Ray.Kind == "RayService" {
		config, err := json.Marshal(body)
		if err != nil {
			return err
		}
		patch := map[string]any{"spec": map[string]string{"serveConfigV2": string(config)}}
		if err := t.Patch(ctx, kube.RayServices, t.Run.Name, types.MergePatchType, patch); err != nil {
			return err
		}
	}
	// An operator sends the same in its own time. Only this call shows a refusal, and
	// makes sure that the status read next is of the new config.
	return d.PutMerged(ctx, body)
}

// declared gives the apps in the RayService's config.
func (t *Target) declared(ctx context.Context) (config serveconfig.Config, err error) {
	service, err := t.In(t.Run.Namespace, kube.RayServices).Get(ctx, t.Run.Name, metav1.GetOptions{})
	if err != nil {
		return config, err
	}
	text, _, _ := unstructured.NestedString(service.Object, "spec", "serveConfigV2")
	if config, err = serveconfig.ParseDeclared([]byte(text)); err != nil {
		return config, step.Failed("the RayService's serveConfigV2 is not a Serve config: %v", err)
	}
	return config, nil
}

// NotServing waits for the service, which KubeRay makes only once it has seen the apps run. It follows Deploy.
func (t *Target) NotServing(ctx context.Context) (string, error) {
	if state, err := t.Readiness(ctx, true); err != nil || state.Reason != "" {
		return state.Reason, err
	}
	if t.Ray.Kind == "RayService" {
		service, err := t.In(t.Run.Namespace, kube.RayServices).Get(ctx, t.Run.Name, metav1.GetOptions{})
		if err != nil {
			return "", err
		}
		if endpoints, _, _ := unstructured.NestedInt64(service.Object, "status", "numServeEndpoints"); endpoints == 0 {
			return "the RayService's service has no endpoint", nil
		}
	}
	return "", disk.Replace(t.folder.Deployed(), nil, disk.Private)
}
