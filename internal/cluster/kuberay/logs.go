package kuberay

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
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

// The scripts ask only for sh and its usual companions, which any Ray image has.
const (
	// listProcesses shows Ray's actors too, since each names its process ray::NAME.
	listProcesses = `for p in /proc/[0-9]*; do [ "$p" = "/proc/$$" ] || echo "${p#/proc/} $(tr '\0\n' '  ' 2>/dev/null <"$p/cmdline" | cut -c1-200)"; done`
	// tailRayLogs reads the files that Ray writes instead of the pod's log.
	tailRayLogs = `cd /tmp/ray/session_latest/logs 2>/dev/null || exit 0
for f in gcs_server.out raylet.out raylet.err dashboard.log monitor.log serve/*.log; do
  if [ -s "$f" ]; then echo "--- $f"; tail -n %d "$f" | cut -c1-1000; fi
done`
)

// Inspect gives a pod's processes and the last lines of its logs. What cannot be had
// before ctx ends is noted in their place.
func (c Cluster) Inspect(ctx context.Context, pod corev1.Pod, lines int64) []byte {
	var text bytes.Buffer
	add := func(heading, content string, err error) {
		fmt.Fprintf(&text, "--- %s\n%s", heading, content)
		if err != nil {
			fmt.Fprintf(&text, "(not all of it could be read: %v)\n", err)
		}
	}
	// After a timeout the stream may still write, which a closed pipe refuses.
	reader, writer := io.Pipe()
	go func() {
		err := c.Exec(ctx, pod, listProcesses+"\n"+fmt.Sprintf(tailRayLogs, lines), nil, writer)
		_ = writer.CloseWithError(err)
	}()
	inside, err := io.ReadAll(reader)
	add("processes", string(inside), err)
	tail, err := c.LogText(ctx, pod, corev1.PodLogOptions{TailLines: &lines})
	add("the pod's log", tail, err)
	return text.Bytes()
}
