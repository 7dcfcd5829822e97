package cluster

import (
	"math"

	"github.com/longhaul-tests/longhaul/internal/ray"
)

// largestCap is the most that Serve takes. Beyond it, Serve's own spreading is even enough.
const largestCap = 100

// replicaCap gives the lowest max_replicas_per_node with which the nodes have room for an app, or
// zero if none will do. The cap is a hard limit, so small or busy nodes raise it for the others.
// Each of the app's deployments has so many replicas, of one CPU each.
func replicaCap(nodes []ray.Node, status ray.ServeStatus, app string, deployments, replicas int) int {
	used := map[string]float64{}
	for name, other := range status.Applications {
		for _, deployment := range other.Deployments {
			for _, replica := range deployment.Replicas {
				if name != app {
					used[replica.NodeID] += deployment.Needs()["CPU"]
				}
			}
		}
	}
	for limit := 1; limit <= largestCap; limit++ {
		room := 0
		for _, node := range nodes {
			free := max(node.Resources["CPU"]-used[node.ID], 0)
			room += min(limit, int(math.Floor(free))/deployments)
		}
		if room >= replicas {
			return limit
		}
	}
	return 0
}
