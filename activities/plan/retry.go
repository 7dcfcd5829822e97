package plan

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/cluster/cleanup"
	"github.com/longhaul-tests/longhaul/internal/fault/inject"
	"github.com/longhaul-tests/longhaul/internal/load"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/retry"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// history is what a run has been through before an attempt.
type history struct {
	attempts []result.Attempt
	// base is the record that steps are kept from, if any.
	base *result.Record
	// passed is set if no attempt is needed.
	passed *result.Record
}

// lookBack reads the earlier attempts, and gives this one its number.
func (a *attempt) lookBack(ctx context.Context) (past history, err error) {
	retry := a.request.Retry
	latest := retry.Previous
	stored, err := store.LoadRecord(ctx, a.store, a.Env.RunID)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return past, err
	}
	if err == nil && (latest == nil || stored.Attempt > latest.Attempt || stored.Attempt == latest.Attempt && stored.ExitCode != nil) {
		latest = &stored
	}
	if latest != nil {
		if latest.Test != a.Plan.Test || latest.Kind != a.Plan.Kind || latest.TestDigest != a.Plan.TestDigest || latest.Size != a.Plan.Size {
			return past, verdict.Newf(result.ExitUsage, "the id %s belongs to another test in %s: choose another", a.Env.RunID, a.Env.Results)
		}
		// A request that comes with no record may never have been this run's.
		if differing := a.Plan.DiffersInParams(*latest); retry.Previous == nil && a.Plan.Kind == "" && differing != "" {
			return past, verdict.Newf(result.ExitUsage, "the id %s belongs to a run %s in %s: choose another", a.Env.RunID, differing, a.Env.Results)
		}
		past.base, past.attempts = latest, append(slices.Clone(latest.Attempts), latest.AsEarlier())
		a.Env.Attempt = latest.Attempt + 1
		if latest.Status == result.Passed && !retry.Reset && a.Plan.Kind == "" {
			a.Env.Attempt, past.passed = latest.Attempt, latest
			return past, nil
		}
	}
	if retry.Reset && a.Plan.Kind == "" {
		past.base = retry.Previous
	}
	// An attempt that ended before its first save has left only its plan.
	for ; ; a.Env.Attempt++ {
		var other protocol.StoredPlan
		if found, err := store.GetJSON(ctx, a.store, a.keys().Plan(), &other); !found || other.Execution == a.Env.Execution {
			return past, err
		}
		past.attempts = append(past.attempts, result.Record{Attempt: a.Env.Attempt}.AsEarlier())
	}
}

// follow gives a later attempt the record that it starts with.
func (a *attempt) follow(ctx context.Context, past history) error {
	if len(past.attempts) == 0 {
		return nil
	}
	// What is kept must be in the store before anything is built on it.
	err := a.host.FlushAbandoned(ctx, func(id string, attempt int) bool { return id != a.Env.RunID || attempt >= a.Env.Attempt })
	if err != nil {
		return err
	}
	var earlier protocol.StoredPlan
	found := false
	if past.base != nil && a.Plan.Kind == "" {
		if found, err = store.GetJSON(ctx, a.store, store.AttemptOf(a.Env.RunID, past.base.Attempt).Plan(), &earlier); err != nil {
			return err
		}
	}
	// A built-in test may have changed with longhaul, and the kept steps are of the old one.
	if found {
		if earlier.Plan.Permissions == nil { // The first release stored none.
			earlier.Plan.Permissions = a.Plan.Permissions
		}
		a.Plan = earlier.Plan
		if err := a.host.Policy.Permit(a.Plan, a.permitted()); err != nil {
			return err
		}
	}
	record := a.Plan.NewRecord(a.Env.RunID, a.Env.Attempt, a.request.Labels, time.Time{})
	a.Start, record.Attempts = &record, past.attempts
	if past.base == nil {
		return nil
	}
	if err := a.closeEarlier(ctx, past); err != nil || a.Plan.Kind != "" {
		a.Previous = past.base
		return err
	}
	claim, cluster := a.keptCluster(ctx, *past.base)
	from := a.request.Retry.From
	if past.base.AsEarlier().ExitCode == result.ExitStore && machineOf(earlier.Env) != machineOf(a.Env) {
		from = protocol.Leaves(a.Plan.Steps)[0].ID // What that attempt could not save is on its machine.
	}
	choice := retry.Choose(a.Plan, *past.base, from, cluster)
	if choice.Reuse {
		a.kept = claim
	}
	if err := a.resume(ctx, choice, *past.base); err != nil {
		return err
	}
	choice.Carry(&record, *past.base)
	return nil
}

func machineOf(env step.Env) string {
	return env.MachineQueue[strings.LastIndex(env.MachineQueue, "@")+1:]
}

// closeEarlier saves the attempt before as its own record, which a terminated one has not done.
func (a *attempt) closeEarlier(ctx context.Context, past history) error {
	record := *past.base
	if _, err := a.store.Get(ctx, store.AttemptOf(record.ID, record.Attempt).Record()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if record.ExitCode == nil {
		entry := record.AsEarlier()
		record = record.Ended(entry.ExitCode, entry.Reason, time.Now())
	}
	return store.SaveAttempt(ctx, a.store, record)
}

// keptCluster finds the one that --keep left on this machine, or that an earlier call has taken over.
func (a *attempt) keptCluster(ctx context.Context, base result.Record) (*machine.Claim, *retry.Cluster) {
	claims, _ := a.host.Claims() // Without them, the cluster is made anew.
	for _, claim := range claims {
		env := claim.Env
		if env.RunID != a.Env.RunID || env.Results != a.Env.Results || env.MachineQueue != a.Env.MachineQueue {
			continue
		}
		if env.Reused && env.Attempt == a.Env.Attempt || env.Attempt == base.Attempt && cleanup.Reusable(ctx, a.host, claim) {
			return &claim, &retry.Cluster{Ready: claim.Ready}
		}
	}
	return nil, nil
}

// resumers read back what a kind has stored. A kind that has none starts over.
var resumers = map[string]func(*attempt, context.Context, protocol.Step, result.Record, result.Step) error{
	"load":                (*attempt).resumeLoad,
	protocol.KillPodsKind: (*attempt).resumeKills,
}

// resume reads what the steps that go on have measured. One with nothing stored starts over.
func (a *attempt) resume(ctx context.Context, choice retry.Choice, base result.Record) error {
	a.Resumed = map[string]protocol.Resumed{}
	for _, s := range protocol.Leaves(a.Plan.Steps) {
		i := slices.IndexFunc(base.Steps, func(before result.Step) bool { return before.ID == s.ID })
		if !choice.Resume[s.ID] || i < 0 {
			continue
		}
		resume, resumable := resumers[s.Kind]
		if !resumable {
			choice.Resume[s.ID] = false
			continue
		}
		if err := resume(a, ctx, s, base, base.Steps[i]); err != nil {
			return err
		}
		carried, found := a.carried[s.ID]
		choice.Resume[s.ID] = found
		if found {
			if err := store.PutJSON(ctx, a.store, a.keys().Carried(s.ID), carried); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *attempt) resumeLoad(ctx context.Context, s protocol.Step, base result.Record, before result.Step) error {
	var config step.Load
	if err := json.Unmarshal(s.Config, &config); err != nil {
		return err
	}
	carried, config, err := load.Resume(ctx, a.store, base.ID, before, config, base.Status == result.InfraError || base.Status == result.Failed)
	if err != nil || len(carried.Segments) == 0 {
		return err
	}
	encoded, err := json.Marshal(config)
	a.carried[s.ID], a.Resumed[s.ID] = carried, protocol.Resumed{Config: encoded}
	return err
}

func (a *attempt) resumeKills(ctx context.Context, s protocol.Step, base result.Record, before result.Step) error {
	var config step.KillPods
	if err := json.Unmarshal(s.Config, &config); err != nil {
		return err
	}
	schedule, err := inject.Resume(ctx, a.store, base.ID, before, "kill")
	if err != nil || schedule.Slots == 0 {
		return err
	}
	// A schedule that was cut after its last kill makes one more, whose recovery is then seen.
	config.Duration = max(config.Duration, step.Duration(schedule.Slots)*config.Every+step.Duration(time.Second))
	encoded, err := json.Marshal(config)
	a.carried[s.ID], a.Resumed[s.ID] = schedule, protocol.Resumed{Config: encoded, Schedule: &schedule}
	return err
}
