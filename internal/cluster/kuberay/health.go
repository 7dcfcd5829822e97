package kuberay

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/cluster"
	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/kube/manifest"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Health asks Kubernetes, not Ray: a kill may have taken the head for a while.
func (t *Target) Health(ctx context.Context) error {
	if made, err := t.reach(); !made || err != nil || t.Ray == nil {
		return err
	}
	if !disk.Exists(t.folder.Addresses()) {
		return cluster.ErrNotStarted
	}
	if err := t.keepGateway(ctx); err != nil {
		return err
	}
	clusters, clustersErr := t.RayClusters(ctx)
	pods, podsErr := t.OwnPods(ctx, "")
	if podsErr == nil { // The other cluster of an upgrade is that step's to judge.
		pods, podsErr = t.withoutInactive(ctx, pods)
	}
	pods, lostErr := t.folder.withLost(pods)
	switch err := cmp.Or(clustersErr, podsErr); {
	case lostErr != nil:
		return verdict.OfMachine(lostErr)
	case err != nil:
		return fmt.Errorf("%s%w", ray.NoKubernetes, err)
	case len(clusters) == 0 || len(clusters) == 1 && clusters[0].DeletionTimestamp != nil:
		return verdict.Newf(result.ExitLost, "the %s %s was deleted from outside the run", t.Ray.Kind, t.Run.Name)
	case t.lostRedis(pods):
		return verdict.New(result.ExitLost, "the pod of the cluster's Redis was deleted")
	default:
		return t.diagnose(ctx, pods)
	}
}

// lostRedis leaves out a Redis that the run has killed, which is judged by the recovery.
// An evicted one is still listed, and gets a better reason from diagnose.
func (t *Target) lostRedis(pods []corev1.Pod) bool {
	return t.OwnRedis && !slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		return roleOf(pod) == manifest.RoleRedis && (pod.DeletionTimestamp == nil || kube.Eviction(pod) != "")
	}) && !t.folder.AwaitsRedis()
}

func roleOf(pod corev1.Pod) string { return pod.Labels[manifest.RoleLabel] }

// diagnose looks for evidence from outside Ray first, since Ray's pods may have
// crashed because of it. A load's pods are their step's to replace.
func (t *Target) diagnose(ctx context.Context, pods []corev1.Pod) error {
	pods = kube.Filter(pods, func(pod corev1.Pod) bool { return roleOf(pod) != manifest.RoleLoad && roleOf(pod) != manifest.RolePull })
	var failure error
	var silent string
	for _, pod := range pods {
		isRay := IsHead(pod) || IsWorker(pod)
		if reason := kube.Eviction(pod); isRay && kube.OutgrewItsMemory(pod) {
			return verdict.New(result.ExitStepFailed, "Ray ran out of memory: "+reason, result.Finding{Kind: result.OOMKill, Node: pod.Status.PodIP})
		} else if reason != "" {
			return verdict.New(result.ExitLost, reason)
		}
		if err := t.checkBuild(pod); err != nil {
			return err
		}
		silent = cmp.Or(silent, kube.SilentNode(pod))
		switch crash := kube.CrashOf(pod); {
		case crash == nil || crash.Reason != "OOMKilled" && t.folder.explains(pod):
		// A sidecar, such as a log shipper, is not what is being tested.
		case roleOf(pod) != manifest.RoleOwn && crash.Container != kube.Main(pod).Name && crash.Container != "autoscaler":
		case !isRay || crash.NotItsOwn():
			return verdict.New(result.ExitCluster, t.Describe(ctx, pod, *crash, ray.LastWords))
		case failure == nil || IsHead(pod):
			finding := result.Finding{Kind: result.Crash, Node: pod.Status.PodIP}
			if crash.Reason == "OOMKilled" {
				finding.Kind = result.OOMKill
			}
			failure = verdict.New(result.ExitStepFailed, "Ray crashed: "+t.Describe(ctx, pod, *crash, ray.LastWords), finding)
		}
	}
	if failure != nil && silent != "" {
		return verdict.New(result.ExitLost, silent)
	} else if failure != nil {
		return failure
	}
	// While it grows, a worker that finds no node is the scaling's to report.
	if disk.Exists(t.folder.Growing()) {
		pods = kube.Filter(pods, func(pod corev1.Pod) bool { return pod.Spec.NodeName != "" || !IsWorker(pod) })
	}
	return t.stuck.Check(ctx, pods)
}

// checkBuild catches a tag that moved although it could not be pinned.
func (t *Target) checkBuild(pod corev1.Pod) error {
	digest := func(id string) string { return id[strings.LastIndex(id, ":")+1:] }
	image := step.Image(kube.Main(pod).Image)
	unpinned := t.Run.Pinned[image] == image && !strings.Contains(string(image), "@")
	if first, now := t.ImageIDs[image], kube.MainStatus(pod).ImageID; unpinned && now != "" && digest(now) != digest(first) {
		return verdict.Newf(result.ExitCluster, "the pod %s runs another build of %s than the run began with: %s, not %s", pod.Name, image, now, first)
	}
	return nil
}
