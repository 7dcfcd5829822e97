package inject

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/fault"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Step is a step that injects faults, on its machine.
type Step struct {
	run      machine.Run
	launcher machine.Launcher
	id       string
	// kinds has the team's own faults. It may be nil.
	kinds *step.Registry
}

// NewStep touches nothing: a step's state is in the run's workspace and store.
func NewStep(run machine.Run, id string, kinds *step.Registry) Step { return Step{run, run, id, kinds} }

const folderPrefix = "kill-"

func folderOf(w machine.Workspace, stepID string, index int) fault.Folder {
	return fault.Folder(w.Path("steps", stepID, folderPrefix+strconv.Itoa(index)))
}

func (s Step) folder(index int) fault.Folder { return folderOf(s.run.Workspace, s.id, index) }

func (s Step) logPath() string { return s.run.Path("steps", s.id, "kills.log") }

func (s Step) log(text string) error {
	if _, err := s.run.StepDir(s.id); err != nil {
		return err
	}
	return disk.Append(s.logPath(), []byte(text))
}

func (s Step) shipLog(ctx context.Context) error { return s.run.StepLog(s.id, s.logPath()).Ship(ctx) }

// inspectFor bounds the look at a victim, so that one which hangs is hit on time.
const inspectFor = 4 * time.Second

// Pick chooses a victim, and writes its state to the step's log. It changes nothing
// in the cluster, so a second call may choose anew.
func (s Step) Pick(ctx context.Context, slot protocol.Slot) (protocol.Slot, error) {
	injector, err := open(slot, s.kinds)
	if err != nil {
		return slot, err
	}
	var victim Candidate
	var none *protocol.Miss
	slot.Miss, err = untilLate(ctx, slot, func() error {
		candidates, err := injector.Candidates(ctx, slot)
		if err != nil {
			return err
		}
		switch victim, none = choose(candidates, slot); {
		case none != nil && slot.Fault != nil: // A process may be on its way, as a task's is.
			return noVictim(none.Reason)
		case none == nil && victim.Identify != nil:
			victim.Victim, err = victim.Identify(ctx, victim.Victim)
		}
		return err
	})
	if slot.Miss = cmp.Or(slot.Miss, none); err != nil || slot.Miss != nil {
		return slot, err
	}
	slot.Victim = &victim.Victim
	text := fmt.Sprintf("\n=== before %s: the %s %s (%s)\n", slot.Name(), slot.Role, victim.Name, victim.UID)
	if victim.Inspect != nil {
		brief, cancel := context.WithTimeout(ctx, min(inspectFor, slot.Config.Every.Std()/4))
		defer cancel()
		text += string(victim.Inspect(brief))
	}
	return slot, s.log(text)
}

// noVictim is an error of a pick whose cause is the state of the cluster under test.
type noVictim string

func (e noVictim) Error() string { return string(e) }

// untilLate repeats a call for as long as the fault may still happen.
func untilLate(ctx context.Context, slot protocol.Slot, call func() error) (miss *protocol.Miss, err error) {
	cause := protocol.Miss{Reason: "the worker or Temporal was away when it was due", Infra: true}
	err = poll.Until(ctx, 250*time.Millisecond, func() (bool, error) {
		if fault.Late(slot, time.Now()) {
			miss = &cause
			return true, nil
		}
		err := call()
		if err == nil || verdict.Has(err) {
			return true, err
		}
		_, ofProduct := errors.AsType[noVictim](err)
		cause = protocol.Miss{Reason: err.Error(), Infra: !ofProduct}
		return false, nil
	})
	return miss, err
}

// choose depends only on the seed, the slot's index and the number of candidates.
func choose(candidates []Candidate, slot protocol.Slot) (Candidate, *protocol.Miss) {
	if len(candidates) == 0 {
		return Candidate{}, &protocol.Miss{Reason: "no " + slot.Role + " was running"}
	}
	chosen := rand.New(rand.NewPCG(uint64(slot.Config.Seed), uint64(slot.Index))).IntN(len(candidates))
	left := 0
	for i, candidate := range candidates {
		if candidate.Healthy && i != chosen {
			left++
		}
	}
	single := slices.Contains([]string{protocol.RoleHead, step.TargetController, step.TargetGCS, step.TargetRedis}, slot.Role)
	if floor := slot.Config.MinHealthy; !single && left < floor {
		return Candidate{}, &protocol.Miss{Reason: fmt.Sprintf("it would have left %d healthy, and min_healthy is %d", left, floor)}
	}
	return candidates[chosen], nil
}

// goneBefore blames the infrastructure for a pod, which only Kubernetes deletes. A process ends by itself.
func goneBefore(slot protocol.Slot) *protocol.Miss {
	if slot.Fault != nil {
		return &protocol.Miss{Reason: "its target had ended first"}
	}
	return &protocol.Miss{Reason: "something else deleted the victim first", Infra: true}
}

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
	key := s.run.Keys.Kills(s.id).Key(cmp.Or(slot.Place, slot.Index))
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
		// With an outcome, the fault explains nothing any more.
		if folder := s.folder(slot.Index); slot.Fault != nil && disk.Exists(string(folder)) {
			if err := disk.WriteJSON(folder.Outcome(), protocol.Recovery{Index: slot.Index}); err != nil {
				return outcome, err
			}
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
		missed := &result.MissedFault{Step: slot.StepID, Index: slot.Index, Kind: slot.Verb(), Role: slot.Role, Due: slot.Due.UTC(), Reason: miss.Reason}
		return protocol.SlotOutcome{Missed: missed, Infra: miss.Infra}, fmt.Sprintf("=== %s was missed: %s\n", slot.Name(), miss.Reason)
	}
	victim, pod := slot.Victim, ""
	if slot.Kind == protocol.PodKill {
		pod = victim.Name
	}
	return protocol.SlotOutcome{Fault: &result.Fault{
		Step: slot.StepID, Index: slot.Index, Kind: slot.Verb(), Role: slot.Role, Target: victim.Name, At: at,
		Namespace: victim.Namespace, Pod: pod, UID: victim.UID, Node: victim.Node,
	}}, fmt.Sprintf("=== %s at %s: %s\n", slot.Name(), at.Format(time.RFC3339), slot.What())
}

// injectOnce gives the time of the fault. A file says that it may have been sent: from
// then on a victim that is gone was this fault's, and one that exists is hit
// however late it is, because the earlier request may still arrive.
func (s Step) injectOnce(ctx context.Context, slot protocol.Slot) (at time.Time, miss *protocol.Miss, err error) {
	injector, err := open(slot, s.kinds)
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
		if reason, ok := errors.AsType[noEffect](err); ok {
			miss, err = &protocol.Miss{Reason: string(reason)}, nil
		} else if err == nil && !hit && !sent {
			miss = goneBefore(slot)
		}
		sent = true
		return err
	})
	_, _ = disk.ReadJSON(folder.Sent(), &at) // An injector may know better when it hit.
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
		return goneBefore(slot), nil
	}
	if err := s.catchUp(ctx, slot.Index); err != nil {
		return nil, err
	}
	job := Job{Slot: slot}
	if err := retry(ctx, slot, func(ctx context.Context) error { return injector.Prepare(ctx, &job) }); err != nil {
		return nil, err
	}
	notice := job.Notice
	notice.Folder, notice.Until = job.folder(), time.Now().Add(timeout.Inject+(slot.Lasts()+slot.Config.RecoverWithin).Std())
	if err := notice.Give(string(s.run.Workspace)); err != nil {
		return nil, err
	}
	return nil, s.startTimer(ctx, job)
}

// retry repeats a call that the fault cannot do without.
func retry(ctx context.Context, slot protocol.Slot, call func(context.Context) error) error {
	return poll.Policy{Every: 500 * time.Millisecond, Tolerate: timeout.Inject, Permanent: verdict.Has, GiveUp: func(err error) error {
		return verdict.Newf(result.ExitCluster, "cannot make %s, of %s: %v", slot.Name(), slot.What(), err)
	}}.Retry(ctx, call)
}
