package kuberay

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
)

// RecoveryHelper is the process that times the recovery from one kill, so that
// the figure holds whether or not a worker is there.
const RecoveryHelper = "__await_recovery"

// KillFolder is where a kill and its RecoveryHelper meet.
type KillFolder string

// Job is the path of the RecoveryJob.
func (f KillFolder) Job() string { return filepath.Join(string(f), "job.json") }

// Sent is the path of the time at which the delete was last sent. It is written before that.
func (f KillFolder) Sent() string { return filepath.Join(string(f), "sent.json") }

// Unwatched is the path of a file that exists while nobody has seen the cluster lack
// anything since a RecoveryHelper was lost.
func (f KillFolder) Unwatched() string { return filepath.Join(string(f), "unwatched") }

// Outcome is the path of the protocol.Recovery.
func (f KillFolder) Outcome() string { return filepath.Join(string(f), "outcome.json") }

// RecoveryJob is what a RecoveryHelper waits for.
type RecoveryJob struct {
	Folder Folder        `json:"folder"`
	Kill   protocol.Kill `json:"kill"`
	// Replacement is created once the victim is gone.
	Replacement *corev1.Pod `json:"replacement,omitempty"`
}

func init() {
	reexec.Helper(RecoveryHelper, func(dir string) error { return awaitRecovery(KillFolder(dir)) })
}

// awaitRecovery prints what is lacking whenever that changes.
func awaitRecovery(folder KillFolder) error {
	var job RecoveryJob
	if _, err := disk.ReadJSON(folder.Job(), &job); err != nil || disk.Exists(folder.Outcome()) {
		return err
	}
	client, err := kube.Open(job.Folder.Site())
	if err != nil {
		return err
	}
	ctx, c, kill, said := context.Background(), Cluster{client}, job.Kill, ""
	var seen history
	return poll.Until(ctx, time.Second, func() (bool, error) {
		var sent time.Time
		if found, err := disk.ReadJSON(folder.Sent(), &sent); !found {
			return false, errors.Join(err, os.RemoveAll(folder.Unwatched()))
		}
		lack, gone, err := c.lackAfter(ctx, job)
		after := time.Since(sent)
		if err != nil {
			lack.Reason = "Kubernetes does not answer: " + err.Error()
		} else if lack.Reason != "" {
			_ = os.Remove(folder.Unwatched()) // If it stays, a figure that holds is left out.
		}
		if seen.add(lack, time.Now()); lack.Reason != said {
			said = lack.Reason
			fmt.Printf("%.0fs after kill %d: %s\n", after.Seconds(), kill.Index, orWhole(said))
		}
		// While the victim stands, the delete is still to come: its worker may have died before it.
		if lack.Reason != "" && (after < kill.Config.RecoverWithin.Std() || err == nil && !gone) {
			return false, nil
		}
		recovery := protocol.Recovery{Index: kill.Index, AfterS: after.Round(100 * time.Millisecond).Seconds()}
		if lack.Reason != "" {
			recovery.Code, recovery.Reason = c.blame(ctx, seen.culprit(lack, time.Now(), kill.Config.RecoverWithin.Std()), err)
			recovery.Reason = fmt.Sprintf("the cluster did not recover within %s of kill %d, of the %s %s: %s",
				kill.Config.RecoverWithin, kill.Index, kill.Role, kill.Victim.Name, recovery.Reason)
		} else if disk.Exists(folder.Unwatched()) {
			recovery = untimed(recovery, kill)
			fmt.Printf("The recovery from kill %d came while its timer was gone, so that time is an upper bound.\n", kill.Index)
		}
		return true, disk.WriteJSON(folder.Outcome(), recovery)
	})
}

// untimed is a recovery that was over when somebody looked again. It may have taken
// any time up to then, so it counts only if even that is soon enough.
func untimed(recovery protocol.Recovery, kill protocol.Kill) protocol.Recovery {
	if recovery.Untimed = true; recovery.AfterS > kill.Config.RecoverWithin.Std().Seconds() {
		recovery.Code = result.ExitUnmeasured
		recovery.Reason = fmt.Sprintf("nobody saw whether the cluster recovered within %s of kill %d: the process that timed it was lost, and it was whole after %.0fs",
			kill.Config.RecoverWithin, kill.Index, recovery.AfterS)
	}
	return recovery
}

func orWhole(lack string) string {
	if lack == "" {
		return "the cluster is whole"
	}
	return lack
}

// history remembers enough of the looks at a cluster to blame the right side. One
// look will not do: it may fall just after a later kill, when a pod is always missing.
type history struct {
	// inRay is the last thing that Ray lacked, seen at inRayAt.
	inRay   Lack
	inRayAt time.Time
}

func (h *history) add(lack Lack, now time.Time) {
	if lack.InRay {
		h.inRay, h.inRayAt = lack, now
	}
}

// culprit gives the present lack only if Ray has not been what was lacking for half the time.
func (h *history) culprit(present Lack, now time.Time, recoverWithin time.Duration) Lack {
	if now.Sub(h.inRayAt) < recoverWithin/2 {
		return h.inRay
	}
	return present
}

func (c Cluster) blame(ctx context.Context, lack Lack, unanswered error) (code int, reason string) {
	switch {
	case lack.InRay:
		return result.ExitStepFailed, lack.Reason
	case unanswered != nil:
		return result.ExitLost, lack.Reason
	case len(lack.Pending) > 0:
		return result.ExitCluster, c.Awaited(ctx, lack.Pending[0])
	default:
		return result.ExitCluster, strings.TrimSuffix(lack.Reason+": "+c.OperatorWarning(ctx), ": ")
	}
}

// lackAfter also says whether the victim's deletion has begun.
func (c Cluster) lackAfter(ctx context.Context, job RecoveryJob) (lack Lack, deleted bool, err error) {
	kill, victim := job.Kill, job.Kill.Victim
	pod, err := c.Core.Pods(victim.Namespace).Get(ctx, victim.Name, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return lack, false, err
	}
	if err == nil && string(pod.UID) == victim.UID {
		// The timestamp is the end of its grace. From then on, ending it is the kubelet's job.
		graceful := pod.DeletionTimestamp == nil || time.Now().Before(pod.DeletionTimestamp.Time)
		return Lack{Reason: "the pod " + victim.Name + " has not ended", InRay: graceful}, pod.DeletionTimestamp != nil, nil
	}
	if err != nil && job.Replacement != nil {
		_, err := c.Core.Pods(victim.Namespace).Create(ctx, job.Replacement, metav1.CreateOptions{})
		return Lack{Reason: "the pod " + victim.Name + " is being replaced"}, true, err
	}
	if selector := kill.Config.Selector; selector != nil {
		pods, err := c.ListPods(ctx, victim.Namespace, string(*selector))
		if ready := len(kube.Keep(pods, kube.Ready)); err != nil || ready < victim.Peers {
			pending := kube.Keep(pods, func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodPending })
			reason := fmt.Sprintf("%d of %d selected pods are ready", ready, victim.Peers)
			return Lack{Reason: reason, Pending: pending, InRay: err == nil && len(pending) == 0}, true, err
		}
	}
	if c.Ray == nil {
		return Lack{}, true, nil
	}
	lack, err = c.Lack(ctx, disk.Exists(job.Folder.Deployed()))
	return lack, true, err
}
