package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/result"
)

// kill is a fault, with what the plots add to the record.
type kill struct {
	result.Fault
	// Name is its index, with its step if the run has several that kill.
	Name string
	// Costliest marks the one that the report points out, and Share is the cost as a part of that one's.
	Costliest bool
	Share     percent
	// OutageS is the longest outage, and FailedLater the failures after the recovery,
	// both until the next kill. They are known if Plotted.
	OutageS     float64
	FailedLater int64
	Plotted     bool
	// openS lasts until the recovery or, if none was seen, the end of its attempt.
	openS float64
}

func valueOf[N int64 | float64](n *N) N {
	if n == nil {
		return 0
	}
	return *n
}

func (k *kill) Failed() int64 { return valueOf(k.FailedRequests) }

// Recovery words the time until the cluster was whole again.
func (k *kill) Recovery() string {
	if k.RecoveredAfterS == nil {
		return "not seen"
	}
	if k.RecoveryUntimed {
		return "≤ " + text.Number(*k.RecoveredAfterS) + "s"
	}
	return text.Number(*k.RecoveredAfterS) + "s"
}

// window is the time for which it was open, in seconds from an origin.
func (k *kill) window(origin time.Time) span {
	from := k.At.Sub(origin).Seconds()
	return span{from, from + k.openS}
}

// killsOf gives the faults in the order of their times, and the same with the costliest first.
func (r *run) killsOf(faults []result.Fault) (inOrder, byCost []*kill) {
	several := slices.ContainsFunc(faults, func(f result.Fault) bool { return f.Step != faults[0].Step })
	for _, f := range faults {
		k := &kill{Fault: f, Name: fmt.Sprint(f.Index), openS: valueOf(f.RecoveredAfterS)}
		if several {
			k.Name += " of " + f.Step
		}
		if f.RecoveredAfterS == nil {
			k.openS = r.endOfAttemptAt(f.At).Sub(f.At).Seconds()
		}
		inOrder = append(inOrder, k)
	}
	slices.SortStableFunc(inOrder, func(a, b *kill) int { return a.At.Compare(b.At) })
	byCost = slices.Clone(inOrder)
	slices.SortStableFunc(byCost, func(a, b *kill) int {
		return cmp.Or(cmp.Compare(b.Failed(), a.Failed()), cmp.Compare(valueOf(b.FirstTryFailures), valueOf(a.FirstTryFailures)),
			cmp.Compare(valueOf(b.RecoveredAfterS), valueOf(a.RecoveredAfterS)))
	})
	if len(byCost) > 0 && byCost[0].Failed() > 0 {
		byCost[0].Costliest = true
		for _, k := range byCost {
			k.Share = percent(100 * float64(k.Failed()) / float64(byCost[0].Failed()))
		}
	}
	return inOrder, byCost
}

func (r *run) endOfAttemptAt(at time.Time) time.Time {
	for _, earlier := range r.Attempts {
		if earlier.EndedAt.After(at) {
			return earlier.EndedAt
		}
	}
	return r.until(r.EndedAt)
}

// attribute adds to each kill what a load saw from then to the next one.
func attribute(kills []*kill, t *trace) {
	end := float64(len(t.seconds))
	for i, k := range kills {
		window, next := k.window(t.start), end
		if i+1 < len(kills) {
			next = min(kills[i+1].At.Sub(t.start).Seconds(), end)
		}
		if window.to < 0 {
			continue
		}
		for at := int(max(window.from, 0)); at < int(next); at++ {
			k.Plotted = true
			// A wait that an earlier kill began is this one's only from here on.
			k.OutageS = max(k.OutageS, min(float64(t.seconds[at].outageMS)/1000, float64(at+1)-window.from))
			if float64(at) >= window.to && !t.probed {
				k.FailedLater += int64(t.seconds[at].failed)
			}
		}
	}
}
