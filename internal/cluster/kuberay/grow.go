package kuberay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/longhaul-tests/longhaul/internal/kube"
)

// Autoscales says whether Ray's own autoscaler runs in the cluster.
func (c Cluster) Autoscales(ctx context.Context) (bool, error) {
	cluster, err := c.rayCluster(ctx)
	return err == nil && cluster.Spec.EnableInTreeAutoscaling != nil && *cluster.Spec.EnableInTreeAutoscaling, err
}

func (c Cluster) rayCluster(ctx context.Context) (rayv1.RayCluster, error) {
	clusters, err := c.RayClusters(ctx)
	if len(clusters) == 0 {
		return rayv1.RayCluster{}, errors.Join(errors.New("there is no RayCluster"), err)
	}
	return clusters[0], err
}

// MostNodes is what the groups' maxima allow.
func (c Cluster) MostNodes(ctx context.Context) (int, error) {
	cluster, err := c.rayCluster(ctx)
	nodes := 1
	for _, group := range cluster.Spec.WorkerGroupSpecs {
		nodes += int(mostReplicas(group)) * int(max(group.NumOfHosts, 1))
	}
	return nodes, err
}

// Resize adds workers, to one group after the other, until the cluster is to have
// so many CPUs and nodes. It patches the RayCluster, since a RayService ignores the change.
func (c Cluster) Resize(ctx context.Context, cpus float64, nodes int) error {
	cluster, err := c.rayCluster(ctx)
	if err != nil {
		return err
	}
	head := cluster.Spec.HeadGroupSpec
	cpus, nodes = cpus-cpusOf(head.RayStartParams, head.Template), nodes-wantedPods(cluster)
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
		if more = min(more, float64(mostReplicas(group)-replicasOf(group))); more <= 0 {
			continue
		}
		cpus, nodes = cpus-more*each, nodes-int(more*hosts)
		// With the minimum raised, an autoscaler keeps them.
		for _, field := range []string{"replicas", "minReplicas"} {
			patch = append(patch, map[string]any{"op": "add", "path": fmt.Sprintf("/spec/workerGroupSpecs/%d/%s", i, field), "value": replicasOf(group) + int32(more)})
		}
	}
	if len(patch) == 1 {
		return nil
	}
	encoded, _ := json.Marshal(patch) // It holds text and numbers.
	_, err = c.In(c.Run.Namespace, kube.RayClusters).Patch(ctx, cluster.Name, types.JSONPatchType, encoded, metav1.PatchOptions{})
	return err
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
