package podload

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/longhaul-tests/longhaul/internal/base/logtail"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/load/driver"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

const lookEvery = time.Second

// podSet is one set of pods, from its making to the load's end or its loss.
type podSet struct {
	*relay
	stuck *kube.StuckPods
	began time.Time

	// names are the pods that have been made, the leader first.
	names       []string
	leaderUID   types.UID
	provisioned bool
	// tail is set once every pod runs.
	tail *tail
	// finishSent is the finish request that the leader has.
	finishSent string
}

// run gives why the pods were lost, or "" once the load has ended.
func (s *podSet) run(ctx context.Context) (string, error) {
	defer func() { s.tail.close() }()
	for {
		loss, err := s.look(ctx)
		switch {
		case s.out.Ended():
			return "", nil
		case loss != "" || verdict.Has(err):
			return loss, err
		case kube.Refused(err):
			return "", verdict.Newf(result.ExitCluster, "cannot run the load's pods: %v", err)
		case err != nil:
			fmt.Println("trying again:", err)
		}
		if s.tail == nil {
			poll.Sleep(ctx, lookEvery/2)
		} else if err := s.tail.log.Follow(ctx, lookEvery, s.out.Ended); err != nil {
			return "", err
		}
		// Pods that have not begun by the window's end never will, and those out of reach cannot say so.
		at, grace, known := s.out.WindowEnd(s.job)
		if known && !s.out.Ended() && (time.Since(at) > grace+timeout.LoadPodEnd || time.Now().After(at) && !s.sending()) {
			return "", verdict.OfMachine(s.out.End(at))
		}
	}
}

func (s *podSet) sending() bool {
	return s.tail != nil || s.leaderUID == "" || s.out.Last.Source == string(s.leaderUID)
}

// look makes what is still to be made, and checks on the rest.
func (s *podSet) look(ctx context.Context) (loss string, err error) {
	if s.leaderUID == "" {
		made, err := s.Create(ctx, s.leader())
		if err != nil {
			return "", err
		}
		s.names, s.leaderUID = []string{made.GetName()}, made.GetUID()
	}
	pods, err := s.ListPods(ctx, s.Run.Namespace, s.selector())
	if err != nil || s.out.Ended() {
		return "", err
	}
	pods = kube.Filter(pods, func(pod corev1.Pod) bool { return slices.Contains(s.names, pod.Name) })
	at := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.UID == s.leaderUID })
	if at < 0 {
		return "the pod " + s.names[0] + " was deleted", nil
	}
	leader := pods[at]
	if loss, err := s.checkPods(ctx, leader, pods); loss != "" || err != nil {
		return s.readToEnd(ctx, leader, loss, err)
	}
	switch {
	case !kube.Running(leader) || leader.Status.PodIP == "":
		return "", nil
	case !s.provisioned:
		err := s.provision(ctx, leader)
		s.provisioned = err == nil
		return "", err
	case s.tail == nil && len(kube.Filter(pods, kube.Running)) == len(pods):
		s.tail = s.newTail(ctx, leader)
	case s.tail != nil && time.Since(s.tail.heardAt) > timeout.LoadPodSilence:
		if err := s.tail.readRest(ctx); err != nil || time.Since(s.tail.heardAt) < timeout.LoadPodSilence {
			return "", transient(err)
		}
		return fmt.Sprintf("they printed no sample for %s", step.Duration(timeout.LoadPodSilence)), nil
	}
	return "", s.passFinish(ctx, leader)
}

// readToEnd reads the rest of the leader's log, which may well hold the load's end.
// A leader that has completed is not given up without it.
func (s *podSet) readToEnd(ctx context.Context, leader corev1.Pod, loss string, broken error) (string, error) {
	if leader.Status.Phase == corev1.PodPending || kube.SilentNode(leader) != "" {
		return loss, broken
	}
	if s.tail == nil {
		s.tail = s.newTail(ctx, leader)
	}
	if err := s.tail.readRest(ctx); err != nil && kube.Completed(leader) && !kube.Refused(err) {
		return "", err
	}
	if kube.Completed(leader) && !s.out.Ended() {
		s.tail.readJournal(ctx)
	}
	if fault, ok := errors.AsType[locustfileError](broken); ok && !s.out.Ended() {
		return "", s.out.FailLocustfile(string(fault))
	}
	return loss, broken
}

// locustfileError describes a pod that the locustfile has ended. That fails the load, and new pods would not help.
type locustfileError string

func (e locustfileError) Error() string { return string(e) }

// transient keeps an error about a pod that may just have gone from ending the load.
func transient(err error) error {
	if err == nil || verdict.Has(err) {
		return err
	}
	return fmt.Errorf("%s", err.Error())
}

// provision gives a leader that runs what it waits for: its binary, or its workers.
func (s *podSet) provision(ctx context.Context, leader corev1.Pod) error {
	if s.copiesBinary() && s.out.Last.Source != string(leader.UID) {
		fmt.Println("copying longhaul into the load's pod")
		err := s.copyBinary(ctx, leader)
		if err != nil && !verdict.Has(err) && time.Since(s.began) > timeout.LoadPodStart {
			return verdict.Newf(result.ExitTool, "cannot copy longhaul into the pod %s: %v", leader.Name, err)
		}
		return transient(err)
	}
	for _, pod := range s.followers(leader) {
		if _, err := s.Create(ctx, pod); err != nil {
			return err
		}
		s.names = append(s.names, pod.Name)
	}
	return nil
}

// checkPods tells a loss, which new pods mend, from an error that they would repeat.
func (s *podSet) checkPods(ctx context.Context, leader corev1.Pod, pods []corev1.Pod) (loss string, err error) {
	if len(pods) < len(s.names) {
		return "one of Locust's workers was deleted", nil
	}
	var broken error
	for _, pod := range append([]corev1.Pod{leader}, pods...) {
		const signalled = 128
		crash := kube.CrashOf(pod)
		if crash != nil && crash.Container != kube.Main(pod).Name && pod.Status.Phase != corev1.PodFailed {
			crash = nil // It is a sidecar's.
		}
		switch {
		case kube.Eviction(pod) != "":
			return kube.Eviction(pod), nil
		case kube.SilentNode(pod) != "":
			return kube.SilentNode(pod), nil
		case pod.DeletionTimestamp != nil:
			return "the pod " + pod.Name + " was deleted", nil
		case crash != nil && crash.ExitCode > signalled:
			return s.Describe(ctx, pod, *crash, func(string) string { return "" }), nil
		case broken != nil:
		case crash != nil && s.driver.LocustfileError(s.job, int(crash.ExitCode)) != nil:
			broken = locustfileError(s.Describe(ctx, pod, *crash, s.driver.LocustfileError(s.job, int(crash.ExitCode))))
		case crash != nil:
			broken = verdict.New(result.ExitTool, "the load generator failed: "+s.Describe(ctx, pod, *crash, ray.LastWords))
		case kube.Completed(pod) && pod.UID == leader.UID:
			broken = verdict.Newf(result.ExitTool, "the load generator in the pod %s ended before the window did", pod.Name)
		case pod.Status.Phase == corev1.PodPending:
			awaited := s.Awaited(ctx, pod)
			fmt.Println("starting the load:", awaited)
			if time.Since(s.began) > timeout.LoadPodStart {
				broken = verdict.Newf(result.ExitClusterTimeout, "the load's pods did not start within %s: %s",
					step.Duration(timeout.LoadPodStart), awaited)
			}
		}
	}
	if broken != nil {
		return "", broken
	}
	return "", s.stuck.Check(ctx, pods)
}

func (s *podSet) passFinish(ctx context.Context, leader corev1.Pod) error {
	request, err := os.ReadFile(s.out.Folder.StopPath())
	if err != nil || string(request) == s.finishSent {
		return nil // It has not been asked for.
	}
	annotations := map[string]string{finishAnnotation: string(request)}
	patch, _ := json.Marshal(map[string]any{"metadata": map[string]any{"annotations": annotations}}) // It is only text.
	if _, err := s.Core.Pods(leader.Namespace).Patch(ctx, leader.Name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return transient(err)
	}
	s.finishSent = string(request)
	return nil
}

const (
	// reconnectAfter is short, since a generator prints a sample each second.
	reconnectAfter = 10 * time.Second
	// overlap is how far before its last sample a successor reads a log again.
	overlap = 5 * time.Second
)

// tail follows the leader's log into the samples.
type tail struct {
	*relay
	leader corev1.Pod
	log    logtail.Follower
	// heardAt is when the last new sample came.
	heardAt time.Time
}

func (r *relay) newTail(ctx context.Context, leader corev1.Pod) *tail {
	t := &tail{relay: r, leader: leader, heardAt: time.Now()}
	t.log = logtail.Follower{
		Source:  kube.PodLog{Client: r.Client, Pod: leader, Numbered: driver.IsSample},
		Sink:    func(entry logtail.Entry) error { return t.take(ctx, entry) },
		Silence: reconnectAfter,
	}
	if r.out.Last.Source == string(leader.UID) {
		t.log.Cursor = kube.LogCursor(r.out.Reached().Add(-overlap))
	}
	return t
}

func (t *tail) close() {
	if t != nil {
		t.log.Close()
	}
}

// readRest takes all that the log has by now.
func (t *tail) readRest(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, timeout.LoadPodLog)
	defer cancel()
	return t.log.Drain(ctx)
}

func (t *tail) take(ctx context.Context, entry logtail.Entry) error {
	before, source := t.out.Last, string(t.leader.UID)
	if t.out.SkipsAhead(source, entry.Text) {
		t.readJournal(ctx)
	}
	err := t.out.Take(source, strings.TrimSuffix(entry.Text, "\n"))
	if last := t.out.Last; last.Line != before.Line || last.Source != before.Source {
		t.heardAt = time.Now()
	}
	return verdict.OfMachine(err)
}
