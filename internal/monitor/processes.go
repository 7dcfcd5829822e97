package monitor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/monitor/leak"
	"github.com/longhaul-tests/longhaul/internal/monitor/timeseries"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/result"
)

const (
	// visitsPerSecond bounds the requests for nodes' reports. A large cluster is visited in turn.
	visitsPerSecond = 4
	// staleAfter is six of an agent's reports.
	staleAfter = 30 * time.Second
	// rememberEnded is long enough for the cause of a process's end to be heard of.
	rememberEnded = longestPause + time.Minute
)

// process is one of Ray's, or a worker or replica of the run's.
type process struct {
	identity
	NodeID string `json:"node_id"`
	PID    int    `json:"pid"`
	// Created tells it from an earlier one with its pid. It is zero if a scrape found it.
	Created float64   `json:"created"`
	EndedAt time.Time `json:"ended_at,omitzero"`

	Latest usage      `json:"latest"`
	Memory leak.Trace `json:"memory"`
	Files  leak.Trace `json:"files"`
}

type usage struct {
	MemoryMB float64 `json:"memory_mb"`
	Files    float64 `json:"files"`
	CPU      float64 `json:"cpu"`
}

// identity is what a process does.
type identity struct {
	Role result.Role `json:"role"`
	// Name is a replica's deployment, an actor's class, or which of the agents or dashboards it is.
	Name string `json:"name,omitempty"`
	App  string `json:"app,omitempty"`
}

// identify goes by the actor's class, since a process's title changes with the method that it runs.
func identify(class string) identity {
	switch rest, isReplica := strings.CutPrefix(class, "ServeReplica:"); {
	case isReplica:
		app, deployment, _ := strings.Cut(rest, ":")
		return identity{Role: result.Replica, Name: deployment, App: app}
	case class == "ServeController":
		return identity{Role: result.Controller}
	case class == "ProxyActor":
		return identity{Role: result.Proxy}
	default:
		return identity{Role: result.Worker, Name: class}
	}
}

func processKey(nodeID string, pid int) string { return fmt.Sprintf("%s/%d", nodeID, pid) }

// watchProcesses asks for the reports of the nodes that have waited longest.
func (m *Monitor) watchProcesses(ctx context.Context, l *look) {
	live := slices.DeleteFunc(slices.Collect(maps.Values(m.Nodes)), func(n *node) bool { return n.Dead })
	slices.SortFunc(live, func(a, b *node) int { return cmp.Or(a.VisitedAt.Compare(b.VisitedAt), strings.Compare(a.ID, b.ID)) })
	seen := map[string]map[int]bool{}
	m.paced("reports", 0, func() {
		for _, n := range live[:min(len(live), int(visitsPerSecond*m.config.Every.Std().Seconds()))] {
			report, err := call(ctx, m, func(ctx context.Context) (ray.NodeReport, error) { return m.ray.NodeReport(ctx, n.ID) })
			n.VisitedAt = m.now
			if err != nil {
				n.FreshAt, l.partial = m.now, err // The node is not to blame.
				return
			}
			if report.Now != n.ReportedAt || report.Now == 0 {
				n.ReportedAt, n.FreshAt, seen[n.ID] = report.Now, m.now, m.takeReport(ctx, n, report)
			}
		}
	})
	for _, n := range live {
		if n.VisitedAt.Sub(n.FreshAt) >= staleAfter {
			l.ail(ailment{Node: n.Name, What: "node " + n.Name + " did not report to the dashboard"})
		}
	}
	for key, p := range m.Processes {
		pids, visited := seen[p.NodeID]
		if p.EndedAt.IsZero() && (m.node(p.NodeID).Dead || visited && p.Created != 0 && !pids[p.PID]) {
			m.end(p)
		}
		if !p.EndedAt.IsZero() && m.now.Sub(p.EndedAt) > rememberEnded {
			delete(m.Processes, key)
		}
	}
	m.noteOthers(seen)
}

// takeReport gives the pids that are in it.
func (m *Monitor) takeReport(ctx context.Context, n *node, report ray.NodeReport) map[int]bool {
	n.Machine, n.MetricsPort, n.ObjectStoreMB = report.Hostname, report.Raylet.MetricsPort, report.Raylet.ObjectStoreUsed/megabyte
	if size, err := report.Raylet.Store.Capacity.Float64(); err == nil {
		spilled, _ := report.Raylet.Store.Spilled.Float64() // Ray may leave out a zero.
		n.StoreSizeMB, n.SpilledMB = size/megabyte, spilled/megabyte
	}
	if len(report.Memory) > 1 {
		n.TotalMB, n.AvailableMB = report.Memory[0]/megabyte, report.Memory[1]/megabyte
	}
	n.DiskMB = 0
	for _, disk := range report.Disks {
		n.DiskMB = max(n.DiskMB, disk.Used/megabyte)
	}
	classes, pids := map[int]string{}, map[int]bool{}
	for _, actor := range report.Actors {
		if actor.State == "ALIVE" {
			classes[actor.PID] = actor.Class
		}
	}
	take := func(p *ray.Process, who identity) {
		if p != nil && !pids[p.PID] && p.OwnBytes() > 0 && m.isOurs(ctx, who, *p) {
			pids[p.PID] = true
			m.record(n, p.PID, p.Created, who, usage{p.OwnBytes() / megabyte, p.Files, p.CPU})
		}
	}
	take(report.GCS, identity{Role: result.GCS})
	take(report.Agent, identity{Role: result.Agent})
	if m.config.local() && report.Agent != nil { // The report leaves out the raylet, which starts the agent.
		take(m.readParent(report.Agent.PID), identity{Role: result.Raylet})
	}
	for _, worker := range report.Workers {
		who := identify(classes[worker.PID])
		if worker.Title[0] == "ray::RuntimeEnvAgent" {
			who = identity{Role: result.Agent, Name: "runtime_env"}
		}
		take(&worker, who)
	}
	return pids
}

// record adds to a process's traces. Ray keeps no count of restarts of its own processes, so a new pid is one.
func (m *Monitor) record(n *node, pid int, created float64, who identity, now usage) {
	p := m.Processes[processKey(n.ID, pid)]
	// Psutil works the start time out from the boot time, which moves when the clock is set.
	if p == nil || max(p.Created-created, created-p.Created) > 60 {
		if p == nil {
			m.noteRestart(n, who)
		}
		p = &process{NodeID: n.ID, PID: pid, Created: created}
		m.Processes[processKey(n.ID, pid)] = p
	}
	if who != (identity{Role: result.Worker}) || p.Role == "" { // An actor that has died stays what it was.
		p.identity = who
	}
	p.Latest, p.EndedAt = now, time.Time{}
	p.Memory.Add(m.seconds(m.now), now.MemoryMB)
	p.Files.Add(m.seconds(m.now), now.Files)
}

func (m *Monitor) noteRestart(n *node, who identity) {
	if !slices.Contains([]result.Role{result.GCS, result.Agent, result.Dashboard}, who.Role) {
		return
	}
	for _, earlier := range m.Processes {
		if earlier.NodeID == n.ID && earlier.identity == who && earlier.EndedAt.IsZero() {
			m.end(earlier)
			m.note(incident{Finding: who.finding(result.Crash), Verb: "was restarted", FollowsHead: who.Role == result.Dashboard}, n)
		}
	}
}

// end judges a process while its traces are there, since a restart would hide its leak.
func (m *Monitor) end(p *process) {
	p.EndedAt = m.now
	for _, w := range m.Leaks.Open {
		m.judge(p, w)
	}
}

// measure gives each role the values of its largest processes.
func (m *Monitor) measure() {
	raise := func(name string, value float64) { m.values[name] = max(m.values[name], round(value)) }
	live := 0.0
	for _, p := range m.Processes {
		if p.EndedAt.IsZero() {
			live++
			raise(timeseries.OfRole(result.MemoryMB, p.Role), p.Latest.MemoryMB)
			raise(timeseries.OfRole(result.CPU, p.Role), p.Latest.CPU)
			if p.Latest.Files > 0 {
				raise(timeseries.OfRole(result.OpenFiles, p.Role), p.Latest.Files)
			}
		}
	}
	m.Leaks.Population.Add(m.seconds(m.now), live)
	var objectStore, size, spilled float64
	for _, n := range m.Nodes {
		spilled += n.SpilledMB
		if !n.Dead && n.ReportedAt != 0 {
			objectStore += n.ObjectStoreMB
			raise(result.ObjectStoreMB, objectStore)
			raise(result.DiskMB, n.DiskMB)
			size += n.StoreSizeMB
		}
	}
	if size > 0 {
		raise(result.ObjectStorePercent, 100*objectStore/size)
		raise(result.SpilledMB, spilled)
	}
}
