package monitor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/monitor/leak"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/result"
)

// watchMemoryKills finds the workers that Ray has killed, whose tasks it then retries in silence.
func (m *Monitor) watchMemoryKills(ctx context.Context) {
	if m.Host.kernelHasKilled(m.now) {
		crashed, _ := call(ctx, m, m.ray.CrashedWorkers) // The next round asks again.
		for _, worker := range crashed {
			if m.Host.KilledAt.Sub(time.UnixMilli(worker.EndMS)).Abs() < m.config.Every.Std()+staleAfter/2 {
				m.noteWorkersKill(worker)
			}
		}
	}
	if slices.Contains(m.config.Wanted, result.WorkerCrashes) {
		m.paced("crashed workers", 15*time.Second, func() {
			if crashed, err := call(ctx, m, m.ray.CrashedWorkers); err == nil {
				m.values[result.WorkerCrashes] = float64(len(slices.DeleteFunc(crashed, func(w ray.Worker) bool { return w.EndMS < m.Began.UnixMilli() })))
			}
		})
	}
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
			if !first {
				m.noteWorkersKill(worker)
			}
			m.KilledForMemory[processKey(worker.NodeID, worker.PID)] = true
		}
	})
}

func (m *Monitor) noteWorkersKill(worker ray.Worker) {
	if p := m.Processes[processKey(worker.NodeID, worker.PID)]; p != nil {
		m.noteMemoryKill(p.identity, m.node(worker.NodeID), worker.PID)
	} else if !m.config.shared() {
		m.noteMemoryKill(identity{Role: result.Worker}, m.node(worker.NodeID), worker.PID)
	}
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
	if others := min(n.OthersMB[0], n.OthersMB[1]); others > n.TotalMB/2 {
		kill.Infra = true
		kill.Detail = strings.TrimPrefix(fmt.Sprintf("%s; other programs had taken %s of the machine's %s", kill.Detail, size(others), size(n.TotalMB)), "; ")
	}
	return m.note(kill, n)
}

// noteOthers works out the memory in use that is neither Ray's nor the run's. The workers' figures lag behind
// the machine's, so one that has just grown looks like another program. Hence two looks must agree.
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
