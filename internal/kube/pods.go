package kube

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/streaming/pkg/httpstream"
)

// maxLogLine is above any sample of a load.
const maxLogLine = 4 << 20

// ListPods gives the pods that match a selector, the oldest first.
func (c *Client) ListPods(ctx context.Context, namespace, selector string) ([]corev1.Pod, error) {
	list, err := c.Core.Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(list.Items, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return list.Items, nil
}

// OwnPods gives the run's pods of a role, or with "" all.
func (c *Client) OwnPods(ctx context.Context, role string) ([]corev1.Pod, error) {
	return c.ListPods(ctx, c.Run.Namespace, c.Run.Selector(role))
}

// Running says whether a pod's first container runs. A pod that is being deleted
// still looks that way, and does not count.
func Running(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodRunning &&
		slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool {
			return s.Name == pod.Spec.Containers[0].Name && s.State.Running != nil
		})
}

// Ready says whether a service would send requests to a pod.
func Ready(pod corev1.Pod) bool {
	return Running(pod) && condition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

// Filter gives the pods for which test holds.
func Filter(pods []corev1.Pod, test func(corev1.Pod) bool) []corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return !test(pod) })
}

func condition(pod corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}

// Exec runs a script with sh in a pod's first container. Stdin may be nil.
func (c *Client) Exec(ctx context.Context, pod corev1.Pod, script string, stdin io.Reader, stdout io.Writer) error {
	address := c.streams.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("exec").
		VersionedParams(&corev1.PodExecOptions{
			Container: pod.Spec.Containers[0].Name, Command: []string{"sh", "-c", script}, Stdin: stdin != nil, Stdout: true, Stderr: true,
		}, parameters).URL()
	webSocket, err := remotecommand.NewWebSocketExecutor(c.config, "GET", address.String())
	if err != nil {
		return err
	}
	spdy, err := remotecommand.NewSPDYExecutor(c.config, "POST", address)
	if err != nil {
		return err
	}
	executor, err := remotecommand.NewFallbackExecutor(webSocket, spdy, needsSPDY)
	if err != nil {
		return err
	}
	var stderr strings.Builder
	if err = executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdin: stdin, Stdout: stdout, Stderr: &stderr}); err != nil && ctx.Err() == nil {
		return fmt.Errorf("%w %s", err, strings.TrimSpace(stderr.String()))
	}
	return err
}

// needsSPDY says whether a server or a proxy took no WebSocket.
func needsSPDY(err error) bool {
	return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
}

// ReadLog passes on each whole line of a pod's log, with the time that the kubelet gave it.
func (c *Client) ReadLog(ctx context.Context, pod corev1.Pod, options corev1.PodLogOptions, take func(at time.Time, line string)) error {
	options.Timestamps = true
	stream, err := c.streams.RESTClient().Get().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("log").
		VersionedParams(&options, parameters).Stream(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = stream.Close() }()
	for reader, line := bufio.NewReader(stream), []byte(nil); ; {
		part, err := reader.ReadSlice('\n')
		switch line = append(line, part[:min(len(part), maxLogLine-len(line))]...); {
		case errors.Is(err, bufio.ErrBufferFull):
			continue
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
		stamp, text, _ := strings.Cut(strings.TrimSuffix(string(line), "\n"), " ")
		// A line with no time is the kubelet's own, about a container that is gone.
		if at, err := time.Parse(time.RFC3339Nano, stamp); err == nil {
			take(at, text)
		}
		line = line[:0]
	}
}
