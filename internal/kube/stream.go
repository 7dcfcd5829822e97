package kube

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
)

// Dial connects to a port of a pod: directly from inside the cluster, and else
// through the API server. There each connection is a port-forward of its own,
// since a shared one ends with the first connection that fails.
func (c *Client) Dial(ctx context.Context, pod corev1.Pod, port int) (net.Conn, error) {
	if c.Inside() {
		return (&net.Dialer{Timeout: 5 * time.Second}).DialContext(ctx, "tcp", net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(port)))
	}
	// client-go's dialers take no context.
	type dialed struct {
		conn net.Conn
		err  error
	}
	ctx, cancel := context.WithTimeout(ctx, timeout.KubernetesCall)
	defer cancel()
	done := make(chan dialed)
	go func() {
		conn, err := c.forward(pod, port)
		select {
		case done <- dialed{conn, err}:
		case <-ctx.Done():
			if err == nil {
				_ = conn.Close()
			}
		}
	}()
	select {
	case d := <-done:
		return d.conn, d.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *Client) forward(pod corev1.Pod, port int) (net.Conn, error) {
	address := c.streams.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("portforward").URL()
	transport, upgrader, err := spdy.RoundTripperFor(c.config)
	if err != nil {
		return nil, err
	}
	webSocket, err := portforward.NewSPDYOverWebsocketDialerForStreaming(address, c.config)
	if err != nil {
		return nil, err
	}
	plain := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, address)
	tunnel, _, err := portforward.NewFallbackDialerForStreaming(webSocket, plain, needsSPDY).Dial(portforward.PortForwardProtocolV1Name)
	if err != nil {
		return nil, err
	}
	var streams [2]httpstream.Stream
	for i, kind := range []string{corev1.StreamTypeError, corev1.StreamTypeData} {
		headers := http.Header{}
		headers.Set(corev1.StreamType, kind)
		headers.Set(corev1.PortHeader, strconv.Itoa(port))
		headers.Set(corev1.PortForwardRequestIDHeader, "0")
		if streams[i], err = tunnel.CreateStream(headers); err != nil {
			_ = tunnel.Close()
			return nil, err
		}
	}
	near, far := net.Pipe()
	hangUp := func() { _, _ = far.Close(), tunnel.Close() }
	// The kubelet reports a refused connection on this stream, and may leave the other open.
	go func() {
		if complaint, _ := io.ReadAll(streams[0]); len(complaint) > 0 {
			time.AfterFunc(time.Second, hangUp) // A reply may still be on its way.
		}
	}()
	go Splice(far, streams[1], hangUp)
	return near, nil
}

// Splice copies both ways, and calls hangUp when either side has ended.
func Splice(a, b io.ReadWriter, hangUp func()) {
	go func() {
		_, _ = io.Copy(a, b) // However it ends, the other side learns it from the hang-up.
		hangUp()
	}()
	_, _ = io.Copy(b, a)
	hangUp()
}

// Exec runs a script with sh in a pod's main container. Stdin may be nil.
func (c *Client) Exec(ctx context.Context, pod corev1.Pod, script string, stdin io.Reader, stdout io.Writer) error {
	return c.ExecIn(ctx, pod, Main(pod).Name, script, stdin, stdout)
}

// ExecIn is Exec in any container.
func (c *Client) ExecIn(ctx context.Context, pod corev1.Pod, container, script string, stdin io.Reader, stdout io.Writer) error {
	address := c.streams.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("exec").
		VersionedParams(&corev1.PodExecOptions{
			Container: container, Command: []string{"sh", "-c", script}, Stdin: stdin != nil, Stdout: true, Stderr: true,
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
