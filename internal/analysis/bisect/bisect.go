// Package bisect chooses the next run of a bisect, and says what the runs so far
// have shown. It starts from all of them each time, so a later run can overturn the
// verdict on a value, and the search then turns back by itself.
package bisect

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/analysis/noise"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
)

type search struct {
	protocol.Search
	values []value
	// deviation is the noise of the scores, known from so many degrees of freedom.
	deviation float64
	freedom   int
	found     result.Bisection
}

// Next needs at least two values.
func Next(in protocol.Search) protocol.Probe {
	s := &search{Search: in, found: result.Bisection{Param: in.Param, Metric: in.Rules.Metric, Tested: []result.TestedValue{}}}
	s.Rules = s.Rules.WithDefaults()
	s.sort()
	s.measureNoise()
	probe, settled := s.checkEnds()
	if settled {
		probe = s.narrow()
	} else if !probe.Done && s.outOfRuns() {
		probe = protocol.Probe{Done: true, Code: result.ExitGateFailed, Reason: "the limit of runs was reached before the ends were seen to differ"}
	}
	for i, v := range s.values {
		if len(v.trials) > 0 {
			s.found.Tested = append(s.found.Tested, v.tested(s.Values[i]))
		}
	}
	probe.Bisection = s.found
	return probe
}

func (s *search) last() int { return len(s.Values) - 1 }

func (s *search) name(index int) string { return s.Param + "=" + s.Values[index] }

func (s *search) outOfRuns() bool {
	return len(slices.DeleteFunc(slices.Clone(s.Trials), func(t protocol.Trial) bool { return t.Reused })) >= s.Rules.MaxRuns
}

func (s *search) run(index int, why string) protocol.Probe {
	return protocol.Probe{Next: index, Reason: s.name(index) + ", " + why}
}

// checkEnds is settled once the first value is known to be good, and the last bad.
func (s *search) checkEnds() (_ protocol.Probe, settled bool) {
	for _, end := range []int{0, s.last()} {
		switch v := &s.values[end]; {
		case len(v.scores) > 0:
		case len(v.wasted) == 0:
			return s.run(end, "to check the ends"), false
		default:
			t := v.wasted[len(v.wasted)-1]
			v.verdict = skipped
			// A pass is wasted only if it lacks the metric, and a cancel was not the bisect's own.
			code := cmp.Or(map[int]int{result.ExitPassed: result.ExitUsage, result.ExitCancelled: result.ExitError}[t.Code], t.Code)
			return protocol.Probe{Done: true, Code: code, Reason: fmt.Sprintf("the end %s cannot be tested: %s", s.name(end), t.Reason)}, false
		}
	}
	if s.Rules.Metric != "" {
		return s.checkLevels()
	}
	for _, end := range []struct {
		index        int
		want, reason string
	}{{0, good, "the first value, %s, fails"}, {s.last(), bad, "the last value, %s, passes"}} {
		v := &s.values[end.index]
		if v.verdict = s.judge(*v); v.verdict == undecided || v.verdict != end.want && !s.confirmed(*v) {
			return s.run(end.index, "again, to check the ends"), false
		} else if v.verdict != end.want {
			return s.noChange(fmt.Sprintf(end.reason, s.name(end.index))), false
		}
	}
	return protocol.Probe{}, true
}

// checkLevels runs the ends in turn, which also measures the noise.
func (s *search) checkLevels() (_ protocol.Probe, settled bool) {
	first, last := &s.values[0], &s.values[s.last()]
	next := 0
	if s.spent(*first) || !s.spent(*last) && len(last.scores) < len(first.scores) {
		next = s.last()
	}
	more := !s.spent(s.values[next])
	if more && len(s.values[next].scores) < 2 {
		return s.run(next, "again, to measure the noise"), false
	}
	minEffect, uncertainty := float64(*s.Rules.MinEffect), 0.0
	if s.freedom > 0 {
		uncertainty = noise.T(endsRisk, s.freedom) * s.errorBetween(*first, *last)
	} else {
		minEffect = max(minEffect, noise.DefaultLimits.Threshold)
	}
	before, after := noise.Median(first.figures), noise.Median(last.figures)
	large := math.Abs(after-before) > minEffect*before
	switch {
	case large && s.span() > uncertainty:
		first.verdict, last.verdict = good, bad
		return protocol.Probe{}, true
	case more && (s.span()+uncertainty > minEffect || len(last.scores) < len(first.scores)):
		return s.run(next, "again, since the ends are within noise"), false
	case large && s.span() > 0:
		return s.noChange("between the ends " + s.change(*first, *last) + ", which is within the noise"), false
	default:
		return s.noChange(fmt.Sprintf("between the ends %s, which is not worse by %s", s.change(*first, *last), protocol.Share(minEffect))), false
	}
}

func (s *search) noChange(why string) protocol.Probe {
	s.found.Outcome = "no_change"
	return protocol.Probe{Done: true, Code: result.ExitGateFailed, Reason: "there is nothing to bisect: " + why}
}

// narrow looks between the first bad value and the last good one before it.
func (s *search) narrow() protocol.Probe {
	low, high := 0, s.last()
	for i := s.last() - 1; i > 0; i-- {
		if s.values[i].verdict = s.judge(s.values[i]); s.values[i].verdict == bad {
			high = i
		}
	}
	for i := range high {
		if s.values[i].verdict == good {
			low = i
		}
	}
	s.enclose(low, high)

	var probe protocol.Probe
	switch next, open := s.middle(low, high); {
	case open && len(s.values[next].trials) > 0:
		probe = s.run(next, fmt.Sprintf("again, since it is within noise; %d suspects", high-low))
	case open:
		probe = s.run(next, fmt.Sprintf("one of %d suspects", high-low))
	case !s.confirmed(s.values[high]):
		probe = s.run(high, "again, to confirm that it is bad")
	case !s.confirmed(s.values[low]):
		probe = s.run(low, "again, to confirm that it is good")
	default:
		return s.conclude(low, high)
	}
	if s.outOfRuns() {
		s.found.Notes = append(s.found.Notes, "the limit of runs was reached before the answer was sure: another bisect goes on from the stored runs")
		probe = s.conclude(low, high)
		s.found.Outcome, probe.Reason = "range", "unconfirmed: "+probe.Reason
	}
	return probe
}

// middle halves the longest stretch that has no skipped value, since broken builds come in rows.
func (s *search) middle(low, high int) (index int, open bool) {
	longest := 0
	for from, i := low+1, low+1; i <= high; i++ {
		if i == high || s.values[i].verdict == skipped {
			if i-from > longest {
				longest, index = i-from, (from+i-1)/2
			}
			from = i + 1
		}
	}
	return index, longest > 0
}

func (s *search) enclose(low, high int) {
	s.found.LastGood, s.found.FirstBad, s.found.Suspects = s.Values[low], s.Values[high], s.Values[low+1:high+1]
}

func (s *search) conclude(low, high int) protocol.Probe {
	place := func(i int) float64 { return s.place(s.values[i].scores...) }
	switch step := place(high) - place(low); {
	case s.Rules.Metric == "":
	case step < 0.25:
		// To blame this value would be to blame the place where a slope crosses a line.
		for low > 0 && (s.values[low].verdict != good || place(low) > margin) {
			low--
		}
		for high < s.last() && (s.values[high].verdict != bad || place(high) < 1-margin) {
			high++
		}
		s.found.Notes = append(s.found.Notes, "no single step was seen: the change is gradual, or lost in the noise")
	case 1-step > max(0.3, sure*s.errorBetween(s.values[low], s.values[high])/s.span()):
		s.found.Notes = append(s.found.Notes, "this is only a part of the change: between the ends "+s.change(s.values[0], s.values[s.last()]))
	}
	s.enclose(low, high)
	s.noteContradictions(high)

	reason := fmt.Sprintf("%s is the first bad value, after %s", s.name(high), s.Values[low])
	s.found.Outcome = "found"
	if high-low > 1 {
		s.found.Outcome = "range"
		reason = fmt.Sprintf("the first bad %s is one of the %d from %s to %s, after %s", s.Param, high-low, s.Values[low+1], s.Values[high], s.Values[low])
	}
	if s.Rules.Metric != "" {
		reason += ": " + s.change(s.values[low], s.values[high])
	}
	return protocol.Probe{Done: true, Reason: reason}
}

func (s *search) noteContradictions(firstBad int) {
	var goodAgain, flaky []string
	for i, v := range s.values {
		if i > firstBad && v.verdict == good {
			goodAgain = append(goodAgain, s.Values[i])
		}
		if s.Rules.Metric == "" && slices.Contains(v.scores, 0) && slices.Contains(v.scores, 1) {
			flaky = append(flaky, s.Values[i])
		}
	}
	if len(goodAgain) > 0 {
		s.found.Notes = append(s.found.Notes, "later values are good again, so there is more than one change: "+strings.Join(goodAgain, ", "))
	}
	if len(flaky) > 0 {
		s.found.Notes = append(s.found.Notes, "the test both passed and failed for "+strings.Join(flaky, ", ")+": raise --confirm, or follow a metric")
	}
}
