package nodeload

import (
	"slices"
	"time"

	"github.com/longhaul-tests/longhaul/internal/cluster/kuberay"
	"github.com/longhaul-tests/longhaul/internal/load/driver"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
)

// noticedWithin is how long Ray may go on listing a node whose pod was killed.
const noticedWithin = 2 * time.Minute

// losses tells the senders that the run's own kills took from those that died.
type losses struct {
	out     *driver.SampleWriter
	kills   kuberay.Folder
	sending *Sending
	written map[string]bool
}

func (l *losses) killedSince(node string, since time.Time) bool {
	i := slices.IndexFunc(l.sending.Nodes, func(n series.Node) bool { return n.ID == node })
	if i < 0 {
		return false
	}
	_, sent := l.kills.LastKill(l.sending.Nodes[i].IP)
	return sent.After(since)
}

// take passes on a line of a node's, unless that is dying of a kill: its own proxy
// goes down with it, and those failures say nothing about the service.
func (l *losses) take(node, line string) error {
	if l.killedSince(node, l.sending.PlacedAt) {
		return l.write(node, "")
	}
	return l.out.TakeFromNode(node, line)
}

// lose is for a node that the job has lost.
func (l *losses) lose(node, cause string) error {
	if l.killedSince(node, l.sending.PlacedAt.Add(-noticedWithin)) {
		return l.write(node, "")
	}
	return l.write(node, "the sender was lost: "+cause)
}

// loseJob says whether a kill took the head, and with it the job and all its senders.
func (l *losses) loseJob() (killed bool, err error) {
	if _, sent := l.kills.LastKill(kuberay.Head); !sent.After(l.sending.PlacedAt) {
		return false, nil
	}
	for _, node := range l.sending.Nodes {
		if err := l.write(node.ID, ""); err != nil {
			return true, err
		}
	}
	return true, nil
}

func (l *losses) write(node, fatal string) error {
	if l.written[node] {
		return nil
	}
	l.written[node] = true
	return l.out.Write(series.Sample{Kind: series.Lost, Source: node, Fatal: fatal})
}
