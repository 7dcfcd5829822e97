package ray

import (
	"context"
	"net/http"
	"regexp"
)

var madeUpType = regexp.MustCompile(`^node_[0-9a-f]{56}$`)

// MayAutoscale is false only if Ray shows that nothing launches nodes for it. It then
// has no configured types of node, and makes one up from each node's id.
func (c Client) MayAutoscale(ctx context.Context) (bool, error) {
	var reply struct {
		Data struct {
			Status struct {
				Report struct {
					Types map[string]string `json:"nodeTypeMapping"`
				} `json:"autoscalerReport"`
			} `json:"clusterStatus"`
		} `json:"data"`
	}
	err := c.Call(ctx, http.MethodGet, "/api/cluster_status", nil, &reply)
	types := reply.Data.Status.Report.Types
	for _, name := range types {
		if !madeUpType.MatchString(name) {
			return true, err
		}
	}
	return len(types) == 0, err
}
