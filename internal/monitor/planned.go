package monitor

import (
	"slices"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/fault"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
)

// aftermath is how long Ray may take to notice a fault from which the service has recovered.
const aftermath = 90 * time.Second

// faults are those of the run whose effects may still show.
type faults struct {
	Notices []fault.Notice `json:"notices"`
	Offset  int64          `json:"offset"`
}

func (f *faults) read(workspace string, now time.Time) {
	notices, next, _ := fault.Notices(workspace, f.Offset) // The next round reads them.
	for _, n := range notices {
		if !slices.ContainsFunc(f.Notices, func(known fault.Notice) bool { return n.Role != "" && known.Folder == n.Folder }) {
			f.Notices = append(f.Notices, n)
		}
	}
	f.Offset = next
	for i, n := range f.Notices {
		if n.Until.After(now) && disk.Exists(n.Folder.Outcome()) {
			f.Notices[i].Until = now
		}
	}
}

// expire is for a round that has listed the nodes and the actors, so that a blind time does not use up an excuse.
func (f *faults) expire(seenUpTo time.Time) {
	f.Notices = slices.DeleteFunc(f.Notices, func(n fault.Notice) bool { return seenUpTo.Sub(n.Until) > aftermath })
}

// planned says whether the run's own faults explain an incident on a node. A fault on one process explains one end.
func (m *Monitor) planned(i incident, n *node) bool {
	for k, notice := range m.Faults.Notices {
		there := notice.IP != "" && notice.IP == n.IP || notice.NodeID != "" && notice.NodeID == n.ID
		switch {
		case notice.Anything, notice.Control && i.FollowsHead, there && notice.Role == "":
			return true
		case there && !notice.Spent && notice.Role == i.Role && i.Kind == result.Crash && (i.PID == 0 || i.PID == notice.PID):
			m.Faults.Notices[k].Spent = true
			return true
		}
	}
	return m.unnamedFaults()
}

// plannedAilment lets any fault explain a sick app or a node that is quiet. A silence needs one on the head or on who is silent.
func (m *Monitor) plannedAilment(a ailment) bool {
	return m.unnamedFaults() || slices.ContainsFunc(m.Faults.Notices, func(notice fault.Notice) bool {
		return notice.Anything || notice.Control || !a.Silent || notice.Role == a.Role
	})
}

// unnamedFaults says that a step may be breaking anything, since its kind does not tell what.
func (m *Monitor) unnamedFaults() bool {
	return slices.ContainsFunc(m.course.Steps, func(s protocol.StepSpan) bool {
		return s.Traits.InjectsFaults && !s.Traits.NamesVictims && (s.To.IsZero() || m.now.Sub(s.To) < aftermath)
	})
}

// scriptHasRun says that a step which runs the test's own code has been at work since the round before.
func (m *Monitor) scriptHasRun() bool {
	return slices.ContainsFunc(m.course.Steps, func(s protocol.StepSpan) bool {
		return s.Traits.NamesMetrics && (s.To.IsZero() || s.To.After(m.At.Add(-m.config.Every.Std())))
	})
}
