package kuberay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/ray"
)

// Readiness says what keeps a cluster from being ready. Its Reason is empty if nothing does.
type Readiness struct {
	Reason string
	// Pending are the pods that are not running yet.
	Pending []corev1.Pod
	// InRay says that Kubernetes has done its part, so that what is lacking is the product's.
	InRay bool
}

// NodeReadiness asks for every pod to run and to be a live node of Ray. It also gives
// the pods by the ids of their nodes. An error is Kubernetes', never Ray's.
func (c Cluster) NodeReadiness(ctx context.Context) (Readiness, map[string]corev1.Pod, error) {
	clusters, err := c.RayClusters(ctx)
	if err != nil || len(clusters) == 0 {
		return Readiness{Reason: "KubeRay has made no RayCluster"}, nil, err
	}
	pods, err := c.Pods(ctx)
	if err != nil {
		return Readiness{}, nil, err
	}
	wanted, running := countPods(clusters[0], replicasOf), kube.Filter(pods, kube.Running)
	if len(running) < wanted {
		pending := kube.Filter(pods, func(pod corev1.Pod) bool { return pod.DeletionTimestamp == nil && !kube.Running(pod) })
		// Workers wait for the head's GCS in an init container.
		waitForHead := len(running)+len(pending) >= wanted && len(kube.Filter(pending, waitsForHead)) == len(pending)
		return Readiness{Reason: fmt.Sprintf("%d of %d pods are running", len(running), wanted), Pending: pending, InRay: waitForHead}, nil, nil
	}
	dashboard, err := c.head(ctx)
	if err != nil {
		return Readiness{}, nil, err
	}
	nodes, err := dashboard.LiveNodes(ctx)
	if err != nil {
		return unanswered(err), nil, nil
	}
	byNode := map[string]corev1.Pod{}
	for _, node := range nodes {
		if i := slices.IndexFunc(running, func(pod corev1.Pod) bool { return pod.Status.PodIP == node.IP }); i >= 0 {
			byNode[node.ID] = running[i]
		}
	}
	switch {
	case len(byNode) < len(running):
		return Readiness{Reason: fmt.Sprintf("%d of %d pods are live nodes of Ray", len(byNode), len(running)), InRay: true}, nil, nil
	case len(nodes) > len(running):
		return Readiness{Reason: "Ray takes a pod that is gone for a live node", InRay: true}, nil, nil
	default:
		return Readiness{}, byNode, nil
	}
}

func waitsForHead(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.InitContainerStatuses, func(s corev1.ContainerStatus) bool {
		return s.Name == "wait-gcs-ready" && s.State.Running != nil
	})
}

func unanswered(err error) Readiness {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	return Readiness{Reason: "Ray's dashboard does not answer: " + err.Error(), InRay: true}
}

// Readiness asks Ray itself, because a RayService's status goes stale while its head is
// away. With appsWanted, every replica must also run on a live node, and the pod
// of every proxy must be ready.
func (c Cluster) Readiness(ctx context.Context, appsWanted bool) (Readiness, error) {
	state, byNode, err := c.NodeReadiness(ctx)
	if err != nil || state.Reason != "" || !appsWanted {
		return state, err
	}
	dashboard, err := c.head(ctx)
	if err != nil {
		return state, err
	}
	status, err := dashboard.Serve(ctx)
	if err != nil {
		return unanswered(err), nil
	}
	return Readiness{Reason: serveNotReady(status, byNode), InRay: true}, nil
}

func serveNotReady(status ray.ServeStatus, byNode map[string]corev1.Pod) string {
	if len(status.Applications) == 0 {
		return "Serve has no applications"
	}
	for _, name := range slices.Sorted(maps.Keys(status.Applications)) {
		app := status.Applications[name]
		for _, deployment := range slices.Sorted(maps.Keys(app.Deployments)) {
			running := 0
			for _, replica := range app.Deployments[deployment].Replicas {
				if _, live := byNode[replica.NodeID]; live && replica.State == "RUNNING" {
					running++
				}
			}
			if target := app.Deployments[deployment].Target; running < target {
				return fmt.Sprintf("%d of %d replicas of %s are running", running, target, deployment)
			}
		}
		if app.Status != "RUNNING" {
			return fmt.Sprintf("the app %s is %s %s", name, app.Status, ray.Gist(app.Message))
		}
	}
	for _, id := range slices.Sorted(maps.Keys(status.Proxies)) {
		proxy := status.Proxies[id]
		switch pod, live := byNode[proxy.NodeID]; {
		case !live || proxy.Status == "DRAINING" || proxy.Status == "DRAINED":
		case proxy.Status != "HEALTHY":
			return fmt.Sprintf("the proxy of the pod %s is %s", pod.Name, proxy.Status)
		case !kube.Ready(pod):
			return fmt.Sprintf("the pod %s is not ready", pod.Name)
		}
	}
	return ""
}

// Joined gives those of the pods that Ray counts as live nodes.
func (c Cluster) Joined(ctx context.Context, pods []corev1.Pod) ([]corev1.Pod, error) {
	dashboard, err := c.head(ctx)
	if err != nil {
		return nil, err
	}
	nodes, _ := dashboard.LiveNodes(ctx) // With no head to ask, none is known to be.
	return kube.Filter(pods, func(pod corev1.Pod) bool {
		return slices.ContainsFunc(nodes, func(node ray.Node) bool { return node.IP == pod.Status.PodIP })
	}), nil
}
