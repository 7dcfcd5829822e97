// Package fault keeps the account of a schedule of faults, whatever their kind: when each is
// due, how many happened, and whether that is enough for a pass. It reads no clock and does
// no I/O, so workflows may use it. Package inject has the work on a machine.
package fault

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

const (
	// pickAhead is the time for choosing a victim and saving its state, before its fault is due.
	pickAhead = 3 * time.Second
	// reported bounds the faults that travel in each report.
	reported = 20
)

// Schedule times every slot from the start, so a late one does not delay the next.
type Schedule struct {
	protocol.Schedule
	Config protocol.FaultConfig
	// Noun is the step's word for a fault, in its metrics and reasons.
	Noun string
	// Only, if set, has the indexes of the slots, which otherwise count from 1.
	Only []int
	// OneAtATime says that a slot waits for the recoveries before it.
	OneAtATime bool
}

// Begin makes the next slot due as soon as a victim can be picked.
func (s *Schedule) Begin(now time.Time) { s.Start = now.Add(pickAhead - s.earlierTime()) }

// earlierTime is the part of the schedule that earlier attempts have covered.
func (s *Schedule) earlierTime() (covered time.Duration) {
	for _, segment := range s.Earlier {
		covered += time.Duration(segment.Metrics["planned"]) * s.Config.Every.Std()
	}
	return covered
}

// Next says when the next slot is due and when to pick its victim, if there is one more.
func (s *Schedule) Next() (due, pickAt time.Time, more bool) {
	every := s.Config.Every.Std()
	offset := time.Duration(s.Slots) * every
	due = s.Start.Add(offset)
	return due, due.Add(-min(pickAhead, every/4)), offset < s.Config.Duration.Std()
}

// Slot gives the next one.
func (s *Schedule) Slot(in protocol.Call[protocol.FaultConfig], due time.Time) protocol.Slot {
	slot := protocol.Slot{Call: in, Index: s.Slots + 1, Due: due, Patient: s.OneAtATime}
	if len(s.Only) > 0 {
		slot.Index, slot.Place = s.Only[s.Slots], s.Slots+1
	}
	return slot
}

// Postpone moves the rest of the schedule, so that the next slot is not due before its victim can be picked.
func (s *Schedule) Postpone(now time.Time) {
	if _, pickAt, more := s.Next(); more && now.After(pickAt) {
		s.Start = s.Start.Add(now.Sub(pickAt))
	}
}

// Choose gives the place of a slot's fault in a list. It depends only on the seed and the slot's index.
func Choose(slot protocol.Slot, faults int, random bool) int {
	if !random {
		return (slot.Index - 1) % faults
	}
	sum := sha256.Sum256([]byte(strconv.FormatInt(slot.Config.Seed, 10) + "/" + strconv.Itoa(slot.Index)))
	return int(binary.BigEndian.Uint32(sum[:]) % uint32(faults))
}

// End is when the duration is over.
func (s *Schedule) End() time.Time { return s.Start.Add(s.Config.Duration.Std()) }

// Late says whether a slot is so far behind that it would crowd the next.
func Late(slot protocol.Slot, now time.Time) bool {
	if slot.Patient { // The next one waits for it.
		return now.Sub(slot.Due) > min(slot.Config.RecoverWithin.Std(), time.Minute)
	}
	return now.Sub(slot.Due) > slot.Config.Every.Std()/2
}

// Count adds the outcome of the next slot.
func (s *Schedule) Count(outcome protocol.SlotOutcome) {
	s.Slots++
	if f := outcome.Fault; f != nil {
		s.Injected++
		s.Open, s.Faults = append(s.Open, f.Index), appendLatest(s.Faults, *f)
		if f.Role == protocol.RoleHead {
			s.Heads++
		}
		return
	}
	s.Missed = appendLatest(s.Missed, *outcome.Missed)
	if outcome.Infra {
		s.Excused++
		if outcome.Missed.Role == protocol.RoleHead {
			s.ExcusedHeads++
		}
	}
}

func appendLatest[T any](list []T, item T) []T {
	return append(list[max(len(list)+1-reported, 0):], item)
}

// Close ends an open fault. It gives a verdict if the cluster did not recover from it.
func (s *Schedule) Close(recovery protocol.Recovery) error {
	if recovery.Code != 0 {
		return verdict.New(recovery.Code, recovery.Reason)
	}
	s.Open = slices.DeleteFunc(slices.Clone(s.Open), func(index int) bool { return index == recovery.Index })
	if !recovery.Untimed {
		place, _ := slices.BinarySearch(s.Recoveries, recovery.AfterS)
		s.Recoveries = slices.Insert(s.Recoveries, place, recovery.AfterS)
	}
	if i := slices.IndexFunc(s.Faults, func(f result.Fault) bool { return f.Index == recovery.Index }); i >= 0 {
		s.Faults[i].RecoveredAfterS, s.Faults[i].RecoveryUntimed, s.Faults[i].RevertedAt = &recovery.AfterS, recovery.Untimed, recovery.RevertedAt
	}
	return nil
}

// Judge requires nine faults in ten, and the head among them if it was planned.
// The infrastructure gets the blame only if its misses alone made the difference.
func (s *Schedule) Judge() error {
	headEvery := s.Config.HeadEvery
	enough := func(injected, heads int) bool {
		return injected > 0 && 10*injected >= 9*s.Slots && (heads > 0 || headEvery == 0 || s.Slots < headEvery)
	}
	if enough(s.Injected, s.Heads) {
		return nil
	}
	if s.Slots == 0 {
		return verdict.New(result.ExitUnmeasured, "it ended before its first "+s.Noun)
	}
	code := result.ExitStepFailed
	if enough(s.Injected+s.Excused, s.Heads+s.ExcusedHeads) {
		code = result.ExitUnmeasured
	}
	shortfall := fmt.Sprintf("only %d of the %d planned %ss happened, and a pass needs 90%%", s.Injected, s.Slots, s.Noun)
	if enough(s.Injected, 1) {
		shortfall = fmt.Sprintf("no planned %s of the head happened", s.Noun)
	}
	last := s.Missed[len(s.Missed)-1]
	return verdict.Newf(code, "%s (%s %d was missed: %s)", shortfall, s.Noun, last.Index, last.Reason)
}

// Output gives the step's figures so far. Recoveries must be sorted, as Close keeps them.
func (s *Schedule) Output(stepID string, attempt int, now time.Time) step.Output {
	out := step.Output{Faults: s.Faults, MissedFaults: s.Missed, EndedAt: s.End(), Metrics: map[string]any{
		s.Noun + "s": s.Injected, "missed": s.Slots - s.Injected, "planned": s.Slots, "seed": s.Config.Seed,
	}}
	if s.Noun == "kill" {
		out.Metrics["head_kills"] = s.Heads
	}
	if sorted := s.Recoveries; len(sorted) > 0 {
		median := (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
		out.Metrics["recovery_p50_s"], out.Metrics["recovery_max_s"] = median, sorted[len(sorted)-1]
		out.PerfMetrics = []result.PerfMetric{{Name: stepID + "_recovery_p50_s", Value: median, Type: result.Latency}}
	}
	for _, f := range s.Faults {
		if f.RecoveredAfterS == nil {
			continue
		}
		if recovered := f.At.Add(time.Duration(*f.RecoveredAfterS * float64(time.Second))); recovered.After(out.EndedAt) {
			out.EndedAt = recovered
		}
	}
	if len(s.Earlier) > 0 && !s.Start.IsZero() {
		out.Segments, out.PerfMetrics = s.Segments(attempt, s.Start.Add(s.earlierTime()), now), nil
		out.Note = fmt.Sprintf("run in %d segments, not as one schedule", len(out.Segments))
	}
	return out
}

// Segments adds to Earlier the one that has the slots since.
func (s *Schedule) Segments(attempt int, start, end time.Time) []result.Segment {
	injected := s.Noun + "s"
	own := map[string]float64{"planned": float64(s.Slots), injected: float64(s.Injected)}
	for _, earlier := range s.Earlier {
		own["planned"] -= earlier.Metrics["planned"]
		own[injected] -= earlier.Metrics[injected]
	}
	return append(slices.Clone(s.Earlier), result.Segment{Attempt: attempt, StartedAt: start.UTC(), EndedAt: end.UTC(), Metrics: own})
}
