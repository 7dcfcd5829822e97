package kuberay

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/kube/manifest"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/proc"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Prepare finds out all that can be known before anything large is made: that
// Kubernetes answers and permits the run, that KubeRay is there, and that the
// images can be pulled. A second call goes on from the Site that the first one saved.
func (t *Target) Prepare(ctx context.Context, plan protocol.Plan, machineName string) (map[string]string, error) {
	err := t.writeSite(plan, machineName)
	if err == nil {
		err = t.Connect()
	}
	if err != nil {
		return nil, err
	}
	environment := map[string]string{
		"kubernetes_server": t.Pin.Server, "kubernetes_namespace": t.Pin.Namespace, "kubernetes_name": t.Pin.Name,
	}
	show(ctx, "reaching Kubernetes at "+t.Pin.Server)
	err = kube.UntilFor(ctx, "reach Kubernetes at "+t.Pin.Server, timeout.FirstContact, func() (bool, error) {
		version, err := t.ServerVersion(ctx)
		if err == nil {
			environment["kubernetes_version"] = version.GitVersion
		}
		return true, err
	})
	if err == nil {
		err = t.CheckAccess(ctx, needsOf(plan, t.Site))
	}
	if err != nil || !makesObjects(plan) {
		return environment, err
	}
	t.Run.Expires = t.run.Env.Deadline
	if t.run.Env.Reused {
		if err := t.save(); err != nil {
			return nil, err
		}
	}
	if err := t.createOwner(ctx); err != nil {
		return nil, err
	}
	if cluster := plan.KubeRay(); cluster != nil {
		if err := t.requireOperator(ctx, *cluster); err != nil {
			return nil, err
		}
	}
	if err := t.pinImages(ctx, plan); err != nil {
		return nil, err
	}
	for image, id := range t.ImageIDs {
		environment["image "+string(image)] = id
		if image == t.RayImage {
			environment["ray_image"] = string(t.Run.Pinned[image])
		}
	}
	return environment, nil
}

// writeSite does nothing if the Site is there.
func (t *Target) writeSite(plan protocol.Plan, machineName string) error {
	if disk.Exists(t.folder.Site()) {
		return nil
	}
	cluster := plan.KubeRay()
	place := kube.Site{
		Pin: *t.run.Env.Kubernetes, Run: manifest.RunOf(t.run.Env, manifest.Digest(machineName), cluster),
		PullTimeout: protocol.DefaultPullTimeout, ScheduleTimeout: protocol.DefaultScheduleTimeout,
	}
	if cluster != nil {
		objects := place.Run.Cluster(*cluster)
		place.Ray, place.RayImage, place.OwnRedis = &objects.Endpoints, objects.Image, cluster.FaultTolerance
		place.PullTimeout, place.ScheduleTimeout = cluster.PullTimeout.Std(), cluster.ScheduleTimeout.Std()
	}
	if _, err := kube.Connect(place); err != nil {
		return err
	}
	return errors.Join(disk.Mkdir(string(t.folder)), disk.WriteJSON(t.folder.Site(), place))
}

func (t *Target) save() error { return disk.WriteJSON(t.folder.Site(), t.Site) }

// makesObjects is false for a test that only kills the pods of a selector.
func makesObjects(plan protocol.Plan) bool { return plan.KubeRay() != nil || len(plan.Images) > 0 }

func needsOf(plan protocol.Plan, s kube.Site) []kube.Need {
	own := map[string]string{}
	if makesObjects(plan) {
		own = map[string]string{
			"pods": "create get list patch delete", "pods/log": "get", "configmaps": "create get list delete", "events": "list",
		}
	}
	if s.Ray != nil {
		own["pods"] += " watch"
		own["services"], own["rayclusters.ray.io"] = "create get list delete", "list patch delete"
		own[strings.ToLower(s.Ray.Kind)+"s.ray.io"] = "create get list patch delete"
		if s.Pin.Context != "" {
			own["pods/portforward"] = "create"
		}
	}
	var needs []kube.Need
	for _, resource := range slices.Sorted(maps.Keys(own)) {
		needs = append(needs, kube.Need{Namespace: s.Pin.Namespace, Resource: resource, Verbs: own[resource]})
	}
	for _, p := range plan.Permissions {
		needs = append(needs, kube.Need{Namespace: cmp.Or(string(p.Namespace), s.Pin.Namespace), Resource: p.Resource, Verbs: p.Verbs})
	}
	return needs
}

// createOwner makes the ConfigMap that owns all else. The cleanup removes it last.
func (t *Target) createOwner(ctx context.Context) error {
	if t.OwnerUID != "" {
		return nil
	}
	if err := disk.Replace(t.madeFile(), nil, disk.Private); err != nil {
		return err
	}
	expiring := t.Run
	expiring.Expires = cmp.Or(t.Run.Expires, time.Now().Add(machine.OpenEndedExpiry))
	made, err := t.Create(ctx, expiring.ConfigMap("", nil))
	if err != nil {
		return err
	}
	// An attempt that had timed out may get here after the cleanup.
	if t.run.Processes().Closed() {
		return errors.Join(proc.ErrClosed, kube.Delete(context.WithoutCancel(ctx), t.In(t.Run.Namespace, kube.ConfigMaps), made, nil))
	}
	t.OwnerUID = made.GetUID()
	return t.save()
}

// requireOperator cannot tell from the CRDs that an operator runs. The cluster's start shows that.
func (t *Target) requireOperator(ctx context.Context, cluster protocol.KubeRayCluster) error {
	found, err := t.HasKinds(ctx)
	if err != nil {
		return err
	}
	if cluster.InstallOperator == "" && !found {
		if _, err := t.KindOf("ray.io/v1alpha1", t.Ray.Kind); err == nil {
			return verdict.Newf(result.ExitCluster, "KubeRay is too old: it has no %s, and longhaul needs %s or later", kube.RayClusters.APIVersion, oldestOperator)
		}
		return verdict.Newf(result.ExitCluster,
			"KubeRay is not installed: the server has no CRD for %s in %s. Install it, or set install_operator",
			t.Ray.Kind, kube.RayClusters.APIVersion)
	}
	if cluster.InstallOperator == "" {
		return nil
	}
	// A run that may not look at Deployments can install none, and needs none if the CRDs are there.
	count, ours, err := t.OperatorDeployments(ctx)
	switch {
	case err != nil && found && ctx.Err() == nil:
		return nil
	case err != nil:
		return err
	case count > 0 && !ours && !found:
		return verdict.New(result.ExitCluster,
			"there is a KubeRay operator, and none of its CRDs: longhaul does not change an operator that it did not install")
	case count > 0 && !ours, count == 0 && found:
		return nil
	}
	// Installing over longhaul's own makes nothing, and has the last of its users remove it.
	return t.installOperator(ctx, cluster)
}

// relax leaves the pods their images' own users, if the namespace allows that.
func (t *Target) relax(ctx context.Context) error {
	relaxed := t.Run
	relaxed.Restricted = false
	probe := relaxed.PullPod(cmp.Or(t.RayImage, "probe"))
	probe.Name = t.Run.Name + "-probe"
	admitted, err := t.Admits(ctx, probe)
	t.Run.Restricted = !admitted
	return err
}

// pinImages has every later pod run the builds that were pulled first.
func (t *Target) pinImages(ctx context.Context, plan protocol.Plan) error {
	if t.ImageIDs == nil {
		if err := t.relax(ctx); err != nil {
			return err
		}
		pods, limit := map[step.Image]*corev1.Pod{}, protocol.ClusterStartTimeout
		for _, image := range plan.Images {
			pods[image] = t.Run.PullPod(image)
		}
		if cluster := plan.KubeRay(); cluster != nil {
			maps.Copy(pods, t.Run.Cluster(*cluster).Pulls)
			limit = cluster.StartTimeout.Std()
		}
		ids, err := t.Pull(ctx, pods, limit, func(message string) { show(ctx, message) })
		if err != nil {
			return err
		}
		t.ImageIDs, t.Run.Pinned = ids, map[step.Image]step.Image{}
		for image, id := range ids {
			t.Run.Pinned[image] = kube.Pinned(image, id)
		}
		if err := t.save(); err != nil {
			return err
		}
	}
	return t.RemovePods(ctx, t.Run.Selector(manifest.RolePull))
}
