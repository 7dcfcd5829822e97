package inject

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// shape is what the cluster had before a fault, and must have again.
type shape struct {
	Nodes int      `json:"nodes"`
	Apps  []string `json:"apps"`
	// Serve says that it had a controller.
	Serve bool `json:"serve"`
}

func (r rayFault) saveShape(ctx context.Context, job *Job) error {
	if r.cluster == nil {
		return nil
	}
	var before shape
	client, err := r.cluster.Dashboard().Client()
	if err != nil {
		return err
	}
	nodes, err := client.LiveNodes(ctx)
	actors, listErr := client.ServeActors(ctx)
	own, appsErr := r.run.Apps()
	if err := cmp.Or(err, listErr, appsErr); err != nil {
		return err
	}
	// The first request to Serve's API makes the dashboard load Serve.
	before.Nodes, before.Serve = len(nodes), slices.ContainsFunc(actors, func(a ray.ActorState) bool { return a.State != "DEAD" })
	if before.Serve {
		status, err := client.Serve(ctx)
		if err != nil {
			return err
		}
		for name, app := range status.Applications {
			if (r.mayHitOthers() || slices.Contains(own, name)) && app.Status != "DEPLOY_FAILED" && app.Status != "DELETING" {
				before.Apps = append(before.Apps, name)
			}
		}
	}
	job.Saved, err = json.Marshal(before)
	return err
}

func (r rayFault) isAlive(ctx context.Context, victim protocol.Victim) (bool, error) {
	client, err := r.cluster.Dashboard().Client()
	if err != nil {
		return false, err
	}
	nodes, err := client.LiveNodes(ctx)
	return hasNode(nodes, victim.NodeID), err
}

func hasNode(nodes []ray.Node, id string) bool {
	return slices.ContainsFunc(nodes, func(n ray.Node) bool { return n.ID == id })
}

// recovery is the part of Health after the fault. Killed says that the victim is gone for good.
func (r rayFault) recovery(ctx context.Context, job Job, killed bool) Health {
	ctx, cancel := context.WithTimeout(ctx, timeout.MonitorCall)
	defer cancel()
	platform, err := r.site.Mend(ctx, r.folder, killed)
	switch _, reason := verdict.Of(err); {
	case err != nil && ctx.Err() == nil:
		return Health{Lack: "the cluster cannot be seen: " + reason, Code: result.ExitLost}
	case platform.Infra && platform.Reason != "":
		return Health{Lack: platform.Reason, Code: result.ExitCluster}
	case platform.Reason != "":
		return Health{Lack: platform.Reason, Code: result.ExitStepFailed}
	}
	lack, err := r.lack(ctx, job, killed)
	if err != nil {
		code, _ := verdict.Of(r.cluster.Dashboard().Unanswered(err))
		return Health{Lack: "Ray's dashboard does not answer: " + ray.Gist(err.Error()), Code: code}
	}
	return Health{Lack: lack, Code: result.ExitStepFailed}
}

// lack first asks that Ray has noticed the loss. Until then, its status is that of a whole cluster.
func (r rayFault) lack(ctx context.Context, job Job, killed bool) (string, error) {
	var before shape
	client, err := r.cluster.Dashboard().Client()
	if err := cmp.Or(err, json.Unmarshal(job.Saved, &before)); err != nil {
		return "", err
	}
	victim, unnoticed := *job.Victim, "Ray has not noticed the end of "+job.Victim.Name
	nodes, err := client.LiveNodes(ctx)
	switch {
	case err != nil:
		return "", err
	case killed && victim.Role == step.TargetNode && hasNode(nodes, victim.NodeID):
		return unnoticed, nil
	case len(nodes) < before.Nodes && !isProcess(victim.Role):
		return fmt.Sprintf("%d of %d nodes are alive", len(nodes), before.Nodes), nil
	}
	if killed && victim.Role == step.TargetRedis {
		// Its successor must run, since a GCS may not need its Redis for a while.
		if _, err := r.identify(ctx, victim); err != nil {
			return "Redis is not back", nil
		}
	}
	if killed && isProcess(victim.Role) {
		if lack, err := r.actorLack(ctx, client, victim); lack != "" || err != nil {
			return lack, err
		}
	}
	if !before.Serve {
		return "", nil
	}
	status, err := client.Serve(ctx)
	if err != nil {
		return "", err
	}
	if killed && victim.Role != step.TargetController && status.Lists(victim.Actor) {
		return "Serve has not noticed the end of " + victim.Name, nil
	}
	// An upgrade beside the faults may have failed, as it was meant to.
	if disk.Exists(r.run.FailedRollout()) {
		before.Apps = slices.DeleteFunc(before.Apps, func(name string) bool { return status.Applications[name].Status == "DEPLOY_FAILED" })
	}
	return serveLack(status, before.Apps, nodes), nil
}

func isProcess(role string) bool {
	return slices.Contains([]string{step.TargetReplica, step.TargetProxy, step.TargetController, step.TargetWorker}, role)
}

// actorLack waits until the victim's actor has ended, or runs in another process. Ray itself repeats a task.
func (r rayFault) actorLack(ctx context.Context, client ray.Client, victim protocol.Victim) (string, error) {
	if victim.Actor == "" {
		return "", nil
	}
	actor, err := client.Actor(ctx, victim.Actor)
	if actor.State == "" || actor.State == "DEAD" || actor.State == "ALIVE" && (actor.PID != victim.PID || actor.NodeID != victim.NodeID) {
		return "", err
	}
	return victim.Name + " has not been restarted", err
}

// serveLack asks for every replica on a live node, and a proxy beside each and on the head.
func serveLack(status ray.ServeStatus, apps []string, nodes []ray.Node) string {
	needsProxy := map[string]bool{}
	for _, name := range slices.Sorted(slices.Values(apps)) {
		app, exists := status.Applications[name]
		if !exists {
			return "the app " + name + " is gone"
		}
		for _, deploymentName := range slices.Sorted(maps.Keys(app.Deployments)) {
			deployment, running := app.Deployments[deploymentName], 0
			for _, replica := range deployment.Replicas {
				if replica.State == "RUNNING" && hasNode(nodes, replica.NodeID) {
					running, needsProxy[replica.NodeID] = running+1, status.ProxyLocation == "EveryNode"
				}
			}
			if running < deployment.Target {
				return fmt.Sprintf("%d of %d replicas of %s are running", running, deployment.Target, deploymentName)
			}
		}
		if app.Status != "RUNNING" {
			return fmt.Sprintf("the app %s is %s %s", name, app.Status, ray.Gist(app.Message))
		}
	}
	for _, node := range nodes {
		if (needsProxy[node.ID] || node.IsHead && status.ProxyLocation != "Disabled") && status.Proxies[node.ID].Status != "HEALTHY" {
			return "node " + node.Name() + " has no healthy proxy"
		}
	}
	return ""
}
