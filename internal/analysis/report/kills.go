package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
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

// Label is its role, after its kind unless that is a kill.
func (k *kill) Label() string {
	if k.Noun() == "kill" {
		return k.Role
	}
	return k.Kind + " " + k.Role
}

// Victim names what it hit.
func (k *kill) Victim() string { return cmp.Or(k.Target, k.Pod) }

// FaultNoun is "kill" for a run that only deleted pods.
func (r *run) FaultNoun() string {
	if slices.ContainsFunc(r.Kills, func(k *kill) bool { return k.Noun() != "kill" }) {
		return "fault"
	}
	return "kill"
}

// faultGroup sums up the faults of one kind on one kind of target.
type faultGroup struct {
	Kind, Role              string
	Count                   int
	Median, Slowest, Failed string
}

// FaultKinds are in the order of their first faults.
func (r *run) FaultKinds() (groups []faultGroup) {
	var keys []faultGroup
	members := map[faultGroup][]*kill{}
	for _, k := range r.Kills {
		key := faultGroup{Kind: cmp.Or(k.Kind, "kill"), Role: k.Role}
		if members[key] = append(members[key], k); len(members[key]) == 1 {
			keys = append(keys, key)
		}
	}
	for _, g := range keys {
		kills := slices.SortedStableFunc(slices.Values(members[g]), func(a, b *kill) int {
			return cmp.Compare(*cmp.Or(a.RecoveredAfterS, new(math.Inf(1))), *cmp.Or(b.RecoveredAfterS, new(math.Inf(1))))
		})
		g.Count, g.Median, g.Slowest = len(kills), kills[(len(kills)-1)/2].Recovery(), kills[len(kills)-1].Recovery()
		var failed int64
		for _, k := range kills {
			if failed += k.Failed(); k.FailedRequests != nil {
				g.Failed = count(failed)
			}
		}
		groups = append(groups, g)
	}
	return groups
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

// killTable lists kills in the order of their times.
type killTable struct {
	Kills        []*kill
	Kinds        []faultGroup
	Noun, Repeat string
	// Left counts the cheapest ones, for which the page has no room.
	Left   int
	Missed []result.MissedFault
	// Retried says that retries hid failures, and Plotted that the series were read.
	Retried, Plotted, Folded bool
}

// KillTable is nil for a run that planned no kill.
func (r *run) KillTable(most int) *killTable {
	if len(r.Kills)+len(r.MissedFaults) == 0 {
		return nil
	}
	t := &killTable{Kills: slices.Clone(r.byCost[:min(len(r.byCost), most)]), Missed: r.MissedFaults[:min(len(r.MissedFaults), most/10)]}
	t.Kinds, t.Noun, t.Repeat = r.FaultKinds(), r.FaultNoun(), r.RepeatFaults()
	slices.SortStableFunc(t.Kills, func(a, b *kill) int { return a.At.Compare(b.At) })
	t.Left, t.Folded = len(r.Kills)+len(r.MissedFaults)-len(t.Kills)-len(t.Missed), len(t.Kills)+len(t.Missed) > mostShaded
	for _, k := range t.Kills {
		t.Retried, t.Plotted = t.Retried || valueOf(k.FirstTryFailures) > k.Failed(), t.Plotted || k.Plotted
	}
	return t
}

// faultImpact is what the kills cost, in a sentence and a smaller one.
type faultImpact struct {
	Headline, Detail string
	// Worst is the kill that the headline names, if any.
	Worst *kill
}

// FaultImpact is nil for a run with no kill.
func (r *run) FaultImpact() *faultImpact {
	if len(r.byCost) == 0 {
		return nil
	}
	noun := r.FaultNoun()
	worst, all := r.byCost[0], plural(len(r.byCost), noun)
	var counted, ties, costly, overlapping int
	var absorbed, failures int64
	for _, k := range r.byCost {
		if k.FailedRequests != nil {
			counted++
		}
		if k.Failed() == worst.Failed() {
			ties++
		}
		if k.Failed() > 0 {
			costly++
		}
		if k != worst && k.window(worst.At).overlaps(worst.window(worst.At)) {
			overlapping++
		}
		absorbed += valueOf(k.FirstTryFailures)
	}
	for _, s := range r.Steps {
		n, _ := s.Metrics["failures"].(float64)
		failures += int64(n)
	}
	switch {
	case counted == 0 && r.ExitCode == nil:
		return &faultImpact{Headline: all + " so far", Detail: "Their cost is counted when the run ends."}
	case counted == 0:
		const why = "No load counted requests by the second at that time; hey and wrk cannot."
		return &faultImpact{Headline: all + ", at an unknown cost", Detail: why}
	case costly == 0:
		t := &faultImpact{Headline: "No request failed between a " + noun + " and its recovery", Detail: all + "."}
		if counted < len(r.byCost) {
			t.Detail = fmt.Sprintf("%s, of which a load measured %s.", all, count(counted))
		}
		if absorbed > 0 {
			t.Detail += " Retries saved " + plural(absorbed, "request") + "."
		}
		return t
	}
	headline := fmt.Sprintf("%s %d cost the most: %s", strings.ToUpper(noun[:1])+noun[1:], worst.Index, plural(worst.Failed(), "failed request"))
	var details []string
	say := func(applies bool, format string, args ...any) {
		if applies {
			details = append(details, fmt.Sprintf(format, args...))
		}
	}
	longest := slices.MaxFunc(r.byCost, func(a, b *kill) int { return cmp.Compare(a.OutageS, b.OutageS) })
	// A kill in a load's skipped start can cost more than the load counted.
	say(worst.Failed() <= failures, "That is %s of the run's %s.", share(float64(worst.Failed())/float64(max(failures, 1))), count(failures))
	say(overlapping > 0, "It overlaps %s, and a request that failed then counts for each.", plural(overlapping, "other "+noun))
	say(ties > 1, "%s cost as much.", plural(ties-1, "other"))
	say(costly < len(r.byCost), "Requests failed after %s of %s.", count(costly), all)
	say(longest.OutageS > 0, "The longest outage after a %s, %.1fs, followed %[1]s %[3]d.", noun, longest.OutageS, longest.Index)
	return &faultImpact{Worst: worst, Headline: headline, Detail: strings.Join(details, " ")}
}

// Costliest gives at most n kills that a load measured, by their cost.
func (r *run) Costliest(n int) []*kill {
	return slices.DeleteFunc(slices.Clone(r.byCost[:min(n, len(r.byCost))]), func(k *kill) bool { return k.FailedRequests == nil })
}
