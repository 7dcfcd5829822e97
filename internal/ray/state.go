package ray

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
)

// mostRows is the largest limit that Ray takes. Unasked, it gives a hundred.
const mostRows = 10_000

// list reads the rows of the state API for which each key in equal has its value.
// It also says whether Ray had more.
func list[Row any](ctx context.Context, c Client, resource string, limit int, detail bool, equal ...string) (rows []Row, more bool, err error) {
	query := url.Values{"limit": {fmt.Sprint(limit)}, "detail": {fmt.Sprint(detail)}}
	for i := 0; i < len(equal); i += 2 {
		query.Add("filter_keys", equal[i])
		query.Add("filter_predicates", "=")
		query.Add("filter_values", equal[i+1])
	}
	var reply struct {
		Data struct {
			Result struct {
				Rows    []Row `json:"result"`
				Matches int   `json:"num_filtered"`
			} `json:"result"`
		} `json:"data"`
	}
	err = c.Call(ctx, http.MethodGet, "/api/v0/"+resource+"?"+query.Encode(), nil, &reply)
	found := reply.Data.Result
	return found.Rows, found.Matches > len(found.Rows), err
}

// Node is one of Ray's.
type Node struct {
	ID        string             `json:"node_id"`
	IP        string             `json:"node_ip"`
	IsHead    bool               `json:"is_head_node"`
	Resources map[string]float64 `json:"resources_total"`
	StartMS   float64            `json:"start_time_ms"`
}

var localNode = regexp.MustCompile(`^node_(\d+)$`)

// Name is what people call it. The nodes of one machine share their address, so those go by their number or their id.
func (n Node) Name() string {
	if !strings.HasPrefix(n.IP, "127.") {
		return n.IP
	}
	for resource := range n.Resources {
		if match := localNode.FindStringSubmatch(resource); match != nil {
			return match[1]
		}
	}
	return n.ID[:min(len(n.ID), 8)]
}

// LiveNodes lists the nodes that are alive. A list that Ray has cut short is an error.
func (c Client) LiveNodes(ctx context.Context) ([]Node, error) {
	nodes, more, err := list[Node](ctx, c, "nodes", mostRows, false, "state", "ALIVE")
	if more {
		err = fmt.Errorf("the dashboard lists only %d of the live nodes", len(nodes))
	}
	return nodes, err
}

// Actor is one that is alive.
type Actor struct {
	Name      string `json:"name"`
	Namespace string `json:"ray_namespace"`
	Detached  bool   `json:"is_detached"`
}

// LiveActors lists up to limit of a driver's.
func (c Client) LiveActors(ctx context.Context, driver string, limit int) ([]Actor, error) {
	actors, _, err := list[Actor](ctx, c, "actors", limit, true, "job_id", driver, "state", "ALIVE")
	return actors, err
}

// PlacementGroups gives the ids of a driver's that have not been removed.
func (c Client) PlacementGroups(ctx context.Context, driver string) (ids []string, err error) {
	groups, _, err := list[struct {
		ID    string `json:"placement_group_id"`
		State string `json:"state"`
	}](ctx, c, "placement_groups", mostRows, false, "creator_job_id", driver)
	for _, group := range groups {
		if group.State != "REMOVED" {
			ids = append(ids, group.ID)
		}
	}
	return ids, err
}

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
