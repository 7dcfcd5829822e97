package kuberay

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/cluster"
	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/kube/manifest"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/ray/rayjob"
)

// Target is a run's part of Kubernetes, as a cluster.Cluster. In a test with no kuberay
// cluster it has only other objects, such as the pods of a load.
type Target struct {
	run    machine.Run
	folder Folder
	// Cluster has no Client until Connect.
	Cluster
	stuck *kube.StuckPods
}

// NewTarget needs no credentials, and so cannot fail.
func NewTarget(run machine.Run) *Target { return &Target{run: run, folder: Folder(run.Kubernetes())} }

// Open gives a run's cluster.
func Open(run machine.Run) (cluster.Cluster, error) { return NewTarget(run), nil }

// Connect reads the credentials, unless it has. The methods of package cluster's interfaces call it themselves.
func (t *Target) Connect() (err error) {
	if t.Client != nil {
		return nil
	}
	if t.Client, err = kube.Open(t.folder.Site()); err == nil {
		t.stuck = t.StuckPods()
	}
	return err
}

// madeFile is written before the run's first object.
func (t *Target) madeFile() string { return t.run.Path("kubernetes", "made-objects") }

// reach connects, unless the run has made nothing.
func (t *Target) reach() (made bool, err error) {
	if t.Client == nil && !disk.Exists(t.madeFile()) {
		return false, nil
	}
	return true, t.Connect()
}

// Dashboard leads through the gateway.
func (t *Target) Dashboard() rayjob.Access {
	return rayjob.Access{URL: t.run.Env.DashboardURL, TokenPath: t.folder.Token()}
}

// Extend moves the expiry on the ConfigMap that owns the run's objects.
func (t *Target) Extend(ctx context.Context, until time.Time) (bool, error) {
	if made, err := t.reach(); !made || err != nil || t.OwnerUID == "" {
		return false, err
	}
	expiry := map[string]string{manifest.ExpiresAnnotation: until.UTC().Format(time.RFC3339)}
	patch := map[string]any{"metadata": map[string]any{"uid": t.OwnerUID, "annotations": expiry}}
	return true, t.Patch(ctx, kube.ConfigMaps, t.Run.Name, types.MergePatchType, patch)
}

// Keep also saves what Ray's pods hold, and removes the pods of the run's loads.
func (t *Target) Keep(ctx context.Context) (protocol.ClusterEnd, error) {
	if made, err := t.reach(); !made || err != nil {
		return protocol.ClusterEnd{}, err
	}
	end := t.lastLook(ctx)
	end.Note(cluster.LogsNotSaved, t.shipLogs(ctx))
	return end, t.RemovePods(ctx, t.Run.Selector(manifest.RoleLoad))
}

func show(ctx context.Context, message string) { machine.Show(ctx, protocol.Live{Message: message}) }
