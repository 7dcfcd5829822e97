// Package weektest has fake activities that answer at once with figures of a realistic
// size, for tests of what a week of load and kills adds to the workflows' histories.
package weektest

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Kills is how many Source has.
const Kills = 10_080

// Source is a test of seven days.
const Source = `
cluster: kuberay
steps:
  - parallel:
      - load: {url: /, until: kill_pods, round: 1h}
      - kill_pods: {every: 60s, head_every: 6, duration: 7d}
`

// Week stands in for the worker's machine.
type Week struct {
	// Plan is what Resolve gives.
	Plan protocol.Plan
	// Queue is the machine's.
	Queue string
	// Skipped is how many kills the schedule starts with, as if they had happened.
	Skipped int
	// Chunk waits as long as a chunk of the load takes.
	Chunk func()

	Kills, Chunks atomic.Int64
	stopped       atomic.Bool
}

type registry interface {
	RegisterActivityWithOptions(a any, options activity.RegisterOptions)
}

func fake[In, Out any](r registry, a protocol.Activity[In, Out], run func(In) Out) {
	r.RegisterActivityWithOptions(func(_ context.Context, in In) (out Out, _ error) {
		if run != nil {
			out = run(in)
		}
		return out, nil
	}, activity.RegisterOptions{Name: a.Name})
}

// Register adds every activity that the test calls but the watches, which never return.
func (w *Week) Register(r registry) {
	fake(r, protocol.Resolve, func(protocol.Request) protocol.Resolved {
		schedule := &protocol.Schedule{Slots: w.Skipped, Injected: w.Skipped}
		for i := range w.Skipped {
			schedule.Recoveries = append(schedule.Recoveries, recoveryTime(i))
		}
		resumed := map[string]protocol.Resumed{protocol.KillPodsKind: {Config: w.Plan.Steps[0].Members[1].Config, Schedule: schedule}}
		return protocol.Resolved{Plan: w.Plan, Resumed: resumed, Env: step.Env{
			RunID: "week", Attempt: 1, Execution: strings.Repeat("e", 36), MachineQueue: w.Queue, Results: "s3://release-tests/results",
			Workspace: "/var/lib/longhaul/work/week.1." + strings.Repeat("e", 36), Deadline: time.Now(),
		}}
	})
	fake(r, protocol.Judge, nil)
	fake(r, protocol.SaveRecord, nil)
	fake(r, protocol.SaveReports, nil)
	fake(r, protocol.Prepare, nil)
	fake(r, protocol.CleanUp, nil)
	fake(r, protocol.StartKubeRay, nil)
	fake(r, protocol.AwaitLoads, nil)
	fake(r, protocol.StartMonitor, nil)
	fake(r, protocol.NoteSteps, nil)
	fake(r, protocol.StopMonitor, nil)
	fake(r, protocol.StopLoad, func(protocol.StopInput) protocol.None { w.stopped.Store(true); return protocol.None{} })
	fake(r, protocol.CollectLoad, func(protocol.CollectInput) protocol.Collected {
		w.Chunk()
		w.Chunks.Add(1)
		return protocol.Collected{Output: LoadOutput(), Ended: w.stopped.Load()}
	})
	fake(r, protocol.PickVictim, func(kill protocol.Slot) protocol.Slot {
		f := fault(kill.Index)
		kill.Victim = &protocol.Victim{Namespace: f.Namespace, Name: f.Pod, UID: f.UID, Node: f.Node}
		return kill
	})
	fake(r, protocol.InjectFault, func(kill protocol.Slot) protocol.SlotOutcome {
		f := fault(kill.Index)
		f.Role = kill.Role
		w.Kills.Add(1)
		return protocol.SlotOutcome{Fault: &f}
	})
	fake(r, protocol.AwaitRecovery, func(in protocol.RecoveryInput) []protocol.Recovery {
		return []protocol.Recovery{{Index: in.Open[0], AfterS: recoveryTime(in.Open[0])}}
	})
	fake(r, protocol.CollectFaults, func(protocol.FaultsInput) protocol.Faults {
		return protocol.Faults{Faults: Faults(w.Skipped + int(w.Kills.Load()))}.Latest()
	})
}

// LoadOutput is that of a load with as many rounds as a report holds.
func LoadOutput() step.Output {
	figures, out := map[string]float64{}, step.Output{Metrics: map[string]any{}}
	for name := range strings.FieldsSeq("requests failures availability rate throughput duration_s outage_s outage_total_s latency_p50_ms latency_p90_ms latency_p99_ms latency_max_ms") {
		figures[name], out.Metrics[name] = 1e6/7, 1e6/7
	}
	for i := range 25 {
		out.Rounds = append(out.Rounds, result.Round{Index: i + 1, StartedAt: time.Now(), Metrics: figures})
	}
	return out
}

// Faults gives so many.
func Faults(count int) (faults []result.Fault) {
	for i := range count {
		faults = append(faults, fault(i+1))
	}
	return faults
}

func fault(index int) result.Fault {
	return result.Fault{
		Step: protocol.KillPodsKind, Index: index, Role: protocol.RoleWorker, Namespace: "release-tests", At: time.Now(),
		Pod: "lh-nightly-412-0a1b2c3d-xk2p9-workers-worker-7hq4z", UID: strings.Repeat("u", 36), Node: "ip-10-120-34-217.eu-central-1.compute.internal",
	}
}

func recoveryTime(index int) float64 { return 17 + float64(index%1000)/37 }
