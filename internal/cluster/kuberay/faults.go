package kuberay

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/cluster"
	"github.com/longhaul-tests/longhaul/internal/fault"
	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/kube/manifest"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/step"
)

// expectation says which of a pod's crashes the run's own faults explain.
type expectation struct {
	// Fault is the latest. While it is open, any crash is explained.
	Fault fault.Folder `json:"fault"`
	// Restarts is how many the pod had when the cluster had recovered.
	Restarts int32 `json:"restarts"`
	// Replace says that the pod is deleted once its victim has been killed. A container that
	// restarts in place would wait longer after each fault.
	Replace bool `json:"replace,omitempty"`
}

func (f Folder) expectationFile(pod corev1.Pod) string {
	return filepath.Join(string(f), "expected-"+string(pod.UID)+".json")
}

func (f Folder) expectation(pod corev1.Pod) (e expectation) {
	_, _ = disk.ReadJSON(f.expectationFile(pod), &e) // Without it, nothing is explained.
	return e
}

// explains says whether a fault is the cause of the crash of a pod's main container.
func (f Folder) explains(pod corev1.Pod) bool {
	e, status := f.expectation(pod), kube.MainStatus(pod)
	return e.Fault != "" && (!disk.Exists(e.Fault.Outcome()) || status.State.Running != nil && status.RestartCount <= e.Restarts)
}

// PodOf gives the pod in which a victim runs, or cluster.ErrNodeGone.
func (c Cluster) PodOf(ctx context.Context, victim protocol.Victim) (corev1.Pod, error) {
	pods, err := c.OwnPods(ctx, "")
	for _, pod := range kube.Filter(pods, kube.Running) {
		if isRedis := roleOf(pod) == manifest.RoleRedis; isRedis == (victim.Role == step.TargetRedis) && (isRedis || pod.Status.PodIP == victim.IP) {
			return pod, nil
		}
	}
	if err != nil {
		return corev1.Pod{}, err
	}
	return corev1.Pod{}, cluster.ErrNodeGone
}

// Shell runs in the pod's main container.
func (t *Target) Shell(ctx context.Context, _ string, at protocol.Victim, script string) (cluster.Printed, error) {
	if err := t.Connect(); err != nil {
		return cluster.Printed{}, err
	}
	pod, err := t.PodOf(ctx, at)
	if err != nil {
		return cluster.Printed{}, err
	}
	var output strings.Builder
	began := time.Now()
	if err := t.Exec(ctx, pod, "marks=/tmp\n"+script, nil, &output); err != nil {
		return cluster.Printed{}, err
	}
	return cluster.Printed{Text: output.String(), At: began}, nil
}

// Expect also covers the head if the victim is Redis, since a GCS ends when it loses that.
func (t *Target) Expect(ctx context.Context, victim protocol.Victim, f fault.Folder) error {
	if err := t.Connect(); err != nil {
		return err
	}
	own, err := t.PodOf(ctx, victim)
	if errors.Is(err, cluster.ErrNodeGone) {
		return nil // The fault will be missed.
	}
	pods, listErr := t.Pods(ctx)
	if err := errors.Join(err, listErr); err != nil {
		return err
	}
	isRedis := victim.Role == step.TargetRedis
	for _, pod := range append(kube.Filter(pods, func(pod corev1.Pod) bool { return isRedis && IsHead(pod) }), own) {
		expected := expectation{Fault: f, Restarts: t.folder.expectation(pod).Restarts, Replace: !isRedis}
		if err := disk.WriteJSON(t.folder.expectationFile(pod), expected); err != nil {
			return err
		}
	}
	return nil
}

// Mend also notes the restarts that the fault has caused.
func (t *Target) Mend(ctx context.Context, f fault.Folder, killed bool) (cluster.Lack, error) {
	if err := t.Connect(); err != nil {
		return cluster.Lack{}, err
	}
	state, err := t.Readiness(ctx, disk.Exists(t.folder.Deployed()) && !disk.Exists(t.run.FailedRollout()))
	pods, listErr := t.OwnPods(ctx, "")
	if err := errors.Join(err, listErr); err != nil {
		return cluster.Lack{}, err
	}
	for _, pod := range pods {
		switch e := t.folder.expectation(pod); {
		case e.Fault != f:
		case killed && e.Replace:
			options := metav1.NewPreconditionDeleteOptions(string(pod.UID))
			options.GracePeriodSeconds = new(int64(1))
			if err = t.Core.Pods(pod.Namespace).Delete(ctx, pod.Name, *options); apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
				err = nil
			}
			return cluster.Lack{Reason: "the pod " + pod.Name + " has not ended", Infra: true}, err
		case !kube.Running(pod):
			return cluster.Lack{Reason: "the pod " + pod.Name + " has not restarted"}, nil
		default:
			e.Restarts = kube.MainStatus(pod).RestartCount
			if err := disk.WriteJSON(t.folder.expectationFile(pod), e); err != nil {
				return cluster.Lack{}, err
			}
		}
	}
	return cluster.Lack{Reason: state.Reason, Infra: !state.InRay}, nil
}
