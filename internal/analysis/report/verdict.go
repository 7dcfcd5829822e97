package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/shell"
	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/result"
)

// Meaning says in a sentence who is to blame.
func (r *run) Meaning() string {
	failed := 0
	for _, g := range r.GateRows() {
		if g.Status == result.Failed {
			failed++
		}
	}
	switch {
	case r.Status == result.Running:
		return "It has no verdict yet. These are the figures so far."
	case r.Kind == result.KindSuite:
		return r.tally()
	case r.Kind == result.KindBisect:
		return "The verdict is on the search, not on the product. It took " + plural(len(r.Runs), "run") + "."
	case r.Status == result.Passed && r.Flaky:
		return "It is flaky: this attempt passed, and an earlier one failed."
	case r.Status == result.Passed && slices.ContainsFunc(r.Steps, func(s result.Step) bool { return len(s.Segments) > 1 }):
		return "Every step and every gate passed, but in segments and not as one soak."
	case r.Status == result.Passed:
		return "Every step and every gate passed."
	case r.ExitCode != nil && *r.ExitCode == result.ExitInvalidInput:
		return "The test itself is at fault, so this is no verdict on the product."
	case r.Status == result.Failed && len(r.Reasons()) == 0 && r.found() != "":
		return "The product failed: the monitor found " + r.found() + "."
	case r.ExitCode != nil && *r.ExitCode == result.ExitStepFailed && len(r.Gates) > 0:
		return "The product failed in a step. The gates that could still be judged are shown."
	case r.Status == result.Failed && failed == 1 && len(r.Gates) == 1:
		return "The product failed its gate."
	case r.Status == result.Failed && failed > 0:
		return fmt.Sprintf("The product failed %d of %s.", failed, plural(len(r.Gates), "gate"))
	case r.Status == result.Failed && len(r.plan.Gates) == 0:
		return "The product failed."
	}
	return map[result.Status]string{
		result.Failed:     "The product failed before its gates could be judged.",
		result.Timeout:    "The test ran past its timeout.",
		result.InfraError: "The infrastructure failed, so this is no verdict on the product.",
		result.Cancelled:  "It was cancelled, so this is no verdict on the product.",
		result.Error:      "The cause is unknown, or it is longhaul's own.",
	}[r.Status]
}

// tally counts a suite's runs by their outcome.
func (r *run) tally() string {
	var outcomes []string
	counts := map[string]int{}
	for _, m := range r.Members {
		outcome := m.Outcome()
		counts[outcome]++
		if counts[outcome] == 1 {
			outcomes = append(outcomes, outcome)
		}
	}
	for i, outcome := range outcomes {
		outcomes[i] = fmt.Sprintf("%d %s", counts[outcome], outcome)
	}
	return strings.TrimSuffix(plural(len(r.Members), "run")+": "+strings.Join(outcomes, ", "), ": ") + "."
}

// Reasons is the reason, cut into those of the gates if it is made of them. It leaves out what a finding says.
func (r *run) Reasons() []string {
	const most = 8
	var reasons []string
	for _, g := range r.Gates {
		if !g.Passed {
			reasons = append(reasons, g.Reason)
		}
	}
	if strings.Join(reasons, "; ") != r.Reason || len(reasons) > most {
		reasons = []string{r.Reason}
	}
	reasons = slices.DeleteFunc(reasons, r.toldByFinding)
	for i := range reasons {
		reasons[i] = text.Clip(reasons[i], longestText/len(reasons))
	}
	return slices.DeleteFunc(reasons, func(reason string) bool { return reason == "" })
}

// Facts say which run this is, beside its test and id.
func (r *run) Facts() []pair {
	facts := slices.Concat([]pair{{"size", r.Size}, {"team", r.Team}}, pairsOf(r.Versions()),
		[]pair{{"Ray", text.Clip(r.Environment["ray_version"], longestValue)}}, pairsOf(r.Labels))
	return slices.DeleteFunc(facts, func(p pair) bool { return p.Value == "" })
}

// When words the run's time, attempt and exit code.
func (r *run) When() string {
	var parts []string
	if !r.StartedAt.IsZero() {
		parts = append(parts, timeText(r.StartedAt), text.Duration(r.until(r.EndedAt).Sub(r.StartedAt)))
	}
	if r.Attempt > 1 {
		parts = append(parts, fmt.Sprint("attempt ", r.Attempt))
	}
	if r.ExitCode != nil {
		parts = append(parts, fmt.Sprint("exit ", *r.ExitCode))
	}
	return strings.Join(parts, " · ")
}

// Retry is the command that tries again, for a run that did not pass.
func (r *run) Retry() string {
	if r.ExitCode == nil || r.Status == result.Passed {
		return ""
	}
	return "longhaul retry " + shell.Word(r.ID)
}

// Title tells a run from the others of its group.
func (m member) Title() string { return cmp.Or(m.Name, m.ID) }

// Outcome is the status, and what qualifies it.
func (m member) Outcome() string {
	switch {
	case m.Unstable && wentWrong(m.Status):
		return string(m.Status) + " (unstable, does not block)"
	case m.Flaky:
		return string(m.Status) + " (flaky)"
	default:
		return string(m.Status)
	}
}

// Tone keeps red for the runs that block.
func (m member) Tone() string {
	if m.Unstable && wentWrong(m.Status) {
		return "infra"
	}
	return tone(m.Status)
}

// weight orders a suite's runs by how much they concern a reader.
func (m member) weight() int {
	switch {
	case wentWrong(m.Status) && !m.Unstable:
		return 0
	case wentWrong(m.Status):
		return 1
	case m.Status != result.Passed:
		return 2
	default:
		return 3
	}
}

// Ranked gives a suite's runs with those that block first, and a bisect's in their order.
func (r *run) Ranked() []member {
	ranked := slices.Clone(r.Members)
	if r.Kind == result.KindSuite {
		slices.SortStableFunc(ranked, func(a, b member) int { return a.weight() - b.weight() })
	}
	return ranked
}

// Shown gives the runs of a suite whose own reports are part of its page.
func (r *run) Shown() []member {
	const most = 8
	shown := slices.DeleteFunc(r.Ranked(), func(m member) bool { return r.Kind != result.KindSuite || len(m.Run.Steps) == 0 })
	return shown[:min(len(shown), most)]
}

// Origin says which attempts measured a step, unless it is only this one.
func (r *run) Origin(s result.Step) string {
	switch {
	case len(s.Segments) > 1:
		return fmt.Sprintf("in %d segments, not continuous", len(s.Segments))
	case s.Attempt < r.Attempt:
		return fmt.Sprint("kept from attempt ", s.Attempt)
	default:
		return ""
	}
}
