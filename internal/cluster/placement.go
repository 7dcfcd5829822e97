package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/internal/ray/serveconfig"
	"github.com/longhaul-tests/longhaul/result"
)

// placement watches for replicas that fit on no node, for which Serve would wait for ever.
type placement struct {
	cluster Cluster
	client  ray.Client
	// lack is what no live node had at the last look.
	lack          string
	hopelessSince time.Time
}

// check gives a verdict if the cluster cannot get the node that a replica needs.
func (p *placement) check(ctx context.Context, status ray.ServeStatus, config serveconfig.Config) error {
	p.lack = ""
	waiting := unplaced(status, config)
	var nodes []ray.Node
	if len(waiting) > 0 {
		var err error
		if nodes, err = p.client.LiveNodes(ctx); err != nil || len(nodes) == 0 {
			return err
		}
	}
	for _, need := range waiting {
		if slices.ContainsFunc(nodes, func(n ray.Node) bool { return n.Resources[need.resource] >= need.amount }) {
			continue
		}
		p.lack = fmt.Sprintf("a replica of %s needs %g %s, which no node has", need.deployment, need.amount, need.resource)
		if scaler, ok := p.cluster.(Scaler); ok {
			if possible, err := scaler.MayGain(ctx, need.resource, need.amount); err != nil {
				return err
			} else if possible {
				continue
			}
		}
		if p.hopelessSince.IsZero() {
			p.hopelessSince = time.Now()
		}
		if time.Since(p.hopelessSince) < timeout.NodeJoin {
			return nil
		}
		return verdict.New(result.ExitNodesTimeout, p.lack+", and the cluster cannot get such a node")
	}
	p.hopelessSince = time.Time{}
	return nil
}

type need struct {
	deployment, resource string
	amount               float64
}

// unplaced gives the needs of the deployments that have a replica with no node.
func unplaced(status ray.ServeStatus, config serveconfig.Config) (needs []need) {
	hasNoNode := func(r ray.Replica) bool { return r.State == "STARTING" && r.NodeID == "" }
	for _, app := range config.Applications {
		deployments := status.Applications[app.Name()].Deployments
		for _, name := range slices.Sorted(maps.Keys(deployments)) {
			if !slices.ContainsFunc(deployments[name].Replicas, hasNoNode) {
				continue
			}
			amounts := deployments[name].Needs()
			for _, resource := range slices.Sorted(maps.Keys(amounts)) {
				needs = append(needs, need{name, resource, amounts[resource]})
			}
		}
	}
	return needs
}
