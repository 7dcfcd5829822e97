package workflows

import (
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// prepare readies the machine and starts the cluster. If the cluster dies
// later, it calls abort.
func (t *testRun) prepare(ctx workflow.Context, abort func()) error {
	// Every open run has a hold, and nothing about it is urgent. Frequent heartbeats
	// would make each run dearer the more runs there are.
	t.watch(ctx, protocol.Hold, min(protocol.PatienceOf(t.env)/10, time.Minute), abort)
	slow := activityOpts{queue: t.env.MachineQueue, attempt: time.Hour}
	t.setProgress("preparing the machine")
	environment, err := call(ctx, protocol.Prepare, protocol.PrepareInput{Env: t.env, Tools: t.plan.Tools}, slow)
	t.addEnvironment(environment)
	if err == nil && t.env.Kubernetes != nil {
		t.setProgress("preparing Kubernetes")
		environment, err = call(ctx, protocol.PrepareKubernetes, protocol.KubernetesInput{Env: t.env, Plan: t.plan}, slow)
		t.addEnvironment(environment)
	}
	if err != nil || t.plan.Cluster == nil {
		return err
	}
	t.setProgress("starting the cluster")
	t.phase = clusterStarted
	var cluster protocol.ClusterInfo
	watcher, in := protocol.WatchCluster, protocol.ClusterInput{Env: t.env, Cluster: *t.plan.Cluster}
	// Two kinds have activities of their own, whose names are in the histories. Any other needs none.
	switch {
	case in.Cluster.KubeRay != nil:
		watcher = protocol.WatchKubeRay
		cluster, err = call(ctx, protocol.StartKubeRay, protocol.KubernetesInput{Env: t.env, Plan: t.plan}, slow)
	case in.Cluster.Attach != nil:
		cluster, err = call(ctx, protocol.Attach, in, slow)
	default:
		cluster, err = call(ctx, protocol.StartCluster, in, slow)
	}
	if err != nil {
		return err
	}
	t.env.ServeURL, t.env.DashboardURL = cluster.ServeURL, cluster.DashboardURL
	t.addEnvironment(cluster.Environment)
	if err := t.plan.Ray.Check(cluster.Environment); err != nil {
		return err
	}
	if in.Cluster.Attach == nil {
		t.watch(ctx, watcher, heartbeatTimeout, abort)
	}
	return nil
}

// watch runs an activity beside the steps. It ends only by a cancel or with an
// error, which ends the run.
func (t *testRun) watch(ctx workflow.Context, a protocol.Activity[step.Env, protocol.None], silence time.Duration, abort func()) {
	workflow.Go(ctx, func(ctx workflow.Context) {
		if _, err := call(ctx, a, t.env, activityOpts{queue: t.env.MachineQueue, silence: silence}); ctx.Err() == nil {
			t.noteReset(err)
			t.noteDeath(ctx, err)
			t.fail(err)
			abort()
		}
	})
}

// stopClusters removes the run's Ray and all that it has in Kubernetes. It says
// whether the cluster had died before.
func (t *testRun) stopClusters(ctx workflow.Context, note func(error), whileSlow func()) (end protocol.ClusterEnd) {
	// What lies beyond the machine has no deadline of its own, so its removal waits for
	// the machine even after a loss.
	patient := activityOpts{queue: t.env.MachineQueue, attempt: 30 * time.Minute}
	var err error
	switch cluster := t.plan.Cluster; {
	case cluster == nil || cluster.KubeRay != nil: // That goes with the run's other objects, below.
	case cluster.Attach != nil:
		end, err = t.detach(ctx, patient, whileSlow)
	case cluster.Local != nil:
		end, err = call(ctx, protocol.StopCluster, t.env, t.onMachine())
	default:
		end, err = call(ctx, protocol.StopCluster, t.env, patient)
	}
	note(err)
	if t.env.Kubernetes != nil {
		onKubernetes, err := call(ctx, protocol.CleanUpKubernetes, t.env, patient)
		note(err)
		end = end.And(onKubernetes)
	}
	return end
}

// keepCluster sets the record's Kept, unless it fails.
func (t *testRun) keepCluster(ctx workflow.Context, note func(error)) protocol.ClusterEnd {
	in := protocol.KeepInput{Env: t.env, For: t.request.Keep}
	for _, s := range t.record.Steps {
		if s.Setup && s.Status == result.Passed && s.Attempt == t.env.Attempt {
			in.Ready = append(in.Ready, s.ID)
		}
	}
	outcome, err := call(ctx, protocol.Keep, in, activityOpts{queue: t.env.MachineQueue, attempt: 15 * time.Minute})
	note(err)
	if err == nil {
		t.record.Kept = &outcome.Kept
	}
	return outcome.End
}

// collectFaults replaces the latest faults, which the steps reported, by all of
// them with their cost.
func (t *testRun) collectFaults(ctx workflow.Context) {
	in := protocol.FaultsInput{Env: t.env, Skipped: map[string]int{}}
	for _, s := range t.record.Steps {
		switch {
		case s.Status == result.Pending || s.Attempt < t.env.Attempt:
			continue
		case s.Traits().InjectsFaults:
			in.Steps = append(in.Steps, s.ID)
			if schedule := t.resolved.Resumed[s.ID].Schedule; schedule != nil {
				in.Skipped[s.ID] = schedule.Slots
			}
		}
		if s.Traits().Series {
			in.Loads = append(in.Loads, s.ID)
		}
	}
	if len(in.Steps) == 0 {
		return
	}
	all, err := call(ctx, protocol.CollectFaults, in, t.waitingForTheStore())
	t.fail(err)
	if err != nil {
		return
	}
	if carried := t.resolved.Start; carried != nil {
		all = protocol.Faults{
			Faults: slices.Concat(carried.Faults, all.Faults), Missed: slices.Concat(carried.MissedFaults, all.Missed), Omitted: carried.FaultsOmitted + all.Omitted,
		}
	}
	// A kind that keeps no faults in the store has only those that it reported.
	stored := map[string]bool{}
	for _, fault := range all.Faults {
		stored[fault.Step] = true
	}
	for _, missed := range all.Missed {
		stored[missed.Step] = true
	}
	onlyReported := func(stepID string) bool {
		s := t.step(stepID)
		return s != nil && s.Attempt == t.env.Attempt && !stored[stepID] && (all.Omitted == 0 || !s.Traits().InjectsFaults)
	}
	for _, fault := range t.record.Faults {
		if onlyReported(fault.Step) {
			all.Faults = append(all.Faults, fault)
		}
	}
	for _, missed := range t.record.MissedFaults {
		if onlyReported(missed.Step) {
			all.Missed = append(all.Missed, missed)
		}
	}
	all = all.Latest()
	t.record.Faults, t.record.MissedFaults, t.record.FaultsOmitted = all.Faults, all.Missed, all.Omitted
}
