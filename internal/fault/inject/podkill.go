package inject

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/cluster/kuberay"
	"github.com/longhaul-tests/longhaul/internal/fault"
	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// podKill deletes a pod by its UID: one of the run's KubeRay cluster, or one that a selector matches.
type podKill struct {
	kuberay.Cluster
	folder kuberay.Folder
}

func openPodKill(slot protocol.Slot, _ *step.Registry) (Injector, error) {
	w := machine.Workspace(slot.Env.Workspace)
	folder := kuberay.Folder(w.Kubernetes())
	client, err := kube.Open(folder.Site())
	return podKill{kuberay.Cluster{Client: client}, folder}, err
}

// apiError makes a refusal final, and leaves any other error to be tried again.
func apiError(what string, err error) error {
	switch {
	case err == nil:
		return nil
	case kube.Refused(err):
		return verdict.Newf(result.ExitCluster, "cannot %s: %v", what, err)
	default:
		return fmt.Errorf("Kubernetes did not answer: %w", err) //nolint:staticcheck // It starts with a name.
	}
}

func (k podKill) Candidates(ctx context.Context, slot protocol.Slot) (candidates []Candidate, err error) {
	pods, err := k.running(ctx, slot)
	healthy := kube.Filter(pods, kube.Ready)
	if err == nil && slot.Role == protocol.RoleWorker && slot.Config.MinHealthy > 0 {
		healthy, err = k.Joined(ctx, pods) // A RayService's worker is ready only if it holds a replica.
	}
	for _, pod := range pods {
		const logLines = 40
		victim := protocol.Victim{
			Namespace: pod.Namespace, Name: pod.Name, UID: string(pod.UID),
			Node: pod.Spec.NodeName, IP: pod.Status.PodIP, Part: k.PartOf(pod),
		}
		if slot.Role == protocol.RoleSelected {
			victim.Peers = len(healthy)
		}
		candidates = append(candidates, Candidate{
			Victim:  victim,
			Healthy: slices.ContainsFunc(healthy, func(other corev1.Pod) bool { return other.UID == pod.UID }),
			Inspect: func(ctx context.Context) []byte { return k.Inspect(ctx, pod, logLines) },
		})
	}
	return candidates, apiError("look for a victim", err)
}

func (k podKill) running(ctx context.Context, slot protocol.Slot) ([]corev1.Pod, error) {
	if selector := slot.Config.Selector; selector != nil {
		pods, err := k.ListPods(ctx, string(slot.Config.Namespace), string(*selector))
		return kube.Filter(pods, kube.Running), err
	}
	hasRole := kuberay.IsWorker
	if slot.Role == protocol.RoleHead {
		hasRole = kuberay.IsHead
	}
	pods, err := k.Pods(ctx)
	return kube.Filter(kube.Filter(pods, hasRole), kube.Running), err
}

// get gives nil if no pod has the victim's name.
func (k podKill) get(ctx context.Context, victim protocol.Victim) (*corev1.Pod, error) {
	pod, err := k.Core.Pods(victim.Namespace).Get(ctx, victim.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return pod, nil
}

func (k podKill) Exists(ctx context.Context, victim protocol.Victim) (bool, error) {
	pod, err := k.get(ctx, victim)
	return pod != nil && string(pod.UID) == victim.UID && pod.DeletionTimestamp == nil, apiError("look for a victim", err)
}

// Prepare saves a successor for the run's own Redis, which no controller replaces.
func (k podKill) Prepare(ctx context.Context, job *Job) error {
	if victim := job.Victim; victim.Part == kuberay.Redis {
		pod, err := k.Core.Pods(victim.Namespace).Get(ctx, victim.Name, metav1.GetOptions{})
		if err != nil {
			return apiError("read the pod "+victim.Name, err)
		}
		// A copy of the pod itself would have its injected sidecars twice.
		replacement, _ := k.Run.Redis(step.Image(kube.Main(*pod).Image))
		replacement.OwnerReferences = pod.OwnerReferences
		if job.Saved, err = json.Marshal(replacement); err != nil {
			return err
		}
	}
	job.Notice = fault.Notice{IP: job.Victim.IP, Control: job.Victim.Part != ""}
	if err := k.folder.NoteVictim(*job.Victim, job.folder()); err != nil {
		return verdict.OfMachine(err)
	}
	return nil
}

// Inject turns off client-go's own retry, which would hide that the first request had worked.
func (k podKill) Inject(ctx context.Context, slot protocol.Slot) (bool, error) {
	victim, options := slot.Victim, metav1.NewPreconditionDeleteOptions(slot.Victim.UID)
	if grace := slot.Config.Grace; grace != nil {
		options.GracePeriodSeconds = new(int64(grace.Std().Seconds()))
	}
	err := k.Core.RESTClient().Delete().Namespace(victim.Namespace).Resource("pods").Name(victim.Name).
		Body(options).MaxRetries(0).Do(ctx).Error()
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return false, nil
	}
	return err == nil, apiError("delete the pod "+victim.Name, err)
}

func (k podKill) Health(ctx context.Context, job Job) Health {
	lack, unhit, err := k.lack(ctx, job)
	switch {
	case err != nil:
		return Health{Lack: "Kubernetes does not answer: " + err.Error(), Code: result.ExitLost}
	case lack.InRay:
		return Health{Lack: lack.Reason, Code: result.ExitStepFailed, Unhit: unhit}
	}
	return Health{Lack: lack.Reason, Code: result.ExitCluster, Explain: func(ctx context.Context) string {
		if len(lack.Pending) > 0 {
			return k.Awaited(ctx, lack.Pending[0])
		}
		return strings.TrimSuffix(lack.Reason+": "+k.OperatorWarning(ctx), ": ")
	}}
}

// lack also creates the saved pod, once the victim is gone.
func (k podKill) lack(ctx context.Context, job Job) (lack kuberay.Readiness, unhit bool, err error) {
	victim := *job.Victim
	pod, err := k.get(ctx, victim)
	switch {
	case err != nil:
		return lack, false, err
	case pod != nil && string(pod.UID) == victim.UID:
		// The timestamp is the end of its grace. From then on, ending it is the kubelet's job.
		unhit = pod.DeletionTimestamp == nil
		inGrace := unhit || time.Now().Before(pod.DeletionTimestamp.Time)
		return kuberay.Readiness{Reason: "the pod " + victim.Name + " has not ended", InRay: inGrace}, unhit, nil
	case pod == nil && job.Saved != nil:
		var replacement corev1.Pod
		if err = json.Unmarshal(job.Saved, &replacement); err == nil {
			_, err = k.Core.Pods(victim.Namespace).Create(ctx, &replacement, metav1.CreateOptions{})
		}
		return kuberay.Readiness{Reason: "the pod " + victim.Name + " is being replaced"}, false, err
	}
	if selector := job.Config.Selector; selector != nil {
		pods, err := k.ListPods(ctx, victim.Namespace, string(*selector))
		if ready := len(kube.Filter(pods, kube.Ready)); err != nil || ready < victim.Peers {
			pending := kube.Filter(pods, func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodPending })
			reason := fmt.Sprintf("%d of %d selected pods are ready", ready, victim.Peers)
			return kuberay.Readiness{Reason: reason, Pending: pending, InRay: len(pending) == 0}, false, err
		}
	}
	if k.Ray != nil {
		lack, err = k.Readiness(ctx, disk.Exists(k.folder.Deployed()))
	}
	return lack, false, err
}
