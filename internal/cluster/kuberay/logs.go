package kuberay

import (
	"context"
	"errors"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"

	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/kube/manifest"
	"github.com/longhaul-tests/longhaul/internal/store/logship"
)

// SaveLogs reads the pods' logs and the events.
func (t *Target) SaveLogs(ctx context.Context) error {
	if made, err := t.reach(); !made || err != nil {
		return err
	}
	pods, err := t.OwnPods(ctx, "")
	if err != nil {
		return err
	}
	return t.saveLogsOf(ctx, pods)
}

// saveLogsOf leaves out a load's pods, whose output is its samples and its step's log.
func (t *Target) saveLogsOf(ctx context.Context, pods []corev1.Pod) error {
	pods = kube.Filter(pods, func(pod corev1.Pod) bool { return roleOf(pod) != manifest.RoleLoad })
	return errors.Join(t.folder.Archive().Save(ctx, t.Client, pods), t.shipLogs(ctx))
}

// shipLogs stores what the archive and the gateway's output have gained.
func (t *Target) shipLogs(ctx context.Context) error {
	files := func() map[string]string {
		found := t.folder.Archive().Files()
		for _, gateway := range t.gateway().Processes() {
			found[filepath.Base(string(gateway))+".log"] = gateway.Output()
		}
		return found
	}
	return logship.Shipper{Store: t.run.Store, Chunks: t.run.Keys.ClusterLog(), Cursor: t.run.KubernetesLogCursor(), Files: files}.Ship(ctx)
}
