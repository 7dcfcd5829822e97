package bisect

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"

	"github.com/longhaul-tests/longhaul/internal/analysis/noise"
	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
)

// The verdicts on a value.
const (
	good      = "good"
	bad       = "bad"
	skipped   = "skipped"
	undecided = "undecided"
)

const (
	// endsRisk is how often, at one look, two equal ends may seem to differ.
	endsRisk = 0.005
	// odds is the logarithm of how much likelier one side must be than the other.
	odds = 7
	// margin is how far from the middle a figure must be, however small the noise seems.
	margin = 0.2
	// sure is a distance in standard errors.
	sure = 2.5
	// medianError is how much more a median of a few runs varies than their mean.
	medianError = 1.2
)

// value is one of the bisect's, with its runs.
type value struct {
	trials []protocol.Trial
	// scores has one for each run that counts. Higher is worse: 1 for a failure and 0
	// for a pass, or the metric's logarithm with a sign.
	scores []float64
	// figures has the metric as it was measured.
	figures []float64
	// wasted has the runs that do not count.
	wasted  []protocol.Trial
	verdict string
}

// sort gives each value its runs and their scores.
func (s *search) sort() {
	s.values = make([]value, len(s.Values))
	isFailure := func(t protocol.Trial) bool {
		return result.StatusOf(t.Code) == result.Failed || t.Code == result.ExitTimeout
	}
	var model protocol.Trial
	if i := slices.IndexFunc(s.Trials, func(t protocol.Trial) bool { return t.Index == s.last() && isFailure(t) }); i >= 0 {
		model = s.Trials[i]
	}
	scale := s.scale()
	for _, t := range s.Trials {
		v := &s.values[t.Index]
		alike := model.Code == 0 || t.Code == model.Code && (t.FailedAt == model.FailedAt || t.FailedAt == "" || model.FailedAt == "")
		v.trials = append(v.trials, t)
		switch {
		case t.Figure != nil:
			score := scale(t.Figure.Value)
			if t.Figure.Type == result.Throughput {
				score = -score
			}
			v.scores, v.figures = append(v.scores, score), append(v.figures, t.Figure.Value)
		case s.Rules.Metric != "" || t.Code != result.ExitPassed && !isFailure(t):
			v.wasted = append(v.wasted, t)
		case t.Code == result.ExitPassed:
			v.scores = append(v.scores, 0)
		case alike || s.Rules.AnyFailure:
			v.scores = append(v.scores, 1)
		default:
			t.Reason = "it fails in another way than the last value: " + t.Reason
			v.wasted = append(v.wasted, t)
		}
	}
}

// scale makes a difference of figures a share, whatever their unit: by the logarithm or,
// since zero has none, by the first figure that is not zero.
func (s *search) scale() func(float64) float64 {
	unit, hasZero := 0.0, false
	for _, t := range s.Trials {
		if t.Figure != nil {
			unit, hasZero = cmp.Or(unit, t.Figure.Value), hasZero || t.Figure.Value == 0
		}
	}
	if !hasZero {
		return math.Log
	}
	return func(figure float64) float64 { return figure / cmp.Or(unit, 1) }
}

// spent says that a value gets no further run.
func (s *search) spent(v value) bool {
	return len(v.scores) >= s.Rules.MaxRepeats || len(v.wasted) > min(len(v.scores), 1)
}

// measureNoise takes the median distance between two runs of the same value, over all
// values, so that a wild run does not count. A verdict has no noise to measure.
func (s *search) measureNoise() {
	var distances []float64
	for _, v := range s.values {
		for i, score := range v.scores {
			for _, earlier := range v.scores[:i] {
				distances = append(distances, math.Abs(score-earlier))
			}
		}
		s.freedom += max(len(v.scores)-1, 0)
	}
	if len(distances) > 0 && s.Rules.Metric != "" {
		const medianDistance = 0.6745 * math.Sqrt2 // Between two draws from the standard normal.
		s.deviation = noise.Median(distances) / medianDistance
	}
}

// errorBetween is the standard error of the difference of two values' medians.
func (s *search) errorBetween(a, b value) float64 {
	return medianError * s.deviation * math.Sqrt(1/float64(len(a.scores))+1/float64(len(b.scores)))
}

// place is 0 for a score like the first value's, and 1 for one like the last's.
func (s *search) place(scores ...float64) float64 {
	if s.Rules.Metric == "" {
		return noise.Median(scores)
	}
	return (noise.Median(scores) - noise.Median(s.values[0].scores)) / s.span()
}

func (s *search) span() float64 {
	return noise.Median(s.values[s.last()].scores) - noise.Median(s.values[0].scores)
}

// judge gives the verdict on a value, once the ends are known to differ.
func (s *search) judge(v value) string {
	if len(v.scores) == 0 {
		return map[bool]string{true: skipped, false: undecided}[s.spent(v)]
	}
	place, scale := s.place(v.scores...), 1.0
	if s.Rules.Metric != "" {
		scale = s.span()
	}
	// This is a sequential probability ratio test between the levels of the two ends.
	off := math.Abs(place - 0.5)
	if spread := s.deviation / scale; off > margin && off*float64(len(v.scores)) > odds*spread*spread {
		return map[bool]string{true: bad, false: good}[place > 0.5]
	}
	// What stays between the levels has had a part of the change.
	switch {
	case !s.spent(v):
		return undecided
	case place >= max(0.5-margin, sure*s.errorBetween(v, s.values[0])/scale):
		return bad
	case place < 0.5 && 1-place > sure*s.errorBetween(v, s.values[s.last()])/scale:
		return good
	default:
		return skipped
	}
}

// confirmed says whether enough runs of a value agree with its verdict, or no more can be had.
func (s *search) confirmed(v value) bool {
	agreeing := 0
	for _, score := range v.scores {
		if (s.place(score) > 0.5) == (v.verdict == bad) {
			agreeing++
		}
	}
	return agreeing >= s.Rules.Confirm || s.spent(v)
}

// change words the way of the metric from one value to another.
func (s *search) change(from, to value) string {
	before, after := noise.Median(from.figures), noise.Median(to.figures)
	change := fmt.Sprintf("%s goes from %s to %s", s.Rules.Metric, text.Number(before), text.Number(after))
	if before > 0 {
		change += fmt.Sprintf(" (%+.1f%%)", 100*(after/before-1))
	}
	return change
}

func (v value) tested(name string) result.TestedValue {
	tested := result.TestedValue{Value: name, Verdict: cmp.Or(v.verdict, undecided), Figures: v.figures}
	for _, t := range v.trials {
		tested.Runs = append(tested.Runs, t.RunID)
		if t.Reused {
			tested.Reused++
		}
	}
	if v.verdict == skipped && len(v.scores) > 0 {
		tested.Reason = "it is within the noise of both ends"
	} else if v.verdict == skipped {
		tested.Reason = v.wasted[len(v.wasted)-1].Reason
	}
	return tested
}

var (
	// fixedImage has a digest, or is one of Ray's own of a release or a commit.
	fixedImage = regexp.MustCompile(`@sha256:[0-9a-f]{64}$|^rayproject/ray[a-z-]*:(\d+\.\d+\.\d+|[0-9a-f]{6}\b|nightly\.\d{6}\.)`)
	// fixedValue is empty, true or false, a number with or without a unit, a version or a commit.
	fixedValue = regexp.MustCompile(`^(|true|false|-?\d+(\.\d+)*([a-zA-Z+%]{1,3}\d*)*|[0-9a-f]{6,64})$`)
)

// MayHaveMoved says whether a plan names what it tests by a tag, a branch or a path, so that
// a stored run of the same plan may have tested something else. Only a run could tell.
func MayHaveMoved(plan protocol.Plan, param string) bool {
	if c := plan.Cluster; c != nil && c.KubeRay != nil && !fixedImage.MatchString(string(c.KubeRay.Image)) {
		return true
	}
	return slices.ContainsFunc(append([]string{param}, plan.UnderTest...), func(name string) bool {
		value := fmt.Sprint(plan.Params[name])
		return plan.Params[name] != nil && !fixedValue.MatchString(value) && !fixedImage.MatchString(value)
	})
}
