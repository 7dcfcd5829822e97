package monitor

import (
	"slices"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/fault"
	"github.com/longhaul-tests/longhaul/internal/protocol"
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
	f.Notices, f.Offset = append(f.Notices, notices...), next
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

// planned says whether the run's own faults explain an incident on a node.
func (m *Monitor) planned(i incident, n *node) bool {
	return m.unnamedFaults() || slices.ContainsFunc(m.Faults.Notices, func(notice fault.Notice) bool {
		return notice.IP != "" && notice.IP == n.IP || notice.Control && i.FollowsHead
	})
}

// plannedAilment lets any fault explain a sick app or a node that is quiet, and only the loss of the head a silence.
func (m *Monitor) plannedAilment(a ailment) bool {
	return m.unnamedFaults() || slices.ContainsFunc(m.Faults.Notices, func(notice fault.Notice) bool { return notice.Control || !a.Silent })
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
