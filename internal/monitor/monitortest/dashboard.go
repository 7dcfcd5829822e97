// Package monitortest has a dashboard that answers the monitor as Ray 2.54's does, for tests and the benchmark.
package monitortest

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/longhaul-tests/longhaul/internal/ray"
)

// How Ray words the ends of nodes and actors.
const (
	MissedHeartbeats = "Unexpected termination: health check failed due to missing too many heartbeats"
	Idle             = "Terminated due to idle (no Ray activity)"
	Preempted        = "Terminated due to preemption: spot"

	Segfault = "The actor is dead because its worker process has died. Worker exit type: SYSTEM_ERROR Worker exit detail: End of file."
	RayKill  = "The actor is dead because it was killed by `ray.kill`."
	NoMemory = "The actor is dead because its worker process has died. Worker exit type: NODE_OUT_OF_MEMORY"
	NodeDied = "The actor died because its node has died."
)

// Dashboard is an http.Handler and an http.RoundTripper. Lock it to change it while it is in use.
type Dashboard struct {
	sync.Mutex
	Nodes []*Node
	Apps  map[string]*App
	// Tasks is how many task events the GCS holds.
	Tasks float64
	// Restarts are the dashboard's own.
	Restarts int
	// NoisyLog pushes the GCS's state out of the end of its log.
	NoisyLog bool
	// MetricsTargets are what it tells Prometheus to scrape, and Scraped those that have been.
	MetricsTargets, Scraped []string
	// Silent has the prefixes of the paths that never answer, and Fail, if set, is what every request meets.
	Silent   []string
	Fail     error
	Requests int

	pids        int
	loggedTasks float64
	loggedAt    time.Time
}

// Node is dead once it has a Death.
type Node struct {
	ID, IP, Death string
	Frozen        bool
	// OthersMB of its 16,000 are taken by other programs.
	OthersMB  float64
	Processes []*Process

	reportedAt time.Time
}

// Process is dead once it has a Death. Its Class is "gcs", "agent", an actor's, or empty for a worker of tasks.
type Process struct {
	Class, Job, Death string
	PID, Restarts     int
	MemoryMB, Files   float64
	// ListedAt is when its node's report first has it.
	ListedAt time.Time
}

// App has one deployment, named Model.
type App struct {
	Status   string
	Deployed float64
	Target   int
}

// New gives a cluster that serves the app "shop", with a proxy and a replica on each node.
func New(nodes int) *Dashboard {
	d := &Dashboard{Apps: map[string]*App{"shop": {Status: "RUNNING", Deployed: 1, Target: nodes}}}
	for range nodes {
		n := d.AddNode()
		d.Start(n, "ServeReplica:shop:Model")
		d.Start(n, "ProxyActor")
	}
	d.Start(d.Nodes[0], "gcs")
	d.MetricsTargets = []string{d.Nodes[0].IP + ":8080", d.Nodes[0].IP + ":44227"}
	d.Start(d.Nodes[0], "ServeController")
	return d
}

// AddNode starts one with its agent.
func (d *Dashboard) AddNode() *Node {
	i := len(d.Nodes)
	n := &Node{ID: fmt.Sprintf("%056x", i+1), IP: fmt.Sprintf("192.0.%d.%d", 2+i/250, i%250)}
	d.Nodes = append(d.Nodes, n)
	d.Start(n, "agent")
	return n
}

// Start starts a process.
func (d *Dashboard) Start(n *Node, class string) *Process {
	d.pids++
	n.Processes = append(n.Processes, &Process{Class: class, PID: d.pids, MemoryMB: 80, Files: 60})
	return n.Processes[len(n.Processes)-1]
}

// Find gives the node's live process whose class starts so.
func (n *Node) Find(class string) *Process {
	return n.Processes[slices.IndexFunc(n.Processes, func(p *Process) bool { return p.Death == "" && strings.HasPrefix(p.Class, class) })]
}

// Die takes its processes along.
func (n *Node) Die(death string) {
	n.Death = death
	for _, p := range n.Processes {
		if p.Death == "" {
			p.Death = NodeDied
		}
	}
}

// RoundTrip also stands for the nodes' pages of metrics.
func (d *Dashboard) RoundTrip(r *http.Request) (*http.Response, error) {
	d.Lock()
	failure := d.Fail
	d.Unlock()
	reply := httptest.NewRecorder()
	if refusal, ok := errors.AsType[*ray.StatusError](failure); ok {
		http.Error(reply, refusal.Body, refusal.Status)
	} else if failure != nil {
		return nil, failure
	} else if d.ServeHTTP(reply, r); r.Context().Err() != nil {
		return nil, r.Context().Err()
	}
	return reply.Result(), nil
}

func (d *Dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	d.Lock()
	d.Requests++
	silent := slices.ContainsFunc(d.Silent, func(prefix string) bool { return strings.HasPrefix(r.URL.Path, prefix) })
	answer := d.answer(r.URL.Path, r.URL.Query())
	d.Unlock()
	switch text, isText := answer.(string); {
	case silent:
		<-r.Context().Done()
	case isText:
		_, _ = w.Write([]byte(text))
	case answer == nil:
		http.NotFound(w, r)
	default:
		_ = json.NewEncoder(w).Encode(answer)
	}
}
