package monitor

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/result"
)

// tenants tells the run's apps and jobs from other people's on a shared cluster.
type tenants struct {
	// Jobs has Ray's ids of the run's.
	Jobs     []string  `json:"jobs"`
	ListedAt time.Time `json:"listed_at"`
	// Others says that somebody else's replica, actor or task has been seen.
	Others bool `json:"others"`
}

func (m *Monitor) readApps() {
	if apps, err := machine.Workspace(m.config.Workspace).Apps(); err == nil {
		m.apps = apps
	}
}

func (m *Monitor) ownsApp(name string) bool {
	return !m.config.shared() || slices.Contains(m.apps, name)
}

// isOurs is true of Ray's own processes too, which serve everybody.
func (m *Monitor) isOurs(ctx context.Context, who identity, p ray.Process) bool {
	ours := true
	switch {
	case !m.config.shared():
	case who.Role == result.Replica:
		ours = m.ownsApp(who.App)
		// The run's own app looks like another's while it is being deployed.
		m.Tenants.Others = m.Tenants.Others || !ours && len(m.Leaks.Open) > 0
	case who.Role == result.Worker:
		ours = m.ownsJob(ctx, p.Job)
		busy := p.Title[0] != "ray::IDLE" && who.Name != "JobSupervisor"
		m.Tenants.Others = m.Tenants.Others || !ours && busy && p.Job != "" && m.Tenants.ListedAt.Equal(m.now)
	}
	return ours
}

func (m *Monitor) ownsJob(ctx context.Context, job string) bool {
	if !slices.Contains(m.Tenants.Jobs, job) && m.now.Sub(m.Tenants.ListedAt) >= 15*time.Second {
		m.Tenants.ListedAt = m.now
		list := func(ctx context.Context) (map[string]string, error) { return m.ray.Drivers(ctx, m.config.JobPrefix) }
		if drivers, err := call(ctx, m, list); err == nil {
			m.Tenants.Jobs = slices.Collect(maps.Values(drivers))
		}
	}
	return job != "" && slices.Contains(m.Tenants.Jobs, job)
}
