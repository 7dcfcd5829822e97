package inject

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/fault"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
)

// inspectFor bounds the look at a victim, so that one which hangs is hit on time.
const inspectFor = 4 * time.Second

// Pick chooses a victim, and writes its state to the step's log. It changes nothing
// in the cluster, so a second call may choose anew.
func (s Step) Pick(ctx context.Context, slot protocol.Slot) (protocol.Slot, error) {
	injector, err := open(slot)
	if err != nil {
		return slot, err
	}
	var candidates []Candidate
	slot.Miss, err = untilLate(ctx, slot, func() (err error) {
		candidates, err = injector.Candidates(ctx, slot)
		return err
	})
	if err != nil || slot.Miss != nil {
		return slot, err
	}
	victim, miss := choose(candidates, slot)
	if miss != nil {
		slot.Miss = miss
		return slot, nil
	}
	slot.Victim = &victim.Victim
	brief, cancel := context.WithTimeout(ctx, min(inspectFor, slot.Config.Every.Std()/4))
	defer cancel()
	heading := fmt.Sprintf("\n=== before %s: the %s %s (%s)\n", slot.Name(), slot.Role, victim.Name, victim.UID)
	return slot, s.log(heading + string(victim.Inspect(brief)))
}

// untilLate repeats a call for as long as the fault may still happen.
func untilLate(ctx context.Context, slot protocol.Slot, call func() error) (miss *protocol.Miss, err error) {
	reason := "the worker or Temporal was away when it was due"
	err = poll.Until(ctx, 250*time.Millisecond, func() (bool, error) {
		if fault.Late(slot, time.Now()) {
			miss = &protocol.Miss{Reason: reason, Infra: true}
			return true, nil
		}
		err := call()
		if err == nil || verdict.Has(err) {
			return true, err
		}
		reason = err.Error()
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
	if floor := slot.Config.MinHealthy; slot.Role != protocol.RoleHead && left < floor {
		return Candidate{}, &protocol.Miss{Reason: fmt.Sprintf("it would have left %d healthy, and min_healthy is %d", left, floor)}
	}
	return candidates[chosen], nil
}
