package kube

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/logtail"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
)

// maxLogLine is above any sample of a load.
const maxLogLine = 4 << 20

// ReadLog passes on each whole line of a pod's log, by default its main container's, with the time that the kubelet gave it.
func (c *Client) ReadLog(ctx context.Context, pod corev1.Pod, options corev1.PodLogOptions, take func(at time.Time, line string)) error {
	options.Timestamps, options.Container = true, cmp.Or(options.Container, Main(pod).Name)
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

// LogText gives the lines that ReadLog got, even if it then failed.
func (c *Client) LogText(ctx context.Context, pod corev1.Pod, options corev1.PodLogOptions) (string, error) {
	var text strings.Builder
	err := c.ReadLog(ctx, pod, options, func(_ time.Time, line string) { text.WriteString(line + "\n") })
	return text.String(), err
}

// PodLog is a container's log as a logtail.Source. Its cursor is a LogCursor.
type PodLog struct {
	Client *Client
	Pod    corev1.Pod
	// Options choose the container.
	Options corev1.PodLogOptions
	// Numbered, if set, picks the lines that the reader knows again by itself. Two lines may
	// have the same time, so such a line is passed on even if it may have been before.
	Numbered func(line string) bool
}

// LogCursor is the position of the line that the kubelet got at a time. The zero time is the log's start.
func LogCursor(at time.Time) int64 {
	if at.Before(time.Unix(0, 0)) {
		return 0
	}
	return at.UnixNano()
}

// Read passes on one line in each entry.
func (l PodLog) Read(ctx context.Context, cursor int64, follow bool, take func(logtail.Entry)) error {
	l.Options.Follow = follow
	if cursor > 0 {
		l.Options.SinceTime = &metav1.Time{Time: time.Unix(0, cursor)} // Kubernetes rounds it down to a second.
	}
	return l.Client.ReadLog(ctx, l.Pod, l.Options, func(at time.Time, line string) {
		if LogCursor(at) > cursor || l.Numbered != nil && l.Numbered(line) {
			take(logtail.Entry{Text: line + "\n", Position: LogCursor(at)})
		}
	})
}

// Archive is a folder that takes the logs of a run's pods, and its events, as files that only grow.
type Archive string

const eventsFile = "events.log"

// archiveCursor has the time of the last line or event that was taken, by container or by event.
type archiveCursor struct {
	Logs   map[string]time.Time `json:"logs"`
	Events map[string]time.Time `json:"events"`
}

// Files maps a heading to the path of each file.
func (a Archive) Files() map[string]string {
	files := map[string]string{}
	entries, _ := os.ReadDir(string(a)) // There is none before the first save.
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			files[entry.Name()] = filepath.Join(string(a), entry.Name())
		}
	}
	return files
}

// Append adds to one of the files.
func (a Archive) Append(name string, text []byte) error {
	if len(text) == 0 {
		return nil
	}
	if err := disk.Mkdir(string(a)); err != nil {
		return err
	}
	return disk.Append(filepath.Join(string(a), name), text)
}

// Save adds what is new in the pods' logs, and the run's events. A log that cannot
// be read now is left for the next call.
func (a Archive) Save(ctx context.Context, c *Client, pods []corev1.Pod) error {
	if err := disk.Mkdir(string(a)); err != nil {
		return err
	}
	lock, err := disk.Lock(ctx, filepath.Join(string(a), ".lock"))
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	path := filepath.Join(string(a), ".cursor.json")
	cursor := archiveCursor{Logs: map[string]time.Time{}}
	if _, err := disk.ReadJSON(path, &cursor); err != nil {
		return err
	}
	errs := []error{a.saveEvents(ctx, c, &cursor)}
	for _, pod := range pods {
		for _, s := range Containers(pod) {
			log := PodLog{Client: c, Pod: pod, Options: corev1.PodLogOptions{Container: s.Name}}
			if s.RestartCount > 0 {
				previous := log
				previous.Options.Previous = true
				errs = append(errs, a.saveLog(ctx, previous, cursor.Logs))
			}
			if s.ContainerID != "" {
				errs = append(errs, a.saveLog(ctx, log, cursor.Logs))
			}
		}
	}
	return errors.Join(append(errs, disk.WriteJSON(path, cursor))...)
}

func (a Archive) saveLog(ctx context.Context, log PodLog, cursors map[string]time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, timeout.KubernetesCall)
	defer cancel()
	var text bytes.Buffer
	name := log.Pod.Name + "." + log.Options.Container + ".log"
	_ = log.Read(ctx, LogCursor(cursors[name]), false, func(entry logtail.Entry) { // The lines that came are kept.
		at := time.Unix(0, entry.Position).UTC()
		fmt.Fprintf(&text, "%s %s", at.Format(timeFormat), entry.Text)
		if at.After(cursors[name]) {
			cursors[name] = at
		}
	})
	return a.Append(name, text.Bytes())
}

const timeFormat = "2006-01-02T15:04:05.000Z"

// saveEvents knows the run's events by the names of their objects, since events have no labels.
func (a Archive) saveEvents(ctx context.Context, c *Client, cursor *archiveCursor) error {
	list, err := c.Core.Events(c.Run.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil // The next call has them too.
	}
	slices.SortStableFunc(list.Items, func(a, b corev1.Event) int { return EventTime(a).Compare(EventTime(b)) })
	var text bytes.Buffer
	seen := map[string]time.Time{}
	for _, e := range list.Items {
		about, at := e.InvolvedObject, EventTime(e)
		if !strings.HasPrefix(about.Name, c.Run.Name) {
			continue
		}
		seen[string(e.UID)] = at
		if at.After(cursor.Events[string(e.UID)]) {
			fmt.Fprintf(&text, "%s %s %s/%s %s: %s\n", at.UTC().Format(timeFormat), cmp.Or(e.Type, "Normal"), about.Kind, about.Name, e.Reason, e.Message)
		}
	}
	cursor.Events = seen
	return a.Append(eventsFile, text.Bytes())
}
