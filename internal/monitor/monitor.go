// Package monitor watches the inside of a cluster for crashes, dead nodes, leaks and silence.
//
// A [Monitor] lives in a detached process, asks Ray's dashboard in rounds, and keeps a bounded
// [State]. A [Session] is the worker's side: it starts that process and stores what it writes.
package monitor

import (
	"context"
	"time"

	"github.com/longhaul-tests/longhaul/internal/monitor/timeseries"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/internal/ray/rayjob"
)

// Config is what to watch. It holds no secret.
type Config struct {
	protocol.Monitor
	// Access is nil if the test has no cluster.
	Access    *rayjob.Access `json:"access,omitempty"`
	Workspace string         `json:"workspace"`
	// JobPrefix starts the ids of the run's jobs.
	JobPrefix string `json:"job_prefix"`
}

// shared says that other people's apps and jobs may run on the cluster.
func (c Config) shared() bool { return c.Access != nil && c.Access.Attached != nil }

func (c Config) local() bool { return c.Access != nil && c.Access.Local }

// State is all that a Monitor remembers. A successor goes on from its JSON.
type State struct {
	Began time.Time `json:"began"`
	// At is the end of the latest round.
	At time.Time `json:"at"`

	Nodes     map[string]*node    `json:"nodes"`
	Processes map[string]*process `json:"processes"`
	Serve     serveState          `json:"serve"`
	// KilledForMemory has the keys of the processes whose kill has been dealt with. It is nil before the first look.
	KilledForMemory map[string]bool `json:"killed_for_memory"`
	Tenants         tenants         `json:"tenants"`
	Host            host            `json:"host"`
	Faults          faults          `json:"faults"`

	Incidents []*incident         `json:"incidents"`
	Health    health              `json:"health"`
	Leaks     leaks               `json:"leaks"`
	Series    map[string]*summary `json:"series"`
	Queries   map[string]*query   `json:"queries"`
}

// Monitor is not safe for concurrent use.
type Monitor struct {
	State
	config Config
	course protocol.Course
	ray    ray.Client
	// readHost and readParent are replaced in tests.
	readHost   func() (loadPerCPU float64, oomKills int)
	readParent func(child int) *ray.Process

	// now is the start of the round, and values what it has measured.
	now    time.Time
	values map[string]float64
	// apps are those that the run's steps have deployed.
	apps []string
	// due has, by source, when it may be asked again.
	due map[string]time.Time
	// callTimeout bounds one request.
	callTimeout time.Duration
}

// New gives a Monitor that has seen nothing.
func New(config Config) *Monitor {
	now := time.Now()
	return &Monitor{
		State: State{
			Began: now, At: now, Nodes: map[string]*node{}, Processes: map[string]*process{},
			Series: map[string]*summary{}, Queries: map[string]*query{},
		},
		config: config, readHost: readHost, readParent: parents{}.read, due: map[string]time.Time{}, callTimeout: timeout.MonitorCall,
	}
}

// Round takes one sample. Only an error with a verdict comes out of it: all else is a gap or a finding.
func (m *Monitor) Round(ctx context.Context, course protocol.Course) (timeseries.Sample, error) {
	m.course, m.now, m.values = course, time.Now(), map[string]float64{}
	err := m.askPrometheus(ctx)
	if m.config.Access != nil {
		m.watchCluster(ctx)
	}
	for name, value := range m.values {
		entry(m.Series, name).add(m.seconds(m.now), value)
	}
	m.judgeWindows()
	m.At = time.Now()
	return timeseries.Sample{At: m.now.UTC().Round(time.Millisecond), Values: m.values}, err
}

// watchCluster starts with the nodes. If the GCS does not list them, other requests would only queue up.
func (m *Monitor) watchCluster(ctx context.Context) {
	m.watchHost()
	m.readApps()
	m.Faults.read(m.config.Workspace, m.now)
	look := look{ailments: map[string]ailment{}}
	if m.ray, look.blind = m.config.Access.Client(); look.blind == nil && m.watchNodes(ctx, &look) {
		m.watchProcesses(ctx, &look)
		m.watchServe(ctx, &look)
		m.watchMemoryKills(ctx)
		if head := m.head(); head != nil && m.course.Outlook == "" {
			m.paced("tables", tablesEvery, func() { m.readTables(ctx, head) })
			m.paced("scrape", scrapeEvery, func() { m.scrapeDashboard(ctx, head) })
		}
		m.measure()
		if m.course.Outlook == protocol.MayPass {
			m.examine(ctx, &look)
		}
	}
	if ctx.Err() == nil { // A round that was cut short says nothing of the cluster.
		m.takeLook(look)
	}
}

// costFactor keeps each kind of request below a hundredth of the dashboard's time, up to longestPause.
const (
	costFactor   = 100
	longestPause = 2 * time.Minute
)

// isDue says whether a source that is dear on a large cluster may be asked. The last look asks them all.
func (m *Monitor) isDue(source string) bool {
	return m.course.Outlook != "" || !m.now.Before(m.due[source])
}

// paced asks a source if it is due, and then pauses it for at least so long.
func (m *Monitor) paced(source string, least time.Duration, ask func()) {
	if began := time.Now(); m.isDue(source) {
		ask()
		m.due[source] = m.now.Add(max(least, min(time.Since(began)*costFactor, longestPause)))
	}
}

// call bounds one request.
func call[T any](ctx context.Context, m *Monitor, request func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, m.callTimeout)
	defer cancel()
	return request(ctx)
}

// seconds is the time of a trace.
func (m *Monitor) seconds(at time.Time) float64 { return at.Sub(m.Began).Seconds() }

func (m *Monitor) timeAt(seconds float64) time.Time {
	return m.Began.Add(time.Duration(seconds * float64(time.Second))).UTC().Round(time.Second)
}

// entry gives a map's value, which it adds if need be.
func entry[T any](all map[string]*T, key string) *T {
	if all[key] == nil {
		all[key] = new(T)
	}
	return all[key]
}

const megabyte = 1e6
