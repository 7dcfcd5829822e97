package podload

import (
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/longhaul-tests/longhaul/internal/base/logtail"
	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/load/driver"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
)

const (
	// reconnectAfter is short, since a generator prints a sample each second.
	reconnectAfter = 10 * time.Second
	// overlap is how far before its last sample a successor reads a log again.
	overlap = 5 * time.Second
)

// tail follows the leader's log into the samples.
type tail struct {
	*relay
	log logtail.Follower
	// heardAt is when the last new sample came.
	heardAt time.Time
}

func (r *relay) newTail(leader corev1.Pod) *tail {
	t := &tail{relay: r, heardAt: time.Now()}
	t.log = logtail.Follower{
		Source:  kube.PodLog{Client: r.Client, Pod: leader, Numbered: driver.IsSample},
		Sink:    func(entry logtail.Entry) error { return t.take(string(leader.UID), entry) },
		Silence: reconnectAfter,
	}
	if r.out.Last.Source == string(leader.UID) {
		t.log.Cursor = kube.LogCursor(r.out.Reached().Add(-overlap))
	}
	return t
}

// follow takes lines for a while, or until the load's end.
func (t *tail) follow(ctx context.Context, while time.Duration) error {
	return t.log.Follow(ctx, while, t.out.Ended)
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

func (t *tail) take(source string, entry logtail.Entry) error {
	before := t.out.Last
	err := t.out.Take(source, strings.TrimSuffix(entry.Text, "\n"))
	if last := t.out.Last; last.Line != before.Line || last.Source != before.Source {
		t.heardAt = time.Now()
	}
	return verdict.OfMachine(err)
}
