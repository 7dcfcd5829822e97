package inject

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/step"
)

// Candidates are in the order of their names and then of their ages, as far as Ray tells those.
func (r rayFault) Candidates(ctx context.Context, slot protocol.Slot) (candidates []Candidate, err error) {
	client, err := r.cluster.Dashboard().Client()
	if err != nil {
		return nil, err
	}
	nodes, err := client.LiveNodes(ctx)
	if err != nil {
		return nil, err
	}
	processes, err := r.processes(ctx, client, nodes, slot.Fault.Injection().Aim)
	slices.SortStableFunc(processes, func(a, b ray.Worker) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), cmp.Compare(a.StartMS, b.StartMS), cmp.Compare(a.PID, b.PID))
	})
	for _, p := range processes {
		i := slices.IndexFunc(nodes, func(n ray.Node) bool { return n.ID == p.NodeID })
		if i < 0 {
			continue
		}
		name := "node " + nodes[i].Name()
		switch {
		case slot.Role == step.TargetRedis:
			name = "Redis"
		case slot.Role != step.TargetNode:
			name = p.Name + " on " + name
		}
		victim := protocol.Victim{Role: slot.Role, Name: name, Node: nodes[i].Name(), NodeID: p.NodeID, IP: nodes[i].IP, PID: p.PID, Actor: p.Actor}
		candidates = append(candidates, Candidate{Victim: victim, Healthy: true, Identify: r.identify})
	}
	return candidates, err
}

func (r rayFault) processes(ctx context.Context, client ray.Client, nodes []ray.Node, aim step.Aim) (found []ray.Worker, err error) {
	switch aim.Target {
	case step.TargetNode, step.TargetGCS, step.TargetRedis:
		for _, node := range nodes {
			if node.IsHead != (aim.Target == step.TargetNode) {
				found = append(found, ray.Worker{NodeID: node.ID, Name: "the GCS", StartMS: node.StartMS})
			}
		}
		return found, nil
	case step.TargetWorker:
		return r.workers(ctx, client, aim.Name)
	default:
		return r.serveActors(ctx, client, aim)
	}
}

// mayHitOthers says whether replicas and workers are fair game that the run did not make.
func (r rayFault) mayHitOthers() bool {
	attached := r.cluster.Dashboard().Attached
	return attached == nil || slices.Contains(attached.AllowFaults, protocol.OtherPeoples)
}

// serveActors gives those that are at work. Serve's status says which, and only Ray's table has every pid.
func (r rayFault) serveActors(ctx context.Context, client ray.Client, aim step.Aim) (found []ray.Worker, _ error) {
	status, err := client.Serve(ctx)
	actors, listErr := client.ServeActors(ctx)
	own, appsErr := r.run.Apps()
	if err := cmp.Or(err, listErr, appsErr); err != nil {
		return nil, err
	}
	add := func(target, name string, actor ray.ServeActor) {
		i := slices.IndexFunc(actors, func(a ray.ActorState) bool { return a.ID == actor.ID && a.State == "ALIVE" })
		if target == aim.Target && i >= 0 {
			found = append(found, ray.Worker{NodeID: actors[i].NodeID, PID: actors[i].PID, Actor: actor.ID, Name: name, StartMS: actor.StartS * 1000})
		}
	}
	add(step.TargetController, "the controller", status.Controller)
	for _, proxy := range status.Proxies {
		if proxy.Status == "HEALTHY" {
			add(step.TargetProxy, "the proxy", proxy.ServeActor)
		}
	}
	for _, app := range slices.Sorted(maps.Keys(status.Applications)) {
		for name, deployment := range status.Applications[app].Deployments {
			for _, replica := range deployment.Replicas {
				if replica.State == "RUNNING" && cmp.Or(aim.Name, name) == name && (r.mayHitOthers() || slices.Contains(own, app)) {
					add(step.TargetReplica, name, replica.ServeActor)
				}
			}
		}
	}
	return found, nil
}

// ownWorkers are longhaul's own actors and tasks, whose loss would test nothing.
var ownWorkers = []string{"Sender", "BatchTotals", "longhaul"}

func (r rayFault) workers(ctx context.Context, client ray.Client, name string) ([]ray.Worker, error) {
	busy, err := client.BusyWorkers(ctx)
	drivers, listErr := client.Drivers(ctx, r.prefix())
	if err := cmp.Or(err, listErr); err != nil {
		return nil, fmt.Errorf("the workers cannot be listed: %w", err)
	}
	jobs := slices.Collect(maps.Values(drivers))
	return slices.DeleteFunc(busy, func(w ray.Worker) bool {
		return cmp.Or(name, w.Name) != w.Name || name == "" && slices.Contains(ownWorkers, w.Name) || !r.mayHitOthers() && !slices.Contains(jobs, w.Job)
	}), nil
}
