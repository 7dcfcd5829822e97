package kuberay

import (
	"context"
	"errors"
	"log"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/kube/manifest"
)

func (f Folder) lostPod() string { return filepath.Join(string(f), "lost-pod.json") }

// recordLoss keeps the first pod of the cluster that is evicted or killed for memory. KubeRay
// deletes such a pod at once, so only a watch sees why it ended.
func (c Cluster) recordLoss(ctx context.Context, folder Folder) {
	c.WatchPods(ctx, func(pod corev1.Pod) {
		crash := kube.CrashOf(pod)
		outOfMemory := crash != nil && crash.Reason == "OOMKilled" && crash.Container == kube.Main(pod).Name
		if roleOf(pod) == manifest.RoleLoad || roleOf(pod) == manifest.RolePull || kube.Eviction(pod) == "" && !outOfMemory {
			return
		}
		if _, err := os.Stat(folder.lostPod()); errors.Is(err, os.ErrNotExist) {
			if err := disk.WriteJSON(folder.lostPod(), pod); err != nil {
				log.Printf("the loss of the pod %s was not recorded: %v", pod.Name, err)
			}
		}
	}, func(err error) { log.Printf("the pods cannot be watched: %v", err) })
}

// withLost puts the pod that recordLoss has kept before those that are there.
func (f Folder) withLost(pods []corev1.Pod) ([]corev1.Pod, error) {
	var lost corev1.Pod
	found, err := disk.ReadJSON(f.lostPod(), &lost)
	if !found {
		return pods, err
	}
	return append([]corev1.Pod{lost}, pods...), nil
}
