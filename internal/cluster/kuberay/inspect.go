package kuberay

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
)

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
	var text, tail bytes.Buffer
	note := func(err error) {
		if err != nil {
			fmt.Fprintf(&text, "(not all of it could be read: %v)\n", err)
		}
	}
	// After a timeout, the stream may still write, so it gets a buffer of its own.
	inside := &lockedBuffer{}
	err := c.Exec(ctx, pod, listProcesses+"\n"+fmt.Sprintf(tailRayLogs, lines), nil, inside)
	text.WriteString("--- processes\n" + inside.String())
	note(err)
	err = c.ReadLog(ctx, pod, corev1.PodLogOptions{Container: pod.Spec.Containers[0].Name, TailLines: &lines}, func(_ time.Time, line string) {
		tail.WriteString(line + "\n")
	})
	text.WriteString("--- the pod's log\n" + tail.String())
	note(err)
	return text.Bytes()
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
