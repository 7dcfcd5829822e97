package kube

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/longhaul-tests/longhaul/internal/kube/manifest"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// ListPods gives the pods that match a selector, the oldest first.
func (c *Client) ListPods(ctx context.Context, namespace, selector string) ([]corev1.Pod, error) {
	list, err := c.Core.Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(list.Items, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return list.Items, nil
}

// OwnPods gives the run's pods of a role, or with "" all.
func (c *Client) OwnPods(ctx context.Context, role string) ([]corev1.Pod, error) {
	return c.ListPods(ctx, c.Run.Namespace, c.Run.Selector(role))
}

// Main gives the container that a pod is for: the one that longhaul or kubectl's annotation names, or else the first.
func Main(pod corev1.Pod) corev1.Container {
	name := cmp.Or(pod.Annotations[manifest.MainAnnotation], pod.Annotations["kubectl.kubernetes.io/default-container"])
	var main corev1.Container
	for i, container := range pod.Spec.Containers {
		if i == 0 || container.Name == name {
			main = container
		}
	}
	return main
}

// MainStatus is empty until the kubelet has given one.
func MainStatus(pod corev1.Pod) corev1.ContainerStatus {
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == Main(pod).Name {
			return status
		}
	}
	return corev1.ContainerStatus{}
}

// Completed says whether a pod's main container has ended well. A sidecar may keep the pod running.
func Completed(pod corev1.Pod) bool {
	end := MainStatus(pod).State.Terminated
	return end != nil && end.ExitCode == 0
}

// Running says whether a pod's main container runs. A pod that is being deleted
// still looks that way, and does not count.
func Running(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodRunning && MainStatus(pod).State.Running != nil
}

// Ready says whether a service would send requests to a pod.
func Ready(pod corev1.Pod) bool {
	return Running(pod) && condition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

// Filter gives the pods for which test holds.
func Filter(pods []corev1.Pod, test func(corev1.Pod) bool) []corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return !test(pod) })
}

func condition(pod corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}

// Pull has a node pull each image, so that a wrong one shows before anything else
// is made. It gives the id of what each name stood for. A second call finds the
// same pods, until RemovePods has taken them.
func (c *Client) Pull(ctx context.Context, pods map[step.Image]*corev1.Pod, timeout time.Duration, show func(string)) (map[step.Image]string, error) {
	images := map[string]step.Image{}
	for image, pod := range pods {
		if _, err := c.Create(ctx, pod); err != nil {
			return nil, err
		}
		images[pod.Name] = image
	}
	ids, stuck, deadline := map[step.Image]string{}, c.StuckPods(), time.Now().Add(timeout)
	err := Until(ctx, "pull the images", func() (bool, error) {
		found, err := c.OwnPods(ctx, manifest.RolePull)
		if err != nil {
			return false, err
		}
		waiting := slices.DeleteFunc(found, func(pod corev1.Pod) bool {
			if id := MainStatus(pod).ImageID; id != "" {
				ids[images[pod.Name]] = id
			}
			return ids[images[pod.Name]] != ""
		})
		if len(waiting) == 0 && len(ids) < len(pods) {
			return false, verdict.New(result.ExitLost, "a pod that pulls an image was deleted from outside the run")
		}
		for _, pod := range waiting {
			_, obstacle := Obstacle(pod)
			show(strings.TrimSuffix("pulling "+string(images[pod.Name])+": "+obstacle, ": "))
			if reason := Eviction(pod); reason != "" {
				return false, verdict.New(result.ExitCluster, reason)
			}
			if time.Now().After(deadline) {
				return false, verdict.Newf(result.ExitClusterTimeout,
					"the image %s was not there within %s: %s", images[pod.Name], step.Duration(timeout), c.Awaited(ctx, pod))
			}
		}
		return len(waiting) == 0, stuck.Check(ctx, waiting)
	})
	return ids, err
}

// Pinned gives the image by its digest. It gives the image itself if the id is no
// digest in that repository, as for one that was loaded into a node by hand.
func Pinned(image step.Image, id string) step.Image {
	named, err := reference.ParseNormalizedNamed(string(image))
	if _, hasDigest := named.(reference.Digested); err != nil || hasDigest {
		return image
	}
	pulled, err := reference.ParseNormalizedNamed(strings.TrimPrefix(id, "docker-pullable://"))
	digested, hasDigest := pulled.(reference.Digested)
	if err != nil || !hasDigest || pulled.Name() != named.Name() {
		return image
	}
	return image + step.Image("@"+digested.Digest().String())
}

// RemovePods ends those of the run's pods that match a selector, with no grace.
func (c *Client) RemovePods(ctx context.Context, selector string) error {
	return Await(ctx, "delete the pods "+selector, func() (bool, error) {
		left, err := c.Remove(ctx, Pods, selector, new(int64(0)))
		return len(left) == 0, err
	})
}
