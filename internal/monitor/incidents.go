package monitor

import (
	"fmt"
	"slices"
	"time"

	"github.com/longhaul-tests/longhaul/result"
)

const (
	// mostIncidents are told apart. Later ones add to the count of the last of their kind.
	mostIncidents = 30
	// An incident is beyond doubt after settle. A missed health check may yet turn out to be a dying node.
	settle        = 5 * time.Second
	settleTimeout = 75 * time.Second
)

// incident is a death, or several of one role and name on one node.
type incident struct {
	result.Finding
	NodeID string `json:"node_id"`
	Verb   string `json:"verb"`
	Detail string `json:"detail,omitempty"`
	// Timeout says that Ray has only concluded it from a silence, which a starved machine causes too.
	Timeout bool `json:"timeout,omitempty"`
	// FollowsHead says that the loss of the head would explain it.
	FollowsHead bool `json:"-"`
	// PID is that of an actor that has ended.
	PID int `json:"-"`
}

func (who identity) finding(kind result.FindingKind) result.Finding {
	return result.Finding{Kind: kind, Role: who.Role, Name: who.Name}
}

// subject names a process or a node in a sentence.
func subject(f result.Finding) string {
	switch on := " on node " + f.Node; {
	case f.Role == "":
		return "node " + f.Node
	case f.Role == result.Replica:
		return "replica of " + f.Name + on
	case f.Role == result.Worker && f.Name != "":
		return "actor " + f.Name + on
	case f.Role == result.Worker:
		return "a worker" + on
	case f.Role == result.GCS:
		return "the GCS" + on
	case f.Name != "":
		return fmt.Sprintf("the %s (%s)%s", f.Role, f.Name, on)
	default:
		return fmt.Sprintf("the %s%s", f.Role, on)
	}
}

// note says false if the run has planned it.
func (m *Monitor) note(i incident, n *node) bool {
	if m.planned(i, n) {
		return false
	}
	i.Node, i.NodeID, i.At, i.Count = n.Name, n.ID, m.now.UTC().Round(time.Second), 1
	if i.Timeout && m.Host.starved(m.now) {
		i.Infra, i.Detail = true, i.Detail+"; "+m.Host.starvation()
	}
	for _, known := range slices.Backward(m.Incidents) {
		same := known.Role == i.Role && known.Name == i.Name && known.Node == i.Node
		if known.Kind == i.Kind && known.Minor == i.Minor && (same || len(m.Incidents) >= mostIncidents) {
			known.Count++
			if known.Infra && !i.Infra { // One that is Ray's own decides the blame.
				known.Infra, known.Verb, known.Detail = false, i.Verb, i.Detail
			}
			return true
		}
	}
	m.Incidents = append(m.Incidents, &i)
	return true
}

// forgetIncidentsOn drops the missed health checks that were the first sign of a node's end.
func (m *Monitor) forgetIncidentsOn(n *node) {
	m.Incidents = slices.DeleteFunc(m.Incidents, func(i *incident) bool {
		return i.NodeID == n.ID && i.Kind == result.Crash && i.Timeout && !i.settled(m.now)
	})
}

func (i *incident) settled(now time.Time) bool {
	if i.Kind == result.Crash && i.Timeout {
		return now.Sub(i.At) >= settleTimeout
	}
	return now.Sub(i.At) >= settle
}

func (i *incident) finding() result.Finding {
	f := i.Finding
	f.Reason = fmt.Sprintf("%s %s at %s", subject(f), i.Verb, clock(f.At))
	if f.Count > 1 {
		f.Reason = fmt.Sprintf("%s %s %d times, first at %s", subject(f), i.Verb, f.Count, clock(f.At))
	}
	if i.Detail != "" {
		f.Reason += "; " + i.Detail
	}
	return f
}

func clock(at time.Time) string { return at.UTC().Format(time.TimeOnly) + " UTC" }
