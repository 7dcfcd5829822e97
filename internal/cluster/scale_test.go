package cluster

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/step"
)

type row struct {
	State     string             `json:"state"`
	IsHead    bool               `json:"is_head_node"`
	Resources map[string]float64 `json:"resources_total"`
}

// fakeCluster lists its nodes as Ray's dashboard does: the dead with the living, a
// hundred unless asked for more, and never more than its own limit.
type fakeCluster struct {
	rows     []row
	mostRows int
	// mostLive is where its autoscaler runs out of machines.
	mostLive int
	asked    []Size
	fixed    bool
}

func newFakeCluster(t *testing.T) (*fakeCluster, ray.Client) {
	c := &fakeCluster{rows: []row{{"ALIVE", true, map[string]float64{"CPU": 8}}}, mostRows: 10_000, mostLive: 10_000}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		query, limit := r.URL.Query(), 100
		if query.Has("limit") {
			limit, _ = strconv.Atoi(query.Get("limit"))
		}
		if limit > 10_000 {
			http.Error(w, "Given limit exceeds the supported limit", http.StatusBadRequest)
			return
		}
		matches := c.rows
		if query.Get("filter_keys") == "state" && query.Get("filter_predicates") == "=" {
			matches = c.with(query.Get("filter_values"))
		}
		result := map[string]any{"total": len(c.rows), "num_filtered": len(matches), "result": matches[:min(len(matches), limit, c.mostRows)]}
		assert.NoError(t, json.NewEncoder(w).Encode(map[string]any{"data": map[string]any{"result": result}}))
	}))
	t.Cleanup(server.Close)
	return c, ray.Client{URL: server.URL}
}

func (c *fakeCluster) with(state string) (rows []row) {
	for _, r := range c.rows {
		if r.State == state {
			rows = append(rows, r)
		}
	}
	return rows
}

func (c *fakeCluster) Scalable() bool                  { return !c.fixed }
func (c *fakeCluster) Obstacle(context.Context) string { return ": no quota" }

// Grow adds up to 200 nodes of 2 CPUs at a look, and a dead one with every third.
func (c *fakeCluster) Grow(_ context.Context, want, have Size) (string, error) {
	if len(c.asked) == 0 || c.asked[len(c.asked)-1] != want {
		c.asked = append(c.asked, want)
	}
	for i := 0; i < 200 && !have.holds(want) && have.Nodes < c.mostLive; i++ {
		c.rows, have.CPUs, have.Nodes = append(c.rows, row{"ALIVE", false, map[string]float64{"CPU": 2}}), have.CPUs+2, have.Nodes+1
		if i%3 == 0 {
			c.rows = append(c.rows, row{"DEAD", false, map[string]float64{"CPU": 2}})
		}
	}
	return "", nil
}

// climb takes a look every ten seconds of a clock of its own.
func climb(t *testing.T, c *fakeCluster, dashboard ray.Client, goal protocol.ScaleGoal) (Size, error) {
	goal.Step, goal.StallTimeout = 1000, step.Duration(time.Minute)
	climb := Climb{Goal: goal, Cluster: c}
	for now := time.Now(); ; now = now.Add(10 * time.Second) {
		have, err := Measure(t.Context(), dashboard)
		require.NoError(t, err)
		if lacking, err := climb.Next(t.Context(), have, now); lacking == "" || err != nil {
			return have, err
		}
	}
}

func TestTwentyThousandActorsTakeFourThousandCPUsInStepsOfAThousand(t *testing.T) {
	c, dashboard := newFakeCluster(t)
	have, err := climb(t, c, dashboard, protocol.ScaleGoal{Scale: step.Scale{CPUs: 20_000 * 0.2}, BesideHead: true})
	require.NoError(t, err)
	assert.Equal(t, []Size{{CPUs: 1008}, {CPUs: 2008}, {CPUs: 3008}, {CPUs: 4008}}, c.asked)
	assert.Equal(t, Size{CPUs: 4008, Nodes: 2001, HeadCPUs: 8, LargestNode: 8}, have)
	assert.Greater(t, len(c.with("DEAD")), 600)
}

func TestTwoThousandNodesAreLiveOnes(t *testing.T) {
	c, dashboard := newFakeCluster(t)
	_, err := climb(t, c, dashboard, protocol.ScaleGoal{Scale: step.Scale{Nodes: 2000}})
	require.NoError(t, err)
	assert.Len(t, c.with("ALIVE"), 2000)

	c.mostRows = 1500
	_, err = Measure(t.Context(), dashboard)
	assert.EqualError(t, err, "the dashboard lists only 1500 of the live nodes")
}

func TestAClusterThatStopsGrowingSaysWhatItReached(t *testing.T) {
	c, dashboard := newFakeCluster(t)
	c.mostLive = 701
	_, err := climb(t, c, dashboard, protocol.ScaleGoal{Scale: step.Scale{CPUs: 4000}})
	code, reason := verdict.Of(err)
	assert.Equal(t, 33, code)
	assert.Equal(t, "the cluster stopped growing at 1408 of 4000 CPUs, on 701 live nodes: nothing was added for 1m: no quota", reason)
}

func TestAClusterThatIsNotOursIsNotAsked(t *testing.T) {
	c, dashboard := newFakeCluster(t)
	c.fixed = true
	_, err := climb(t, c, dashboard, protocol.ScaleGoal{Scale: step.Scale{CPUs: 40 * 0.2}, BesideHead: true})
	require.NoError(t, err)
	_, err = climb(t, c, dashboard, protocol.ScaleGoal{Scale: step.Scale{CPUs: 9}})
	assert.ErrorContains(t, err, "the cluster has 8 of 9 CPUs, on 1 live nodes, and scaling one that is attached needs allow_scaling")
	assert.Empty(t, c.asked)
}
