package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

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
	worst, all := r.byCost[0], plural(len(r.byCost), "kill")
	var counted, ties, costly int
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
		t := &faultImpact{Headline: "No request failed between a kill and its recovery", Detail: all + "."}
		if counted < len(r.byCost) {
			t.Detail = fmt.Sprintf("%s, of which a load measured %s.", all, count(counted))
		}
		if absorbed > 0 {
			t.Detail += " Retries saved " + plural(absorbed, "request") + "."
		}
		return t
	}
	headline := fmt.Sprintf("Kill %d cost the most: %s", worst.Index, plural(worst.Failed(), "failed request"))
	var details []string
	say := func(applies bool, format string, args ...any) {
		if applies {
			details = append(details, fmt.Sprintf(format, args...))
		}
	}
	overlapping := r.overlapping(worst)
	longest := slices.MaxFunc(r.byCost, func(a, b *kill) int { return cmp.Compare(a.OutageS, b.OutageS) })
	// A kill in a load's skipped start can cost more than the load counted.
	say(worst.Failed() <= failures, "That is %s of the run's %s.", share(float64(worst.Failed())/float64(max(failures, 1))), count(failures))
	say(overlapping > 0, "It overlaps %s, and a request that failed then counts for each.", plural(overlapping, "other kill"))
	say(ties > 1, "%s cost as much.", plural(ties-1, "other"))
	say(costly < len(r.byCost), "Requests failed after %s of %s.", count(costly), all)
	say(longest.OutageS > 0, "The longest outage after a kill, %.1fs, followed kill %d.", longest.OutageS, longest.Index)
	return &faultImpact{Worst: worst, Headline: headline, Detail: strings.Join(details, " ")}
}

// overlapping counts the other kills that were open together with one.
func (r *run) overlapping(k *kill) (n int) {
	for _, other := range r.Kills {
		if other != k && other.window(k.At).overlaps(k.window(k.At)) {
			n++
		}
	}
	return n
}

// Costliest gives at most n kills that a load measured, by their cost.
func (r *run) Costliest(n int) []*kill {
	return slices.DeleteFunc(slices.Clone(r.byCost[:min(n, len(r.byCost))]), func(k *kill) bool { return k.FailedRequests == nil })
}
