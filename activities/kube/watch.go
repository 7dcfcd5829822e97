package kube

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/activity"
	corev1 "k8s.io/api/core/v1"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/cluster/kuberay"
	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/kube/manifest"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

const (
	watchEvery = 2 * time.Second
	saveEvery  = 30 * time.Second
	// blindPatience is how long a run goes on while Kubernetes does not answer.
	blindPatience = 30 * time.Minute
)

// watchCluster saves logs and events as they come, and returns only if the cluster
// dies. A second call goes on from where they were saved.
func (a activities) watchCluster(ctx context.Context, env step.Env) (protocol.None, error) {
	s, err := a.open(env)
	if err != nil {
		return protocol.None{}, err
	}
	obstacles, heardAt := s.Obstacles(), time.Now()
	var savedAt time.Time
	return protocol.None{}, poll.Until(ctx, watchEvery, func() (bool, error) {
		pods, err := s.check(ctx, obstacles)
		switch {
		case verdict.Has(err):
			return false, err
		case err != nil && time.Since(heardAt) > blindPatience:
			return false, verdict.Newf(result.ExitLost, "Kubernetes has not answered for %s: %v", step.Duration(blindPatience), err)
		case err != nil:
			return false, nil
		}
		if heardAt = time.Now(); time.Since(savedAt) > saveEvery {
			if err := s.saveLogs(ctx, pods); err != nil && ctx.Err() == nil {
				activity.GetLogger(ctx).Warn("The logs will be saved later.", "error", err)
			}
			savedAt = time.Now()
		}
		return false, nil
	})
}

// check gives the run's pods, and a verdict if its cluster has died.
func (s site) check(ctx context.Context, obstacles *kube.Obstacles) ([]corev1.Pod, error) {
	if err := s.keepGateway(ctx); err != nil {
		return nil, err
	}
	clusters, err := s.RayClusters(ctx)
	if err != nil {
		return nil, err
	}
	pods, err := s.OwnPods(ctx, "")
	switch {
	case err != nil:
		return nil, err
	case len(clusters) == 0 || len(clusters) == 1 && clusters[0].DeletionTimestamp != nil:
		return pods, verdict.Newf(result.ExitLost, "the %s %s was deleted from outside the run", s.Ray.Kind, s.Run.Name)
	}
	if s.lostRedis(pods) {
		return pods, verdict.New(result.ExitLost, "the pod of the cluster's Redis was deleted")
	}
	return pods, s.diagnose(ctx, obstacles, pods)
}

// lostRedis leaves out a Redis that the run has killed, which is judged by the recovery.
// An evicted one is still listed, and gets a better reason from diagnose.
func (s site) lostRedis(pods []corev1.Pod) bool {
	return s.OwnRedis && !slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		return roleOf(pod) == manifest.RoleRedis && (pod.DeletionTimestamp == nil || kube.Eviction(pod) != "")
	}) && !s.folder.AwaitsRedis()
}

func roleOf(pod corev1.Pod) string { return pod.Labels[manifest.RoleLabel] }

// diagnose looks for evidence from outside Ray first, since Ray's pods may have
// crashed because of it. A load's pods are their step's to replace.
func (s site) diagnose(ctx context.Context, obstacles *kube.Obstacles, pods []corev1.Pod) error {
	pods = kube.Keep(pods, func(pod corev1.Pod) bool { return roleOf(pod) != manifest.RoleLoad && roleOf(pod) != manifest.RolePull })
	var failure error
	var silent string
	for _, pod := range pods {
		isRay := kuberay.IsHead(pod) || kuberay.IsWorker(pod)
		if reason := kube.Eviction(pod); isRay && kube.OutgrewItsMemory(pod) {
			return step.Failed("Ray ran out of memory: %s", reason)
		} else if reason != "" {
			return verdict.New(result.ExitLost, reason)
		}
		if err := s.checkBuild(pod); err != nil {
			return err
		}
		silent = cmp.Or(silent, kube.SilentNode(pod))
		switch crash := kube.CrashOf(pod); {
		case crash == nil:
		// A sidecar, such as a log shipper, is not what is being tested.
		case isRay && crash.Container != pod.Spec.Containers[0].Name && crash.Container != "autoscaler":
		case !isRay || crash.NotItsOwn():
			return verdict.New(result.ExitCluster, s.Describe(ctx, pod, *crash, ray.LastWords))
		case failure == nil || kuberay.IsHead(pod):
			failure = step.Failed("Ray crashed: %s", s.Describe(ctx, pod, *crash, ray.LastWords))
		}
	}
	if failure != nil && silent != "" {
		return verdict.New(result.ExitLost, silent)
	} else if failure != nil {
		return failure
	}
	// While it grows, a worker that finds no node is the scaling's to report.
	if disk.Exists(s.folder.Growing()) {
		pods = kube.Keep(pods, func(pod corev1.Pod) bool { return pod.Spec.NodeName != "" || !kuberay.IsWorker(pod) })
	}
	return obstacles.Check(ctx, pods)
}

// checkBuild catches a tag that moved although it could not be pinned.
func (s site) checkBuild(pod corev1.Pod) error {
	digest := func(id string) string { return id[strings.LastIndex(id, ":")+1:] }
	image := step.Image(pod.Spec.Containers[0].Image)
	for _, status := range pod.Status.ContainerStatuses {
		first, now := s.ImageIDs[image], status.ImageID
		if status.Name == pod.Spec.Containers[0].Name && s.Run.Pinned[image] == image && !strings.Contains(string(image), "@") && now != "" && digest(now) != digest(first) {
			return verdict.Newf(result.ExitCluster, "the pod %s runs another build of %s than the run began with: %s, not %s", pod.Name, image, now, first)
		}
	}
	return nil
}

// saveLogs leaves out a load's pods, whose output is its samples and its step's log.
func (s site) saveLogs(ctx context.Context, pods []corev1.Pod) error {
	pods = kube.Keep(pods, func(pod corev1.Pod) bool { return roleOf(pod) != manifest.RoleLoad })
	return errors.Join(s.folder.Archive().Save(ctx, s.Client, pods), s.log().Ship(ctx))
}
