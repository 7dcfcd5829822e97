package kube

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/cluster/kuberay"
	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

const (
	// inspectFor bounds the look at a victim, so that one which hangs is killed on time.
	inspectFor  = 4 * time.Second
	victimLines = 40
)

// pickVictim chooses a pod, and writes its processes and last log lines to the
// step's log. It changes nothing in the cluster, so a second call may choose anew.
func (a activities) pickVictim(ctx context.Context, kill protocol.Kill) (protocol.Kill, error) {
	s, err := a.open(kill.Env)
	if err != nil {
		return kill, err
	}
	var candidates, healthy []corev1.Pod
	kill.Miss, err = beforeItIsLate(ctx, kill, func() (err error) {
		candidates, err = s.candidates(ctx, kill)
		if healthy = kube.Keep(candidates, kube.Ready); err == nil && kill.Role == protocol.RoleWorker && kill.Config.MinHealthy > 0 {
			healthy, err = s.Joined(ctx, candidates) // A RayService's worker is ready only if it holds a replica.
		}
		return err
	})
	if err != nil || kill.Miss != nil {
		return kill, err
	}
	pod, miss := choose(candidates, healthy, kill)
	if kill.Miss = miss; miss != nil {
		return kill, nil
	}
	kill.Victim = &protocol.Victim{Namespace: pod.Namespace, Name: pod.Name, UID: string(pod.UID), Node: pod.Spec.NodeName, IP: pod.Status.PodIP, Part: s.PartOf(pod)}
	if kill.Role == protocol.RoleSelected {
		kill.Victim.Peers = len(healthy)
	}
	brief, cancel := context.WithTimeout(ctx, min(inspectFor, kill.Config.Every.Std()/4))
	defer cancel()
	heading := fmt.Sprintf("\n=== before kill %d: the %s %s (%s)\n", kill.Index, kill.Role, pod.Name, pod.UID)
	return kill, s.logKill(kill.StepID, heading+string(s.Inspect(brief, pod, victimLines)))
}

// beforeItIsLate repeats a call for as long as the kill may still happen.
func beforeItIsLate(ctx context.Context, kill protocol.Kill, call func() error) (miss *protocol.Miss, err error) {
	reason := "the worker or Temporal was away when it was due"
	err = poll.Until(ctx, 250*time.Millisecond, func() (bool, error) {
		if kill.Late(time.Now()) {
			miss = &protocol.Miss{Reason: reason, Infra: true}
			return true, nil
		}
		err := call()
		if kube.Refused(err) {
			return false, verdict.Newf(result.ExitCluster, "cannot look for a victim: %v", err)
		} else if err != nil {
			reason = "Kubernetes did not answer: " + err.Error()
		}
		return err == nil, nil
	})
	return miss, err
}

// candidates gives the running pods of the kill's role, the oldest first.
func (s site) candidates(ctx context.Context, kill protocol.Kill) ([]corev1.Pod, error) {
	if selector := kill.Config.Selector; selector != nil {
		pods, err := s.ListPods(ctx, string(kill.Config.Namespace), string(*selector))
		return kube.Keep(pods, kube.Running), err
	}
	hasRole := kuberay.IsWorker
	if kill.Role == protocol.RoleHead {
		hasRole = kuberay.IsHead
	}
	pods, err := s.Pods(ctx)
	return kube.Keep(kube.Keep(pods, hasRole), kube.Running), err
}

// choose depends only on the seed, the kill's index and the number of candidates.
func choose(candidates, healthy []corev1.Pod, kill protocol.Kill) (corev1.Pod, *protocol.Miss) {
	if len(candidates) == 0 {
		return corev1.Pod{}, &protocol.Miss{Reason: "no " + kill.Role + " was running"}
	}
	victim := candidates[rand.New(rand.NewPCG(uint64(kill.Config.Seed), uint64(kill.Index))).IntN(len(candidates))]
	left := len(kube.Keep(healthy, func(pod corev1.Pod) bool { return pod.UID != victim.UID }))
	if floor := kill.Config.MinHealthy; kill.Role != protocol.RoleHead && left < floor {
		return corev1.Pod{}, &protocol.Miss{Reason: fmt.Sprintf("it would have left %d healthy, and min_healthy is %d", left, floor)}
	}
	return victim, nil
}

func (s site) killLog(stepID string) string { return s.run.Path("steps", stepID, "kills.log") }

func (s site) logKill(stepID, text string) error {
	if _, err := s.run.StepDir(stepID); err != nil {
		return err
	}
	return disk.Append(s.killLog(stepID), []byte(text))
}
