// Package kuberay is the kind of cluster that KubeRay's operator makes on Kubernetes. It also
// looks after the run's other objects there, and installs the operator.
package kuberay

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/kube/manifest"
	"github.com/longhaul-tests/longhaul/internal/ray"
)

// The labels that KubeRay gives to pods.
const (
	nodeTypeLabel = "ray.io/node-type"
	serveLabel    = "ray.io/serve"
)

var errNoHead = errors.New("no head pod is running")

// apiError is a failure of the API server, which says nothing about Ray.
type apiError struct{ error }

func (e apiError) Unwrap() error { return e.error }

// Cluster is what Kubernetes holds of the run. It needs no workspace, so helpers and sweeps use it too.
type Cluster struct{ *kube.Client }

// Pods lists the head and the workers of the cluster that serves. A pod must both have the run's label and
// belong to a RayCluster of the run's name, so a copy of its labels is not enough.
func (c Cluster) Pods(ctx context.Context) ([]corev1.Pod, error) {
	pods, err := c.OwnPods(ctx, manifest.RoleRay)
	if err == nil {
		pods, err = c.withoutInactive(ctx, pods)
	}
	return kube.Filter(pods, c.isNode), err
}

func (c Cluster) isNode(pod corev1.Pod) bool {
	owner := metav1.GetControllerOf(&pod)
	return owner != nil && owner.Kind == "RayCluster" && strings.HasPrefix(owner.Name, c.Run.Name) && (IsHead(pod) || IsWorker(pod))
}

// IsHead says whether KubeRay made a pod as a head.
func IsHead(pod corev1.Pod) bool { return pod.Labels[nodeTypeLabel] == string(rayv1.HeadNode) }

// IsWorker says whether KubeRay made a pod as a worker.
func IsWorker(pod corev1.Pod) bool { return pod.Labels[nodeTypeLabel] == string(rayv1.WorkerNode) }

// RayClusters lists the run's. A RayService has one that KubeRay made, and during an upgrade a second after it.
func (c Cluster) RayClusters(ctx context.Context) ([]rayv1.RayCluster, error) {
	list, err := c.In(c.Run.Namespace, kube.RayClusters).List(ctx, metav1.ListOptions{LabelSelector: c.Run.Selector("")})
	if err != nil {
		return nil, err
	}
	var typed rayv1.RayClusterList
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(list.UnstructuredContent(), &typed)
	var names []string
	for _, item := range typed.Items {
		names = append(names, item.Name)
	}
	active, activeErr := c.activeAmong(ctx, names)
	if i := slices.IndexFunc(typed.Items, func(item rayv1.RayCluster) bool { return item.Name == active }); i > 0 {
		typed.Items[0], typed.Items[i] = typed.Items[i], typed.Items[0]
	}
	return typed.Items, cmp.Or(err, activeErr)
}

func (c Cluster) rayCluster(ctx context.Context) (rayv1.RayCluster, error) {
	clusters, err := c.RayClusters(ctx)
	if len(clusters) == 0 {
		return rayv1.RayCluster{}, errors.Join(errors.New("there is no RayCluster"), err)
	}
	return clusters[0], err
}

// OperatorWarning gives the latest warning about the run's RayCluster, or "".
func (c Cluster) OperatorWarning(ctx context.Context) string {
	if cluster, err := c.rayCluster(ctx); err == nil {
		return c.LastWarning(ctx, &cluster)
	}
	return ""
}

// countPods gives the head and the workers, with each group at a size: replicasOf or mostReplicas.
func countPods(cluster rayv1.RayCluster, size func(rayv1.WorkerGroupSpec) int32) int {
	pods := 1
	for _, group := range cluster.Spec.WorkerGroupSpecs {
		pods += int(size(group)) * int(max(group.NumOfHosts, 1))
	}
	return pods
}

// DialHead connects to the dashboard of whichever pod is the head now.
func (c Cluster) DialHead(ctx context.Context, _, _ string) (net.Conn, error) {
	pods, err := c.Pods(ctx)
	if err != nil {
		return nil, apiError{err}
	}
	heads := kube.Filter(kube.Filter(pods, IsHead), kube.Running)
	if len(heads) == 0 {
		return nil, errNoHead
	}
	conn, err := c.Dial(ctx, heads[0], c.Ray.DashboardPort)
	// A port-forward opens whether or not anything listens in the pod.
	if err != nil && !c.Inside() {
		return nil, apiError{err}
	}
	return conn, err
}

// Token gives the one that KubeRay set for a cluster with authOptions, and else "".
func (c Cluster) Token(ctx context.Context) (string, error) {
	pods, err := c.Pods(ctx)
	for _, head := range kube.Filter(pods, IsHead) {
		for _, variable := range kube.Main(head).Env {
			if variable.Name != "RAY_AUTH_TOKEN" {
				continue
			}
			if variable.ValueFrom == nil || variable.ValueFrom.SecretKeyRef == nil {
				return variable.Value, nil
			}
			source := variable.ValueFrom.SecretKeyRef
			secret, err := c.Core.Secrets(head.Namespace).Get(ctx, source.Name, metav1.GetOptions{})
			if err != nil {
				return "", err
			}
			return strings.TrimSpace(string(secret.Data[source.Key])), nil
		}
	}
	return "", err
}

// head gives a client that needs no gateway, for calls that only read and so are quick.
func (c Cluster) head(ctx context.Context) (ray.Client, error) {
	token, err := c.Token(ctx)
	transport := &http.Transport{DialContext: c.DialHead, DisableKeepAlives: true}
	return ray.Client{URL: "http://localhost", Token: token, HTTP: &http.Client{Transport: transport, Timeout: 10 * time.Second}}, err
}
