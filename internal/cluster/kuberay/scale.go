package kuberay

import (
	"context"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/cluster"
	"github.com/longhaul-tests/longhaul/internal/kube"
)

// Scalable is always true: the run has made the cluster.
func (*Target) Scalable() bool { return true }

// Grow goes through Ray's autoscaler where there is one. That takes no number of nodes.
func (t *Target) Grow(ctx context.Context, stepID string, want, have cluster.Size) (string, error) {
	if err := t.Connect(); err != nil {
		return "", err
	}
	if !disk.Exists(t.folder.Growing()) {
		if err := disk.Replace(t.folder.Growing(), nil, disk.Private); err != nil {
			return "", err
		}
	}
	current, err := t.rayCluster(ctx)
	if autoscales := current.Spec.EnableInTreeAutoscaling; err == nil && autoscales != nil && *autoscales && want.Nodes == 0 {
		err = cluster.RequestCPUs(ctx, t.run, t.Dashboard(), stepID, want.CPUs)
	} else if err == nil {
		err = t.resize(ctx, current, want.CPUs, want.Nodes)
	}
	if err != nil || have.Nodes < countPods(current, mostReplicas) {
		return "", err
	}
	return "its worker groups are at their maximum", nil
}

// Grown has Health take a worker that finds no node for a failure again.
func (t *Target) Grown() {
	_ = os.Remove(t.folder.Growing()) // If it stays, Health is only more patient.
}

// Obstacle follows Grow, and names a pod that does not start or the operator's complaint.
func (t *Target) Obstacle(ctx context.Context) string {
	if state, _, err := t.NodeReadiness(ctx); err == nil && len(state.Pending) > 0 {
		return ": " + t.Awaited(ctx, state.Pending[0])
	}
	if warning := t.OperatorWarning(ctx); warning != "" {
		return ": " + warning
	}
	return ""
}

// resize adds workers, to one group after the other, until the cluster is to have
// so many CPUs and nodes. It patches the RayCluster, since a RayService ignores the change.
func (c Cluster) resize(ctx context.Context, cluster rayv1.RayCluster, cpus float64, nodes int) error {
	head := cluster.Spec.HeadGroupSpec
	cpus, nodes = cpus-cpusOf(head.RayStartParams, head.Template), nodes-countPods(cluster, replicasOf)
	for _, group := range cluster.Spec.WorkerGroupSpecs {
		cpus -= float64(replicasOf(group)*max(group.NumOfHosts, 1)) * cpusOf(group.RayStartParams, group.Template)
	}
	patch := []map[string]any{{"op": "test", "path": "/metadata/resourceVersion", "value": cluster.ResourceVersion}}
	for i, group := range cluster.Spec.WorkerGroupSpecs {
		hosts := float64(max(group.NumOfHosts, 1))
		each, more := hosts*cpusOf(group.RayStartParams, group.Template), math.Ceil(float64(nodes)/hosts)
		if each > 0 {
			more = max(more, math.Ceil(cpus/each))
		}
		more = min(more, float64(mostReplicas(group)-replicasOf(group)))
		if more <= 0 {
			continue
		}
		cpus, nodes = cpus-more*each, nodes-int(more*hosts)
		// With the minimum raised, an autoscaler keeps them.
		for _, field := range []string{"replicas", "minReplicas"} {
			path := fmt.Sprintf("/spec/workerGroupSpecs/%d/%s", i, field)
			patch = append(patch, map[string]any{"op": "add", "path": path, "value": replicasOf(group) + int32(more)})
		}
	}
	if len(patch) == 1 {
		return nil
	}
	return c.Patch(ctx, kube.RayClusters, cluster.Name, types.JSONPatchType, patch)
}

func mostReplicas(group rayv1.WorkerGroupSpec) int32 {
	switch {
	case group.Suspend != nil && *group.Suspend:
		return 0
	case group.MaxReplicas == nil:
		return math.MaxInt32
	default:
		return *group.MaxReplicas
	}
}

// replicasOf reads a group's size as the operator does.
func replicasOf(group rayv1.WorkerGroupSpec) (replicas int32) {
	for _, given := range []*int32{group.Replicas, group.MinReplicas} {
		if given != nil {
			replicas = max(replicas, *given)
		}
	}
	return min(replicas, mostReplicas(group))
}

// cpusOf is what a pod offers to Ray. Without a start param, the operator takes the
// limit or else the request; without those Ray takes its node's, at least one.
func cpusOf(params map[string]string, template corev1.PodTemplateSpec) float64 {
	if cpus, err := strconv.ParseFloat(params["num-cpus"], 64); err == nil {
		return cpus
	}
	resources := template.Spec.Containers[0].Resources
	if limit := resources.Limits.Cpu(); !limit.IsZero() {
		return float64(limit.Value())
	}
	return float64(max(resources.Requests.Cpu().Value(), 1))
}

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
