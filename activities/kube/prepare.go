package kube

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
	"github.com/longhaul-tests/longhaul/internal/cluster/kuberay"
	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/kube/manifest"
	"github.com/longhaul-tests/longhaul/internal/load/tool"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/proc"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// firstContact is how long a cluster may take to answer at all. It is short, since
// the likeliest cause is a wrong address.
const firstContact = 20 * time.Second

// prepare finds out all that can be known before anything large is made: that
// Kubernetes answers and permits the run, that KubeRay is there, and that the
// images can be pulled. A second call goes on from the Site that the first one saved.
func (a activities) prepare(ctx context.Context, in protocol.KubernetesInput) (map[string]string, error) {
	s, err := a.settle(in)
	if err != nil {
		return nil, err
	}
	environment := map[string]string{"kubernetes_server": s.Pin.Server, "kubernetes_namespace": s.Pin.Namespace, "kubernetes_name": s.Pin.Name}
	show(ctx, "reaching Kubernetes at "+s.Pin.Server)
	err = kube.RetryFor(ctx, "reach Kubernetes at "+s.Pin.Server, firstContact, func() error {
		version, err := s.ServerVersion(ctx)
		if err == nil {
			environment["kubernetes_version"] = version.GitVersion
		}
		return err
	})
	if err == nil {
		err = s.CheckAccess(ctx, needsOf(in.Plan, s.Site))
	}
	if err != nil || !makesObjects(in.Plan) {
		return environment, err
	}
	if s.Run.Expires = in.Env.Deadline; in.Env.Reused {
		if err := s.save(); err != nil {
			return nil, err
		}
	}
	if err := s.anchor(ctx); err != nil {
		return nil, err
	}
	if cluster := in.Plan.KubeRay(); cluster != nil {
		if err := s.requireOperator(ctx, *cluster); err != nil {
			return nil, err
		}
	}
	if err := s.pinImages(ctx, in.Plan); err != nil {
		return nil, err
	}
	for image, id := range s.ImageIDs {
		if environment["image "+string(image)] = id; image == s.RayImage {
			environment["ray_image"] = string(s.Run.Pinned[image])
		}
	}
	return environment, nil
}

// settle writes the Site, unless it is there.
func (a activities) settle(in protocol.KubernetesInput) (site, error) {
	run, err := a.host.Open(in.Env)
	if err != nil {
		return site{}, err
	}
	folder := kuberay.Folder(run.Kubernetes())
	if disk.Exists(folder.Site()) {
		return a.open(in.Env)
	}
	machine, err := a.host.Home.Machine()
	if err != nil {
		return site{}, err
	}
	cluster := in.Plan.KubeRay()
	place := kube.Site{
		Pin: *in.Env.Kubernetes, Run: manifest.RunOf(in.Env, manifest.Digest(machine), cluster),
		PullTimeout: protocol.DefaultPullTimeout, ScheduleTimeout: protocol.DefaultScheduleTimeout,
	}
	if cluster != nil {
		objects := place.Run.Cluster(*cluster)
		place.Ray, place.RayImage, place.OwnRedis = &objects.Endpoints, objects.Image, cluster.FaultTolerance
		place.PullTimeout, place.ScheduleTimeout = cluster.PullTimeout.Std(), cluster.ScheduleTimeout.Std()
	}
	if _, err := kube.Connect(place); err != nil {
		return site{}, err
	}
	if err := errors.Join(disk.Mkdir(string(folder)), disk.WriteJSON(folder.Site(), place)); err != nil {
		return site{}, err
	}
	return a.open(in.Env)
}

func (s site) save() error { return disk.WriteJSON(s.folder.Site(), s.Site) }

// makesObjects is false for a test that only kills the pods of a selector.
func makesObjects(plan protocol.Plan) bool { return plan.KubeRay() != nil || len(plan.Images) > 0 }

func needsOf(plan protocol.Plan, s kube.Site) []kube.Need {
	own := map[string]string{}
	if makesObjects(plan) {
		own = map[string]string{"pods": "create get list patch delete", "pods/log": "get", "configmaps": "create get list delete", "events": "list"}
	}
	if s.Ray != nil {
		own["services"], own["rayclusters.ray.io"] = "create get list delete", "list patch delete"
		own[strings.ToLower(s.Ray.Kind)+"s.ray.io"] = "create get list patch delete"
		if s.Pin.Context != "" {
			own["pods/portforward"] = "create"
		}
	}
	for _, load := range protocol.ConfigsOf[step.Load](plan, "load") {
		if load.On == "pod" && tool.Named(load.Tool).CopiesBinary(string(load.Image), load.Binary) {
			own["pods/exec"] = "create"
		}
		if load.On == "pod" && len(load.Secrets()) > 0 {
			own["secrets"] = "create get list delete"
		}
	}
	var needs []kube.Need
	for _, resource := range slices.Sorted(maps.Keys(own)) {
		needs = append(needs, kube.Need{Namespace: s.Pin.Namespace, Resource: resource, Verbs: own[resource]})
	}
	for _, kills := range protocol.ConfigsOf[step.KillPods](plan, protocol.KillPodsKind) {
		if kills.Selector != nil {
			needs = append(needs, kube.Need{Namespace: string(kills.Namespace), Resource: "pods", Verbs: "get list delete"})
		}
	}
	return needs
}

// anchor makes the ConfigMap that owns all else. The cleanup removes it last.
func (s site) anchor(ctx context.Context) error {
	if s.Anchor != "" {
		return nil
	}
	if err := disk.Replace(s.madeObjects(), nil, disk.Private); err != nil {
		return err
	}
	expiring := s.Run
	expiring.Expires = cmp.Or(s.Run.Expires, time.Now().Add(machine.OpenEndedExpiry))
	made, err := s.Create(ctx, expiring.ConfigMap("", nil))
	if err != nil {
		return err
	}
	// An attempt that had timed out may get here after the cleanup.
	if s.run.Processes().Closed() {
		return errors.Join(proc.ErrClosed, kube.Delete(context.WithoutCancel(ctx), s.In(s.Run.Namespace, kube.ConfigMaps), made, nil))
	}
	s.Anchor = made.GetUID()
	return s.save()
}

// madeObjects is the path of a file that is written before the run's first object.
func (s site) madeObjects() string { return s.run.Path("kubernetes", "made-objects") }

// requireOperator cannot tell from the CRDs that an operator runs. The cluster's start shows that.
func (s site) requireOperator(ctx context.Context, cluster protocol.KubeRayCluster) error {
	found, err := s.HasKinds(ctx)
	if err != nil {
		return err
	}
	if cluster.InstallOperator == "" && !found {
		return verdict.Newf(result.ExitCluster, "KubeRay is not installed: the server has no CRD for %s in %s. Install it, or set install_operator",
			s.Ray.Kind, kube.RayClusters.APIVersion)
	}
	if cluster.InstallOperator == "" {
		return nil
	}
	// A run that may not look at Deployments can install none, and needs none if the CRDs are there.
	count, ours, err := s.OperatorDeployments(ctx)
	switch {
	case err != nil && found && ctx.Err() == nil:
		return nil
	case err != nil:
		return err
	case count > 0 && !ours && !found:
		return verdict.New(result.ExitCluster, "there is a KubeRay operator, and none of its CRDs: longhaul does not change an operator that it did not install")
	case count > 0 && !ours, count == 0 && found:
		return nil
	}
	// Installing over longhaul's own makes nothing, and has the last of its users remove it.
	return s.installOperator(ctx, cluster)
}

func (s site) installOperator(ctx context.Context, cluster protocol.KubeRayCluster) error {
	show(ctx, "installing KubeRay")
	shipped := ""
	if cluster.OperatorFile != "" {
		shipped = s.run.Path("files", cluster.OperatorFile)
	}
	objects, err := kuberay.OperatorManifest(ctx, cluster.InstallOperator, shipped)
	if err != nil {
		return cmp.Or(ctx.Err(), verdict.Newf(result.ExitCluster, "cannot install KubeRay: %v", err))
	}
	return s.InstallOperator(ctx, s.folder, objects, cluster.OperatorImage, cluster.StartTimeout.Std())
}

// pinImages has every later pod run the builds that were pulled first.
func (s site) pinImages(ctx context.Context, plan protocol.Plan) error {
	if s.ImageIDs == nil {
		pods, timeout := map[step.Image]*corev1.Pod{}, protocol.ClusterStartTimeout
		for _, image := range plan.Images {
			pods[image] = s.Run.PullPod(image)
		}
		if cluster := plan.KubeRay(); cluster != nil {
			maps.Copy(pods, s.Run.Cluster(*cluster).Pulls)
			timeout = cluster.StartTimeout.Std()
		}
		ids, err := s.Pull(ctx, pods, timeout, func(message string) { show(ctx, message) })
		if err != nil {
			return err
		}
		s.ImageIDs, s.Run.Pinned = ids, map[step.Image]step.Image{}
		for image, id := range ids {
			s.Run.Pinned[image] = kube.Pinned(image, id)
		}
		if err := s.save(); err != nil {
			return err
		}
	}
	return s.RemovePods(ctx, s.Run.Selector(manifest.RolePull))
}
