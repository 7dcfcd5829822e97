package inject

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
)

var goneBefore = &protocol.Miss{Reason: "something else deleted the victim first", Infra: true}

// Inject hits the slot's victim, or records a miss. A second call waits for the
// first, and then finds its outcome or takes up where that ended.
func (s Step) Inject(ctx context.Context, slot protocol.Slot) (outcome protocol.SlotOutcome, err error) {
	dir, err := s.run.StepDir(s.id)
	if err != nil {
		return outcome, err
	}
	lock, err := disk.Lock(ctx, filepath.Join(dir, "kill.lock"))
	if err != nil {
		return outcome, err
	}
	defer func() { _ = lock.Close() }()
	key := s.run.Keys.Kills(s.id).Key(slot.Index)
	if found, err := store.GetJSON(ctx, s.run.Store, key, &outcome); found || err != nil {
		return outcome, err
	}
	var at time.Time
	if slot.Miss == nil {
		if at, slot.Miss, err = s.injectOnce(ctx, slot); err != nil {
			return outcome, err
		}
	}
	if slot.Miss != nil && slot.Victim != nil {
		if err := s.timer(slot.Index).Stop(ctx, 0); err != nil {
			return outcome, err
		}
	}
	outcome, line := outcomeOf(slot, at.UTC())
	if err := store.PutJSON(ctx, s.run.Store, key, outcome); err != nil {
		return outcome, err
	}
	if s.log(line) == nil {
		_ = s.shipLog(ctx) // The recovery ships it again.
	}
	return outcome, nil
}

// outcomeOf also gives the line for the step's log.
func outcomeOf(slot protocol.Slot, at time.Time) (protocol.SlotOutcome, string) {
	if miss := slot.Miss; miss != nil {
		missed := &result.MissedFault{Step: slot.StepID, Index: slot.Index, Role: slot.Role, Due: slot.Due.UTC(), Reason: miss.Reason}
		return protocol.SlotOutcome{Missed: missed, Infra: miss.Infra}, fmt.Sprintf("=== %s was missed: %s\n", slot.Name(), miss.Reason)
	}
	victim := slot.Victim
	return protocol.SlotOutcome{Fault: &result.Fault{
		Step: slot.StepID, Index: slot.Index, Role: slot.Role, At: at,
		Namespace: victim.Namespace, Pod: victim.Name, UID: victim.UID, Node: victim.Node,
	}}, fmt.Sprintf("=== %s at %s: the %s %s\n", slot.Name(), at.Format(time.RFC3339), slot.Role, victim.Name)
}

// injectOnce gives the time of the fault. A file says that it may have been sent: from
// then on a victim that is gone was this fault's, and one that exists is hit
// however late it is, because the earlier request may still arrive.
func (s Step) injectOnce(ctx context.Context, slot protocol.Slot) (at time.Time, miss *protocol.Miss, err error) {
	injector, err := open(slot)
	if err != nil {
		return at, nil, err
	}
	folder := s.folder(slot.Index)
	sent, err := disk.ReadJSON(folder.Sent(), &at)
	if err == nil && !sent {
		miss, err = s.prepare(ctx, injector, slot)
	}
	if err != nil || miss != nil {
		return at, miss, err
	}
	err = retry(ctx, slot, func(ctx context.Context) error {
		if sent {
			if exists, err := injector.Exists(ctx, *slot.Victim); err != nil || !exists {
				return err
			}
		}
		at = time.Now()
		if err := disk.WriteJSON(folder.Sent(), at); err != nil {
			return verdict.OfMachine(err)
		}
		hit, err := injector.Inject(ctx, slot)
		if err == nil && !hit && !sent {
			miss = goneBefore
		}
		sent = true
		return err
	})
	return at, miss, err
}

// prepare starts the timer of the recovery ahead of the fault, so that no crash can fall between the two.
func (s Step) prepare(ctx context.Context, injector Injector, slot protocol.Slot) (*protocol.Miss, error) {
	var exists bool
	miss, err := untilLate(ctx, slot, func() (err error) {
		exists, err = injector.Exists(ctx, *slot.Victim)
		return err
	})
	if err != nil || miss != nil {
		return miss, err
	}
	if !exists {
		return goneBefore, nil
	}
	if err := s.catchUp(ctx, slot.Index); err != nil {
		return nil, err
	}
	job := Job{Slot: slot}
	if err := retry(ctx, slot, func(ctx context.Context) error { return injector.Prepare(ctx, &job) }); err != nil {
		return nil, err
	}
	return nil, s.startTimer(ctx, job)
}

// retry repeats a call that the fault cannot do without.
func retry(ctx context.Context, slot protocol.Slot, call func(context.Context) error) error {
	return poll.Policy{Every: 500 * time.Millisecond, Tolerate: timeout.Inject, Permanent: verdict.Has, GiveUp: func(err error) error {
		return verdict.Newf(result.ExitCluster, "cannot make %s, of the %s %s: %v", slot.Name(), slot.Role, slot.Victim.Name, err)
	}}.Retry(ctx, call)
}
