package monitor

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/result"
)

// node is one that Ray still lists.
type node struct {
	ID   string `json:"id"`
	IP   string `json:"ip"`
	Head bool   `json:"head,omitempty"`
	// Name is what findings call it.
	Name string `json:"name"`
	Dead bool   `json:"dead,omitempty"`

	// VisitedAt is when its report was last asked for, and FreshAt when that was last a new one.
	VisitedAt  time.Time `json:"visited_at"`
	FreshAt    time.Time `json:"fresh_at"`
	ReportedAt float64   `json:"reported_at"`

	// Machine is shared by the nodes of a local cluster, and so are its memory and its disk.
	Machine       string  `json:"machine"`
	TotalMB       float64 `json:"total_mb"`
	AvailableMB   float64 `json:"available_mb"`
	DiskMB        float64 `json:"disk_mb"`
	ObjectStoreMB float64 `json:"object_store_mb"`
	// StoreSizeMB is zero if Ray has not said how the object store stands.
	StoreSizeMB float64 `json:"store_size_mb,omitempty"`
	SpilledMB   float64 `json:"spilled_mb,omitempty"`
	MetricsPort int     `json:"metrics_port"`
	// OthersMB is the memory of other programs at OthersAt, and before that half a minute earlier.
	OthersMB [2]float64 `json:"others_mb"`
	OthersAt time.Time  `json:"others_at"`
}

func newNode(n ray.NodeState) *node { return &node{ID: n.ID, IP: n.IP, Head: n.IsHead, Name: n.Name()} }

// node gives a stand-in for one that Ray no longer lists.
func (m *Monitor) node(id string) *node {
	return cmp.Or(m.Nodes[id], &node{ID: id, Name: id[:min(len(id), 8)], Dead: true})
}

// watchNodes says whether the GCS has answered.
func (m *Monitor) watchNodes(ctx context.Context, l *look) bool {
	listed, err := call(ctx, m, m.ray.Nodes)
	if err == nil && len(listed) == 0 {
		err = errors.New("it lists no node")
	}
	if err != nil {
		m.diagnoseSilence(ctx, l, err)
		return false
	}
	first, before := len(m.Nodes) == 0, m.liveNodes()
	present := map[string]bool{}
	for _, state := range listed {
		present[state.ID] = true
		if m.Nodes[state.ID] == nil {
			m.Nodes[state.ID] = newNode(state)
		}
		n := m.Nodes[state.ID]
		if state.Dead() && !n.Dead && !first {
			m.noteDeath(n, state, before)
		}
		n.Dead = state.Dead()
	}
	for id, n := range m.Nodes {
		if !present[id] && n.Head && !n.Dead { // Without fault tolerance, a new head knows nothing of the old cluster.
			m.note(incident{Finding: result.Finding{Kind: result.DeadNode}, Verb: "was lost", Detail: "it was the head", FollowsHead: true}, n)
		}
	}
	maps.DeleteFunc(m.Nodes, func(id string, _ *node) bool { return !present[id] })
	m.values[result.Nodes] = float64(m.liveNodes())
	return true
}

// head is nil while none is alive.
func (m *Monitor) head() *node {
	for _, n := range m.Nodes {
		if n.Head && !n.Dead {
			return n
		}
	}
	return nil
}

func (m *Monitor) liveNodes() (live int) {
	for _, n := range m.Nodes {
		if !n.Dead {
			live++
		}
	}
	return live
}

func (m *Monitor) noteDeath(n *node, state ray.NodeState, liveBefore int) {
	defer m.forgetIncidentsOn(n)
	if state.Idled() || state.Stopped() {
		m.Health.WantedNodes--
		if state.Stopped() {
			m.note(incident{Finding: result.Finding{Kind: result.DeadNode, Minor: true}, Verb: "was shut down in good order"}, n)
		}
		return
	}
	_, why, _ := strings.Cut(state.Message, ": ")
	finding := result.Finding{Kind: result.DeadNode, Infra: state.Preempted()}
	if m.note(incident{Finding: finding, Verb: "died", Detail: ray.Gist(cmp.Or(why, state.Message)), Timeout: true}, n) {
		m.Health.WantedNodes = max(m.Health.WantedNodes, liveBefore)
	}
}
