package monitor

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/load"
	psutil "github.com/shirou/gopsutil/v4/process"

	"github.com/longhaul-tests/longhaul/internal/ray"
)

const (
	// starvedLoad is the load for each CPU from which a healthy Ray misses its own health checks.
	starvedLoad = 5
	// starvedFor is how long Ray may take to give up on what had been starved.
	starvedFor = 90 * time.Second
)

// host is the machine of a local cluster.
type host struct {
	StarvedFrom time.Time `json:"starved_from,omitzero"`
	StarvedAt   time.Time `json:"starved_at,omitzero"`
	PeakLoad    float64   `json:"peak_load"`
	// KernelKills is the kernel's count, and KilledAt when that last rose.
	KernelKills *int      `json:"kernel_kills,omitempty"`
	KilledAt    time.Time `json:"killed_at,omitzero"`
}

func (m *Monitor) watchHost() {
	if !m.config.local() {
		return
	}
	h := &m.Host
	perCPU, kills := m.readHost()
	if perCPU >= starvedLoad {
		if h.StarvedFrom.IsZero() {
			h.StarvedFrom = m.now
		}
		h.StarvedAt, h.PeakLoad = m.now, max(h.PeakLoad, perCPU)
	}
	if h.KernelKills != nil && kills > *h.KernelKills {
		h.KilledAt = m.now
	}
	h.KernelKills = &kills
}

func (h *host) starved(now time.Time) bool { return now.Sub(h.StarvedAt) < starvedFor }

func (h *host) starvation() string {
	return fmt.Sprintf("the machine was starved of CPU, with a load of up to %.0f for each core", h.PeakLoad)
}

// kernelHasKilled says whether that has just happened for memory. Ray sees only that a process is gone.
func (h *host) kernelHasKilled(now time.Time) bool { return now.Sub(h.KilledAt) < staleAfter }

// readHost gives zero for what this system does not tell.
func readHost() (loadPerCPU float64, oomKills int) {
	average, err := load.Avg()
	if cores, _ := cpu.Counts(true); err == nil && cores > 0 {
		loadPerCPU = average.Load1 / float64(cores)
	}
	counters, _ := os.ReadFile("/proc/vmstat")
	_, count, _ := strings.Cut(string(counters), "\noom_kill ")
	_, _ = fmt.Sscan(count, &oomKills)
	return loadPerCPU, oomKills
}

// parents reads processes on this machine, each by the pid of a child.
type parents map[int]*psutil.Process

// read gives nil where the system has no /proc, or the process is gone.
func (known parents) read(child int) *ray.Process {
	if known[child] == nil {
		parent, err := (&psutil.Process{Pid: int32(child)}).Parent()
		if err != nil {
			return nil
		}
		known[child] = parent
	}
	parent := known[child]
	var mapped, resident, shared float64
	pages, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", parent.Pid))
	if _, err := fmt.Sscan(string(pages), &mapped, &resident, &shared); err != nil {
		return nil
	}
	createdMS, _ := parent.CreateTime()
	files, _ := parent.NumFDs()
	p := &ray.Process{PID: int(parent.Pid), Created: float64(createdMS) / 1000, Files: float64(files)}
	p.CPU, _ = parent.Percent(0)
	p.FullMemory.USS = (resident - shared) * float64(os.Getpagesize())
	return p
}
