// Package store has the activities that write result.json and gather a run's faults.
package store

import (
	"context"
	"os"

	"go.temporal.io/sdk/activity"

	"github.com/longhaul-tests/longhaul/internal/fault/inject"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// atTheEnd makes a function wait for the store as the end of a run does.
func atTheEnd[In, Out any](env step.Env, run func(context.Context, In) (Out, error)) func(context.Context, In) (Out, error) {
	var limit step.Duration
	if err := limit.UnmarshalText([]byte(os.Getenv("LONGHAUL_STORE_PATIENCE"))); err == nil {
		return machine.RetryStoreFor(run, min(limit.Std(), protocol.LongestStoreWait))
	} else if store.IsURL(env.Results) {
		return machine.RetryStoreFor(run, timeout.BucketAtEnd)
	}
	return machine.RetryStoreFor(run, timeout.FolderAtEnd)
}

// Register adds the activities. A folder is tied to its machine, and so is what waits for S3.
func Register(shared, own machine.Registry, h machine.Host) {
	a := activities{h}
	machine.Register(own, protocol.SaveRecord, a.saveRecord)
	machine.Register(own, protocol.CollectFaults, func(ctx context.Context, in protocol.FaultsInput) (protocol.Faults, error) {
		return atTheEnd(in.Env, a.collectFaults)(ctx, in)
	})
	machine.Register(shared, protocol.SaveElsewhere, saveElsewhere)
}

type activities struct{ host machine.Host }

// saveRecord does nothing if the same or a later revision is stored. No verdict is saved
// before all that it rests on.
func (a activities) saveRecord(ctx context.Context, in protocol.SaveInput) (protocol.None, error) {
	if err := machine.CheckExecution(ctx, in.Env); err != nil {
		return protocol.None{}, err
	}
	flushAndSave := func(ctx context.Context, in protocol.SaveInput) (protocol.None, error) {
		if err := a.host.Flush(ctx, in.Env); err != nil {
			return protocol.None{}, err
		}
		return protocol.None{}, save(ctx, in)
	}
	if in.Record.ExitCode == nil {
		return flushAndSave(ctx, in)
	}
	if _, err := atTheEnd(in.Env, flushAndSave)(ctx, in); err != nil {
		return protocol.None{}, err
	}
	if err := a.host.Release(in.Env); err != nil {
		activity.GetLogger(ctx).Warn("A sweep will remove what waited for the store.", "error", err)
	}
	return protocol.None{}, nil
}

// saveElsewhere writes only to a store that has the attempt, and not to another
// machine's folder of the same name.
func saveElsewhere(ctx context.Context, in protocol.SaveInput) (protocol.None, error) {
	s, err := store.Open(in.Env.Results)
	if err != nil {
		return protocol.None{}, err
	}
	var plan protocol.StoredPlan
	if _, err := store.GetJSON(ctx, s, store.AttemptOf(in.Env.RunID, in.Env.Attempt).Plan(), &plan); err != nil {
		return protocol.None{}, err
	}
	if plan.Execution != activity.GetInfo(ctx).WorkflowExecution.RunID {
		return protocol.None{}, verdict.New(result.ExitStore, "the store is on that machine")
	}
	return protocol.None{}, save(ctx, in)
}

func save(ctx context.Context, in protocol.SaveInput) error {
	s, err := store.Open(in.Env.Results)
	if err != nil {
		return err
	}
	if in.Superseded {
		return store.SaveAttempt(ctx, s, in.Record)
	}
	return store.SaveRecord(ctx, s, in.Record)
}

func (a activities) collectFaults(ctx context.Context, in protocol.FaultsInput) (protocol.Faults, error) {
	s, err := a.host.Store(in.Env)
	if err != nil {
		return protocol.Faults{}, err
	}
	return inject.Collect(ctx, s, in)
}
