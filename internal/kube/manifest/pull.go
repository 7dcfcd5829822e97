package manifest

import (
	"strings"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/longhaul-tests/longhaul/step"
)

// PullPod does nothing but have a node fetch an image.
func (r Run) PullPod(image step.Image) *corev1.Pod {
	pod := r.Pod("-pull-"+Digest(string(image)), RolePull, image, step.Pod{Requests: map[string]string{"cpu": "1m", "memory": "32Mi"}})
	container := &pod.Spec.Containers[0]
	// An image that lacks this program has been pulled all the same.
	container.Command, container.Resources.Limits = []string{"true"}, quantities(map[string]string{"cpu": "100m", "memory": "64Mi"})
	if r.PullPolicy == "" && moves(image) {
		container.ImagePullPolicy = corev1.PullAlways // A node may hold last week's nightly.
	}
	return pod
}

// pullPodLike takes its credentials and its place from the pods of a group.
func (r Run) pullPodLike(image step.Image, group map[string]any) *corev1.Pod {
	pod := r.PullPod(image)
	var like corev1.PodSpec
	if runtime.DefaultUnstructuredConverter.FromUnstructured(group, &like) != nil {
		return pod // Kubernetes will say what is wrong with the group.
	}
	spec, container := &pod.Spec, like.Containers[0]
	spec.ServiceAccountName, spec.ImagePullSecrets, spec.SecurityContext = like.ServiceAccountName, like.ImagePullSecrets, like.SecurityContext
	spec.NodeSelector, spec.Tolerations = like.NodeSelector, like.Tolerations
	spec.Containers[0].SecurityContext = container.SecurityContext
	if container.ImagePullPolicy == corev1.PullNever || container.ImagePullPolicy == corev1.PullAlways {
		spec.Containers[0].ImagePullPolicy = container.ImagePullPolicy
	}
	return pod
}

// moves says whether an image's tag is one of those that are pushed again and again.
func moves(image step.Image) bool {
	named, err := reference.ParseNormalizedNamed(string(image))
	if _, pinned := named.(reference.Digested); err != nil || pinned {
		return false
	}
	tagged, ok := named.(reference.Tagged)
	return !ok || strings.HasPrefix(tagged.Tag(), "latest") || strings.HasPrefix(tagged.Tag(), "nightly")
}
