package workflows

import (
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// pickAhead is the time for choosing a victim and saving its state, before its kill is due.
const pickAhead = 3 * time.Second

type killer struct {
	h  step.Handle
	in protocol.Call[step.KillPods]
	protocol.Schedule
}

// killPods ends when its duration has passed and the cluster has recovered from every kill.
func killPods(ctx workflow.Context, h step.Handle, config step.KillPods) (step.Output, error) {
	if config.Seed == 0 {
		config.Seed = int64(crc32.ChecksumIEEE([]byte(h.Env().RunID+"/"+h.ID()))) + 1
	}
	k := &killer{h: h, in: protocol.Call[step.KillPods]{Env: h.Env(), StepID: h.ID(), Config: config}}
	err := h.Resume(&k.Schedule)
	if slices.Sort(k.Recoveries); err == nil {
		err = k.run(ctx)
	}
	return k.output(ctx), err
}

// earlierTime is the part of the schedule that earlier attempts have covered.
func (k *killer) earlierTime() (covered time.Duration) {
	for _, segment := range k.Earlier {
		covered += time.Duration(segment.Metrics["planned"]) * k.in.Config.Every.Std()
	}
	return covered
}

func (k *killer) run(ctx workflow.Context) error {
	config := k.in.Config
	if k.Start.IsZero() {
		if len(config.After) > 0 {
			if _, err := callStep(ctx, k.h, protocol.AwaitLoads, config); err != nil {
				return unfinishedIfCancelled(ctx, err, "the load was not being measured yet")
			}
		}
		k.Start = workflow.Now(ctx).Add(pickAhead - k.earlierTime())
	}
	for {
		offset := time.Duration(k.Ticks) * config.Every.Std()
		if offset >= config.Duration.Std() {
			if err := k.waitUntil(ctx, k.Start.Add(config.Duration.Std())); err != nil {
				return err
			}
			break
		}
		if err := k.waitUntil(ctx, k.Start.Add(offset-min(pickAhead, config.Every.Std()/4))); err != nil {
			return err
		}
		if k.h.Finishing() {
			break
		}
		if err := k.killOne(ctx, k.Start.Add(offset)); err != nil {
			return err
		}
		if ctx.Err() == nil && workflow.GetInfo(ctx).GetContinueAsNewSuggested() {
			return k.h.ContinueAsNew(ctx, k.Schedule)
		}
	}
	for len(k.Open) > 0 {
		if err := k.takeRecoveries(ctx, time.Time{}); err != nil {
			return err
		}
	}
	return k.judge()
}

// waitUntil takes in recoveries meanwhile. A finish ends it early.
func (k *killer) waitUntil(ctx workflow.Context, until time.Time) error {
	// The open kills are looked at even if the time has come, so that a schedule
	// that runs behind still learns of a cluster that does not recover.
	for len(k.Open) > 0 && !k.h.Finishing() {
		if err := k.takeRecoveries(ctx, until); err != nil || !workflow.Now(ctx).Before(until) {
			return err
		}
	}
	if wait := until.Sub(workflow.Now(ctx)); wait > 0 {
		_, err := awaitFor(ctx, wait, "Wait for the next kill", k.h.Finishing)
		return err
	}
	return ctx.Err()
}

// killOne picks first, so the victim is in the history and a retry spares its replacement.
func (k *killer) killOne(ctx workflow.Context, due time.Time) error {
	kill := protocol.Kill{Call: k.in, Index: k.Ticks + 1, Role: protocol.RoleWorker, Due: due}
	if config := k.in.Config; config.Selector != nil {
		kill.Role = protocol.RoleSelected
	} else if config.HeadEvery > 0 && kill.Index%config.HeadEvery == 0 {
		kill.Role = protocol.RoleHead
	}
	onMachine := limits{queue: k.in.Env.MachineQueue, attempt: 15 * time.Minute}
	kill, err := call(ctx, protocol.PickVictim, kill, onMachine)
	if err == nil {
		err = pause(ctx, due.Sub(workflow.Now(ctx)), "Wait until the kill is due")
	}
	if err != nil {
		return err
	}
	// No cancel reaches the delete, so a pod that was killed is always on record.
	outcome, err := call(detached(ctx), protocol.DeleteVictim, kill, onMachine)
	if err != nil {
		return err
	}
	k.Count(outcome)
	k.h.Report(ctx, k.output(ctx))
	return nil
}

func (k *killer) takeRecoveries(ctx workflow.Context, until time.Time) error {
	in := protocol.RecoveryInput{Call: k.in, Open: k.Open, Until: until}
	recoveries, err := call(ctx, protocol.AwaitRecovery, in, limits{queue: k.in.Env.MachineQueue})
	if err != nil {
		return unfinishedIfCancelled(ctx, err, fmt.Sprintf("the cluster had not recovered from kill %d", k.Open[0]))
	}
	for _, recovery := range recoveries {
		if recovery.Code != 0 {
			return verdict.New(recovery.Code, recovery.Reason)
		}
		k.Open = slices.DeleteFunc(slices.Clone(k.Open), func(index int) bool { return index == recovery.Index })
		if !recovery.Untimed {
			place, _ := slices.BinarySearch(k.Recoveries, recovery.AfterS)
			k.Recoveries = slices.Insert(k.Recoveries, place, recovery.AfterS)
		}
		if i := slices.IndexFunc(k.Faults, func(f result.Fault) bool { return f.Index == recovery.Index }); i >= 0 {
			k.Faults[i].RecoveredAfterS, k.Faults[i].RecoveryUntimed = &recovery.AfterS, recovery.Untimed
		}
		k.h.Report(ctx, k.output(ctx))
	}
	return nil
}

func unfinishedIfCancelled(ctx workflow.Context, err error, lacking string) error {
	if ctx.Err() == nil {
		return err
	}
	return unfinished{code: result.ExitStepFailed, lacking: lacking, cause: err}
}

// judge requires nine kills in ten, and the head among them if it was planned.
// The infrastructure gets the blame only if its misses alone made the difference.
func (k *killer) judge() error {
	headEvery := k.in.Config.HeadEvery
	enough := func(kills, heads int) bool {
		return kills > 0 && 10*kills >= 9*k.Ticks && (heads > 0 || headEvery == 0 || k.Ticks < headEvery)
	}
	if enough(k.Kills, k.Heads) {
		return nil
	}
	if k.Ticks == 0 {
		return verdict.New(result.ExitUnmeasured, "it ended before its first kill")
	}
	code := result.ExitStepFailed
	if enough(k.Kills+k.Excused, k.Heads+k.ExcusedHeads) {
		code = result.ExitUnmeasured
	}
	shortfall := fmt.Sprintf("only %d of the %d planned kills happened, and a pass needs 90%%", k.Kills, k.Ticks)
	if enough(k.Kills, 1) {
		shortfall = "no planned kill of the head happened"
	}
	last := k.Missed[len(k.Missed)-1]
	return verdict.Newf(code, "%s (kill %d was missed: %s)", shortfall, last.Index, last.Reason)
}

func (k *killer) output(ctx workflow.Context) step.Output {
	out := step.Output{Faults: k.Faults, MissedFaults: k.Missed, Metrics: map[string]any{
		"kills": k.Kills, "head_kills": k.Heads, "missed": k.Ticks - k.Kills, "planned": k.Ticks, "seed": k.in.Config.Seed,
	}}
	if sorted := k.Recoveries; len(sorted) > 0 {
		median := (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
		out.Metrics["recovery_p50_s"], out.Metrics["recovery_max_s"] = median, sorted[len(sorted)-1]
		out.PerfMetrics = []result.PerfMetric{{Name: k.h.ID() + "_recovery_p50_s", Value: median, Type: result.Latency}}
	}
	out.EndedAt = k.Start.Add(k.in.Config.Duration.Std())
	for _, f := range k.Faults {
		if f.RecoveredAfterS == nil {
			continue
		}
		if whole := f.At.Add(time.Duration(*f.RecoveredAfterS * float64(time.Second))); whole.After(out.EndedAt) {
			out.EndedAt = whole
		}
	}
	if len(k.Earlier) > 0 && !k.Start.IsZero() {
		out.Segments, out.PerfMetrics = k.Segments(k.in.Env.Attempt, k.Start.Add(k.earlierTime()), workflow.Now(ctx)), nil
		out.Note = fmt.Sprintf("run in %d segments, not as one schedule", len(out.Segments))
	}
	return out
}
