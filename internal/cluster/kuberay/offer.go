package kuberay

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"
)

// MayGain says whether a pod of the head or of a group that may have one could give
// Ray so much of a resource. In doubt it says yes.
func (t *Target) MayGain(ctx context.Context, resource string, amount float64) (bool, error) {
	if err := t.Connect(); err != nil {
		return true, err
	}
	cluster, err := t.rayCluster(ctx)
	return err != nil || mayOffer(cluster.Spec, resource, amount), err
}

func mayOffer(spec rayv1.RayClusterSpec, resource string, amount float64) bool {
	head := spec.HeadGroupSpec
	return podMayOffer(head.RayStartParams, head.Resources, head.Template.Spec, resource, amount) ||
		slices.ContainsFunc(spec.WorkerGroupSpecs, func(group rayv1.WorkerGroupSpec) bool {
			return mostReplicas(group) > 0 && podMayOffer(group.RayStartParams, group.Resources, group.Template.Spec, resource, amount)
		})
}

func podMayOffer(params, declared map[string]string, pod corev1.PodSpec, resource string, amount float64) bool {
	for name := range declared {
		if strings.EqualFold(name, resource) || strings.Contains(name, "/") {
			return true
		}
	}
	param := map[string]string{"CPU": "num-cpus", "GPU": "num-gpus", "memory": "memory"}[resource]
	if given, err := strconv.ParseFloat(params[param], 64); err == nil {
		return given >= amount
	}
	if resource == "CPU" || resource == "memory" || strings.HasPrefix(resource, "node:") || strings.Contains(params["resources"], resource) {
		return true
	}
	// Ray finds a device by itself, and has its own names for it.
	asked := pod.Containers[0].Resources
	names := slices.AppendSeq(slices.Collect(maps.Keys(asked.Limits)), maps.Keys(asked.Requests))
	return len(asked.Claims) > 0 || slices.ContainsFunc(names, func(name corev1.ResourceName) bool { return strings.Contains(string(name), "/") })
}
