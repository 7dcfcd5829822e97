package workflows

import (
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/fault"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// faultStep runs a schedule of faults of any kind.
type faultStep struct {
	fault.Schedule
	h   step.Handle
	in  protocol.Call[protocol.FaultConfig]
	aim func(*protocol.Slot)
}

// injectFaults ends when the duration has passed and the cluster has recovered from every
// fault. aim gives each slot its kind and role.
func injectFaults(ctx workflow.Context, h step.Handle, schedule fault.Schedule, aim func(*protocol.Slot)) (step.Output, error) {
	config := &schedule.Config
	if config.Seed == 0 {
		config.Seed = int64(crc32.ChecksumIEEE([]byte(h.Env().RunID+"/"+h.ID()))) + 1
	}
	in := protocol.Call[protocol.FaultConfig]{Env: h.Env(), StepID: h.ID(), Config: *config}
	s := &faultStep{Schedule: schedule, h: h, in: in, aim: aim}
	err := h.Resume(&s.Schedule.Schedule)
	slices.Sort(s.Recoveries)
	if err == nil {
		err = s.run(ctx)
	}
	return s.output(ctx), err
}

func (s *faultStep) run(ctx workflow.Context) error {
	if s.Start.IsZero() {
		if err := awaitLoads(ctx, s.h, s.Config); err != nil {
			return err
		}
		s.Begin(workflow.Now(ctx))
	}
	if err := s.runSlots(ctx); err != nil {
		return err
	}
	if err := s.awaitRecoveries(ctx); err != nil {
		return err
	}
	return s.Judge()
}

func awaitLoads(ctx workflow.Context, h step.Handle, config protocol.FaultConfig) error {
	if len(config.After) == 0 {
		return nil
	}
	if _, err := callStep(ctx, h, protocol.AwaitLoads, config); err != nil {
		return unfinishedIfCancelled(ctx, err, "the load was not being measured yet")
	}
	return nil
}

func (s *faultStep) awaitRecoveries(ctx workflow.Context) error {
	for len(s.Open) > 0 {
		if err := s.takeRecoveries(ctx, time.Time{}); err != nil {
			return err
		}
	}
	return nil
}

// runSlots returns at the end of the duration, or at a finish.
func (s *faultStep) runSlots(ctx workflow.Context) error {
	for {
		if s.OneAtATime {
			if err := s.awaitRecoveries(ctx); err != nil {
				return err
			}
			s.Postpone(workflow.Now(ctx))
		}
		due, pickAt, more := s.Next()
		if !more {
			return s.waitUntil(ctx, s.End())
		}
		if err := s.waitUntil(ctx, pickAt); err != nil || s.h.Finishing() {
			return err
		}
		if err := s.inject(ctx, due); err != nil {
			return err
		}
		if ctx.Err() == nil && workflow.GetInfo(ctx).GetContinueAsNewSuggested() {
			return s.h.ContinueAsNew(ctx, s.Schedule.Schedule)
		}
	}
}

// waitUntil takes in recoveries meanwhile. A finish ends it early.
func (s *faultStep) waitUntil(ctx workflow.Context, until time.Time) error {
	// The open faults are looked at even if the time has come, so that a schedule
	// that runs behind still learns of a cluster that does not recover.
	for len(s.Open) > 0 && !s.h.Finishing() {
		if err := s.takeRecoveries(ctx, until); err != nil || !workflow.Now(ctx).Before(until) {
			return err
		}
	}
	if wait := until.Sub(workflow.Now(ctx)); wait > 0 {
		_, err := awaitFor(ctx, wait, "Wait for the next "+s.Noun, s.h.Finishing)
		return err
	}
	return ctx.Err()
}

// inject picks first, so the victim is in the history and a retry spares its replacement.
func (s *faultStep) inject(ctx workflow.Context, due time.Time) error {
	slot := s.Slot(s.in, due)
	s.aim(&slot)
	onMachine := activityOpts{queue: s.in.Env.MachineQueue, attempt: 15 * time.Minute}
	slot, err := call(ctx, protocol.PickVictim, slot, onMachine)
	if err == nil {
		err = pause(ctx, due.Sub(workflow.Now(ctx)), "Wait until the "+s.Noun+" is due")
	}
	if err != nil {
		return err
	}
	// No cancel reaches this, so a fault that happened is always on record.
	outcome, err := call(withoutCancel(ctx), protocol.InjectFault, slot, onMachine)
	if err != nil {
		return err
	}
	s.Count(outcome)
	s.h.Report(ctx, s.output(ctx))
	return nil
}

func (s *faultStep) takeRecoveries(ctx workflow.Context, until time.Time) error {
	in := protocol.RecoveryInput{Call: s.in, Open: s.Open, Until: until}
	recoveries, err := call(ctx, protocol.AwaitRecovery, in, activityOpts{queue: s.in.Env.MachineQueue})
	if err != nil {
		return unfinishedIfCancelled(ctx, err, fmt.Sprintf("the cluster had not recovered from %s %d", s.Noun, s.Open[0]))
	}
	for _, recovery := range recoveries {
		if err := s.Close(recovery); err != nil {
			return err
		}
		s.h.Report(ctx, s.output(ctx))
	}
	return nil
}

func (s *faultStep) output(ctx workflow.Context) step.Output {
	return s.Output(s.h.ID(), s.in.Env.Attempt, workflow.Now(ctx))
}

func unfinishedIfCancelled(ctx workflow.Context, err error, lacking string) error {
	if ctx.Err() == nil {
		return err
	}
	return unfinished{code: result.ExitStepFailed, lacking: lacking, cause: err}
}
