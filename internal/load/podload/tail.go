package podload

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/load/driver"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
)

const (
	// reconnectAfter is the silence after which a stream is taken for dead.
	reconnectAfter = 10 * time.Second
	// overlap is how far before its last sample a successor reads a log again.
	overlap = 5 * time.Second
)

// tail follows the leader's log into the samples.
type tail struct {
	*relay
	pod corev1.Pod
	// readTo is the kubelet's time of the last line, and heardAt when the last new sample came.
	readTo, heardAt time.Time

	// lines is the open stream, or nil.
	lines    chan logLine
	hangUp   context.CancelFunc
	openedAt time.Time
}

type logLine struct {
	at   time.Time
	text string
}

func (r *relay) newTail(leader corev1.Pod) *tail {
	t := &tail{relay: r, pod: leader, heardAt: time.Now()}
	if r.out.Last.Source == string(leader.UID) {
		t.readTo = r.out.Reached().Add(-overlap)
	}
	return t
}

// follow takes lines for a while, or until the load's end.
func (t *tail) follow(ctx context.Context, while time.Duration) error {
	if time.Since(t.heardAt) > reconnectAfter && time.Since(t.openedAt) > reconnectAfter {
		t.close()
	}
	if t.lines == nil {
		t.open(ctx)
	}
	for over := time.After(while); !t.out.Ended(); {
		select {
		case <-over:
			return nil
		case line, open := <-t.lines:
			if !open {
				t.close()
			} else if err := t.take(line); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *tail) open(ctx context.Context) {
	ctx, t.hangUp = context.WithCancel(ctx)
	lines, options := make(chan logLine), corev1.PodLogOptions{Follow: true, SinceTime: kube.Since(t.readTo)}
	t.lines, t.openedAt = lines, time.Now()
	go func() {
		defer close(lines)
		_ = t.ReadLog(ctx, t.pod, options, func(at time.Time, text string) { // However it ends, it is opened again.
			select {
			case lines <- logLine{at, text}:
			case <-ctx.Done():
			}
		})
	}()
}

func (t *tail) close() {
	if t != nil && t.lines != nil {
		t.hangUp()
		t.lines = nil
	}
}

// readRest takes all that the log has by now.
func (t *tail) readRest(ctx context.Context) error {
	t.close()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var takeErr error
	err := t.ReadLog(ctx, t.pod, corev1.PodLogOptions{SinceTime: kube.Since(t.readTo)}, func(at time.Time, text string) {
		takeErr = cmp.Or(takeErr, t.take(logLine{at, text}))
	})
	return cmp.Or(takeErr, err)
}

// take knows a sample that comes again by its number, and any other line by its time.
func (t *tail) take(line logLine) error {
	fresh, before := line.at.After(t.readTo), t.out.Last
	if fresh {
		t.readTo = line.at
	} else if !driver.IsSample(line.text) {
		return nil
	}
	err := t.out.Take(string(t.pod.UID), line.text)
	if last := t.out.Last; last.Line != before.Line || last.Source != before.Source {
		t.heardAt = time.Now()
	}
	return verdict.OfMachine(err)
}
