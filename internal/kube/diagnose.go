package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/longhaul-tests/longhaul/internal/kube/manifest"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

// StuckPods tracks what keeps pods from starting, from one look to the next.
type StuckPods struct {
	client *Client
	since  map[string]time.Time
}

// StuckPods gives a tracker that has seen nothing.
func (c *Client) StuckPods() *StuckPods { return &StuckPods{client: c} }

// Check gives the infrastructure error, with Kubernetes' reason, for the first pod
// that has been stuck for too long.
func (o *StuckPods) Check(ctx context.Context, pods []corev1.Pod) error {
	before := o.since
	o.since = map[string]time.Time{}
	for _, pod := range pods {
		kind, reason := Obstacle(pod)
		if kind == noObstacle {
			continue
		}
		key := fmt.Sprint(pod.UID, kind)
		o.since[key] = cmp.Or(before[key], time.Now())
		stuck := time.Since(o.since[key])
		switch {
		case kind == failingToStart && stuck < o.client.PullTimeout:
		case kind == onSilentNode && stuck < timeout.NodeNotReady:
		case kind == onSilentNode:
			return verdict.New(result.ExitLost, reason)
		case kind == unscheduled && stuck < o.client.ScheduleTimeout:
		case kind == unscheduled && stuck < timeout.NodeScaleUp && o.client.nodeIsComing(ctx, pod):
		default:
			return verdict.New(result.ExitCluster, reason)
		}
	}
	return nil
}

// ObstacleKind says how long an obstacle is borne.
type ObstacleKind int

const (
	noObstacle ObstacleKind = iota
	unscheduled
	failingToStart
	onSilentNode
	hopeless
)

// Obstacle says what outside a pod's own program keeps it from running, if anything.
func Obstacle(pod corev1.Pod) (ObstacleKind, string) {
	if pod.DeletionTimestamp != nil {
		return noObstacle, ""
	}
	if c := condition(pod, corev1.PodScheduled); c.Status == corev1.ConditionFalse {
		return unscheduled, fmt.Sprintf("the pod %s cannot be scheduled: %s: %s", pod.Name, c.Reason, c.Message)
	}
	if reason := SilentNode(pod); reason != "" {
		return onSilentNode, reason
	}
	for _, s := range Containers(pod) {
		waiting := s.State.Waiting
		if waiting == nil {
			continue
		}
		pull := fmt.Sprintf("the image %s cannot be pulled: %s: %s", s.Image, waiting.Reason, waiting.Message)
		switch waiting.Reason {
		case "InvalidImageName", "ErrImageNeverPull":
			return hopeless, pull
		case "ErrImagePull", "ImagePullBackOff", "ImageInspectError", "RegistryUnavailable", "SignatureValidationFailed":
			return failingToStart, pull
		case "CreateContainerConfigError", "CreateContainerError", "RunContainerError":
			return failingToStart, fmt.Sprintf("the pod %s cannot start: %s: %s", pod.Name, waiting.Reason, waiting.Message)
		}
	}
	return noObstacle, ""
}

// SilentNode says that a pod's node does not report, or gives "". It takes no right
// to read nodes: only the node controller marks a pod as not ready while its containers are.
func SilentNode(pod corev1.Pod) string {
	if condition(pod, corev1.PodReady).Status != corev1.ConditionFalse || condition(pod, corev1.ContainersReady).Status != corev1.ConditionTrue ||
		len(pod.Spec.ReadinessGates) > 0 {
		return ""
	}
	return fmt.Sprintf("the pod %s was lost: its node %s is not ready", pod.Name, pod.Spec.NodeName)
}

// Containers gives the status of each of a pod's.
func Containers(pod corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// kubeletsReasons are those of a pod that was evicted, or whose node shut down.
var kubeletsReasons = []string{"Evicted", "Terminated", "NodeShutdown", "Preempting"}

// Eviction says why Kubernetes or a node ended a pod, or gives "". A plain delete is no eviction.
func Eviction(pod corev1.Pod) string {
	reason, message := pod.Status.Reason, pod.Status.Message
	if c := condition(pod, corev1.DisruptionTarget); c.Status == corev1.ConditionTrue {
		reason, message = c.Reason, c.Message
	} else if pod.DeletionTimestamp != nil && !slices.Contains(kubeletsReasons, reason) || pod.Status.Phase != corev1.PodFailed && reason != "NodeLost" {
		return ""
	}
	for _, s := range pod.Status.ContainerStatuses {
		// This is how a container looks after its node has restarted.
		if end := s.State.Terminated; reason == "" && end != nil && (end.Reason == "Unknown" || end.Reason == "ContainerStatusUnknown") {
			reason, message = end.Reason, "its node lost track of it"
		}
	}
	if reason == "" {
		return ""
	}
	return fmt.Sprintf("the pod %s was lost: %s: %s", pod.Name, reason, message)
}

// OutgrewItsMemory says whether the kubelet evicted a pod for using more than the test had asked for.
func OutgrewItsMemory(pod corev1.Pod) bool {
	container, eviction := Main(pod), Eviction(pod)
	return !container.Resources.Requests.Memory().IsZero() && pod.Annotations[manifest.GuessedAnnotation] == "" &&
		strings.Contains(eviction, "low on resource: memory") && strings.Contains(eviction, "Container "+container.Name+" was using")
}

// Crash is the end of a container that nobody asked for.
type Crash struct {
	Container string
	corev1.ContainerStateTerminated
	// Restarted says that the container's log is the previous one.
	Restarted bool
}

// CrashOf gives the crash of a pod's main container, or else of another, or nil.
// An exit with 0 counts only once the container is restarted.
func CrashOf(pod corev1.Pod) *Crash {
	if pod.DeletionTimestamp != nil {
		return nil
	}
	var found *Crash
	for _, s := range Containers(pod) {
		if found != nil && s.Name != Main(pod).Name {
			continue
		}
		if end := s.State.Terminated; end != nil && end.ExitCode != 0 {
			found = &Crash{s.Name, *end, false}
		} else if end := s.LastTerminationState.Terminated; end != nil {
			found = &Crash{s.Name, *end, s.State.Waiting == nil}
		}
	}
	return found
}

// NotItsOwn says whether the runtime or the node ended the container, not its program.
func (c Crash) NotItsOwn() bool {
	return slices.Contains([]string{"StartError", "ContainerCannotRun", "Unknown", "ContainerStatusUnknown"}, c.Reason)
}

// Describe words a crash, with the gist of the container's last lines.
func (c *Client) Describe(ctx context.Context, pod corev1.Pod, crash Crash, gist func(string) string) string {
	ctx, cancel := context.WithTimeout(ctx, timeout.KubernetesCall)
	defer cancel()
	options := corev1.PodLogOptions{Container: crash.Container, Previous: crash.Restarted, TailLines: new(int64(60))}
	tail, _ := c.LogText(ctx, pod, options) // The exit code says the rest.
	text := fmt.Sprintf("the container %s of the pod %s exited with %d (%s)", crash.Container, pod.Name, crash.ExitCode, crash.Reason)
	if detail := cmp.Or(crash.Message, gist(tail)); detail != "" {
		text += ": " + detail
	}
	return text
}

func (c *Client) eventsOf(ctx context.Context, namespace string, uid types.UID) []corev1.Event {
	list, err := c.Core.Events(namespace).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(uid)})
	if err != nil {
		return nil // Events only add detail.
	}
	return list.Items
}

func (c *Client) nodeIsComing(ctx context.Context, pod corev1.Pod) bool {
	return slices.ContainsFunc(c.eventsOf(ctx, pod.Namespace, pod.UID), func(e corev1.Event) bool {
		return e.Reason == "TriggeredScaleUp" || e.Reason == "Nominated"
	})
}

// LastWarning gives an object's latest warning, or "".
func (c *Client) LastWarning(ctx context.Context, object metav1.Object) string {
	warnings := slices.DeleteFunc(c.eventsOf(ctx, object.GetNamespace(), object.GetUID()), func(e corev1.Event) bool { return e.Type != corev1.EventTypeWarning })
	if len(warnings) == 0 {
		return ""
	}
	last := slices.MaxFunc(warnings, func(a, b corev1.Event) int { return EventTime(a).Compare(EventTime(b)) })
	return last.Reason + ": " + last.Message
}

// EventTime is when an event last happened, in whichever field its sender uses.
func EventTime(e corev1.Event) time.Time {
	if e.Series != nil {
		return e.Series.LastObservedTime.Time
	}
	return cmp.Or(e.LastTimestamp.Time, e.EventTime.Time, e.CreationTimestamp.Time)
}

// Awaited words why a pod is not running yet.
func (c *Client) Awaited(ctx context.Context, pod corev1.Pod) string {
	if _, reason := Obstacle(pod); reason != "" {
		return reason
	}
	return strings.TrimSuffix(fmt.Sprintf("the pod %s is %s: %s", pod.Name, pod.Status.Phase, c.LastWarning(ctx, &pod)), ": ")
}
