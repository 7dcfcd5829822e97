package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
)

// suiteText is empty if the record is not a suite's.
func suiteText(record result.Record) string {
	if record.Kind != result.KindSuite || len(record.Runs) == 0 {
		return ""
	}
	rows := [][]string{{"TEST", "TEAM", "STATUS", "TOOK", "REASON"}}
	for _, m := range record.Runs {
		var notes []string
		if m.Unstable {
			notes = append(notes, "unstable")
		}
		if m.Flaky {
			notes = append(notes, "flaky")
		}
		if m.Attempt > 1 {
			notes = append(notes, fmt.Sprintf("attempt %d", m.Attempt))
		}
		status := string(m.Status)
		if len(notes) > 0 {
			status += " (" + strings.Join(notes, ", ") + ")"
		}
		rows = append(rows, []string{m.Name, m.Team, status, stepTime(asStep(m)), m.Reason})
	}
	return table(rows) + "\nEach test is a run of its own, with the id " + protocol.MemberID(record.ID, "TEST") + "\n"
}

// asStep lets a view show a run of a suite or a bisect as it shows a step.
func asStep(m result.Member) result.Step {
	return result.Step{ID: cmp.Or(m.Name, m.ID), Status: m.Status, StartedAt: m.StartedAt, EndedAt: m.EndedAt}
}

// partsOf gives the steps of a test, or the runs of a suite or a bisect.
func partsOf(record result.Record) []result.Step {
	parts := slices.Clone(record.Steps)
	for _, m := range record.Runs {
		parts = append(parts, asStep(m))
	}
	return parts
}

// printSuitePlan is `validate` for a suite.
func (a *app) printSuitePlan(encoded json.RawMessage) error {
	var plan struct {
		Test, Description string
		MaxParallel       int `json:"max_parallel"`
		Runs              []struct {
			Name, Test, Team, Size string
			Source                 string
			CannotRun              string `json:"cannot_run"`
			Stable                 bool
			Params                 map[string]string
		}
	}
	if err := json.Unmarshal(encoded, &plan); err != nil {
		return err
	}
	rows := [][]string{{"NAME", "TEST", "TEAM", "SIZE", "STABLE", "PARAMS"}}
	var notes, sources string
	for _, run := range plan.Runs {
		if run.CannotRun != "" {
			notes += run.Name + " cannot run: " + text.OneLine(run.CannotRun) + "\n"
		}
		if run.Source != "" {
			sources += "\n---\n" + run.Source
		}
		var params []string
		for _, name := range slices.Sorted(maps.Keys(run.Params)) {
			params = append(params, name+"="+run.Params[name])
		}
		rows = append(rows, []string{run.Name, run.Test, run.Team, run.Size, fmt.Sprint(run.Stable), strings.Join(params, " ")})
	}
	return a.print(encoded, func() string {
		if plan.Description != "" {
			notes += text.OneLine(plan.Description) + "\n"
		}
		return table(rows) + fmt.Sprintf("\n%s%s: %d in all, %d at a time\n", notes, plan.Test, len(plan.Runs), min(plan.MaxParallel, len(plan.Runs))) + sources
	})
}
