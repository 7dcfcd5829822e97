package monitor

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/monitor/leak"
	"github.com/longhaul-tests/longhaul/result"
)

// watchMemoryKills finds the workers that Ray has killed, whose tasks it then retries in silence.
func (m *Monitor) watchMemoryKills(ctx context.Context) {
	m.paced("workers", 15*time.Second, func() {
		killed, err := call(ctx, m, m.ray.KilledForMemory)
		if err != nil {
			return // Ray keeps the list, so the next look has them.
		}
		first := m.KilledForMemory == nil
		if first {
			m.KilledForMemory = map[string]bool{}
		}
		for _, worker := range killed {
			key := processKey(worker.NodeID, worker.PID)
			switch p := m.Processes[key]; {
			case first:
			case p != nil:
				m.noteMemoryKill(p.identity, m.node(worker.NodeID), worker.PID)
			case !m.config.shared():
				m.noteMemoryKill(identity{Role: result.Worker}, m.node(worker.NodeID), worker.PID)
			}
			m.KilledForMemory[key] = true
		}
	})
}

// noteMemoryKill counts a process once, though Ray lists it as a worker and as an actor.
func (m *Monitor) noteMemoryKill(who identity, n *node, pid int) bool {
	key := processKey(n.ID, pid)
	if m.KilledForMemory[key] {
		return true
	}
	if m.KilledForMemory != nil {
		m.KilledForMemory[key] = true
	}
	kill := incident{Finding: who.finding(result.OOMKill), Verb: "was killed for memory", Detail: m.growthOf(n, pid)}
	if others := m.takenByOthers(n); others > n.TotalMB/2 {
		kill.Infra = true
		kill.Detail = strings.TrimPrefix(fmt.Sprintf("%s; other programs had taken %s of the machine's %s", kill.Detail, size(others), size(n.TotalMB)), "; ")
	}
	return m.note(kill, n)
}

// takenByOthers is the memory in use on a node's machine that is neither Ray's nor the run's. The
// workers' figures lag behind the machine's, so one that has just grown would count as another program.
// Hence the least is taken since the reports before.
func (m *Monitor) takenByOthers(n *node) float64 { return min(n.OthersMB[0], n.OthersMB[1]) }

// noteOthers is for a node whose report has just been taken.
func (m *Monitor) noteOthers(visited map[string]map[int]bool) {
	ours := map[string]float64{}
	for _, p := range m.Processes {
		if p.EndedAt.IsZero() {
			ours[m.node(p.NodeID).Machine] += p.Latest.MemoryMB
		}
	}
	for _, n := range m.Nodes {
		ours[n.Machine] += n.ObjectStoreMB
	}
	for id := range visited {
		if n := m.Nodes[id]; m.now.Sub(n.OthersAt) >= staleAfter {
			others := n.TotalMB - n.AvailableMB - ours[n.Machine]
			if n.OthersAt.IsZero() {
				n.OthersMB[1] = others
			}
			n.OthersAt, n.OthersMB = m.now, [2]float64{n.OthersMB[1], others}
		}
	}
}

// growthOf words how a process had been growing, if it had.
func (m *Monitor) growthOf(n *node, pid int) string {
	p := m.Processes[processKey(n.ID, pid)]
	if p == nil {
		return ""
	}
	if trend, _ := leak.Fit(p.Memory.Points); trend.Growth >= leak.MemoryMB.Noted {
		return fmt.Sprintf("it had grown %s an hour, to %s", size(trend.PerHour), size(p.Latest.MemoryMB))
	}
	if first := p.Memory.At(0); p.Latest.MemoryMB-first >= leak.MemoryMB.Fails {
		return fmt.Sprintf("it had grown from %s to %s", size(first), size(p.Latest.MemoryMB))
	}
	return ""
}

func size(mb float64) string {
	switch {
	case mb >= 1000:
		return fmt.Sprintf("%.1f GB", mb/1000)
	case mb >= 10:
		return fmt.Sprintf("%.0f MB", mb)
	default:
		return fmt.Sprintf("%.2g MB", mb)
	}
}
