package kuberay

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/kube/manifest"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/step"
)

const clusterLabel = "ray.io/cluster"

func (c Cluster) rayService(ctx context.Context) (service rayv1.RayService, err error) {
	object, err := c.In(c.Run.Namespace, kube.RayServices).Get(ctx, c.Run.Name, metav1.GetOptions{})
	if err == nil {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &service)
	}
	return service, err
}

// activeAmong names the one of a RayService's clusters that serves. During an upgrade it has two.
// If there is no choice to make, it asks nobody and gives "".
func (c Cluster) activeAmong(ctx context.Context, names []string) (string, error) {
	slices.Sort(names)
	if c.Ray == nil || c.Ray.Kind != "RayService" || len(slices.Compact(names)) < 2 {
		return "", nil
	}
	service, err := c.rayService(ctx)
	return service.Status.ActiveServiceStatus.RayClusterName, err
}

// withoutInactive leaves out the pods of a cluster that is yet to serve, or has served.
func (c Cluster) withoutInactive(ctx context.Context, pods []corev1.Pod) ([]corev1.Pod, error) {
	isRay := func(pod corev1.Pod) bool { return roleOf(pod) == manifest.RoleRay }
	var names []string
	for _, pod := range kube.Filter(pods, isRay) {
		names = append(names, pod.Labels[clusterLabel])
	}
	active, err := c.activeAmong(ctx, names)
	return kube.Filter(pods, func(pod corev1.Pod) bool { return active == "" || !isRay(pod) || pod.Labels[clusterLabel] == active }), err
}

func headImage(spec rayv1.RayClusterSpec) string {
	return spec.HeadGroupSpec.Template.Spec.Containers[0].Image
}

// SwitchImage waits until KubeRay has deleted the old cluster, which it does a minute after the switch.
func (t *Target) SwitchImage(ctx context.Context, stepID string, image step.Image) (string, error) {
	if err := t.Connect(); err != nil {
		return "", err
	} else if disk.Exists(t.uploadsCode()) {
		return "", verdict.OfTest("a new cluster would lack the apps' code, which has more than 1 MiB: put it in the image")
	}
	service, err := t.rayService(ctx)
	clusters, listErr := t.RayClusters(ctx)
	if err := cmp.Or(err, listErr); err != nil || len(clusters) == 0 {
		return "there is no RayCluster", silentServer(err)
	}
	pinned := string(cmp.Or(t.Run.Pinned[image], image))
	begun := filepath.Join(string(t.folder), "upgrade-"+stepID)
	if headImage(service.Spec.RayClusterSpec) != pinned {
		if err := disk.Replace(begun, nil, disk.Private); err != nil {
			return "", verdict.OfMachine(err)
		}
		return "KubeRay has been given the new image", silentServer(t.patchImage(ctx, service.Spec.RayClusterSpec, image, pinned))
	} else if !disk.Exists(begun) {
		return "", verdict.OfTest("the RayService has the image " + string(image) + " already")
	}
	if headImage(clusters[0].Spec) != pinned {
		return t.rolloutLack(ctx, service)
	}
	if len(clusters) > 1 {
		return "the cluster " + clusters[1].Name + " is still there", nil
	}
	state, err := t.Readiness(ctx, disk.Exists(t.folder.Deployed()))
	return state.Reason, silentServer(err)
}

// silentServer words an error of the API server so that a timeout does not blame Ray.
func silentServer(err error) error {
	if err == nil || verdict.Has(err) {
		return err
	}
	return ray.KubernetesError(err)
}

func (t *Target) patchImage(ctx context.Context, spec rayv1.RayClusterSpec, image step.Image, pinned string) error {
	set := func(path string, value string) map[string]any {
		return map[string]any{"op": "add", "path": "/spec/rayClusterConfig/" + path, "value": value}
	}
	const container = "/template/spec/containers/0/image"
	version := manifest.RayVersionFor(protocol.BuildOfImage(image).Release(), spec.AuthOptions != nil)
	patch := []map[string]any{set("headGroupSpec"+container, pinned), set("rayVersion", version)}
	for i := range spec.WorkerGroupSpecs {
		patch = append(patch, set(fmt.Sprint("workerGroupSpecs/", i, container), pinned))
	}
	return t.Patch(ctx, kube.RayServices, t.Run.Name, types.JSONPatchType, patch)
}

// rolloutLack says how the cluster stands that is yet to serve.
func (t *Target) rolloutLack(ctx context.Context, service rayv1.RayService) (string, error) {
	pending := service.Status.PendingServiceStatus
	if pending.RayClusterName == "" {
		return "KubeRay has made no new cluster: " + t.LastWarning(ctx, &service), nil
	}
	pods, err := t.ListPods(ctx, t.Run.Namespace, t.Run.Selector(manifest.RoleRay)+","+clusterLabel+"="+pending.RayClusterName)
	if err != nil {
		return "", silentServer(err)
	}
	if err := t.diagnose(ctx, pods); err != nil {
		return "", err
	}
	for _, name := range slices.Sorted(maps.Keys(pending.Applications)) {
		if app := pending.Applications[name]; app.Status == "DEPLOY_FAILED" {
			return "", step.Failed("the app %s did not deploy on the new cluster: %s", name, ray.Gist(app.Message))
		}
	}
	return fmt.Sprintf("the new cluster does not serve yet: %d of its %d pods run", len(kube.Filter(pods, kube.Running)), len(pods)), nil
}
