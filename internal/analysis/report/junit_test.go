package report

import (
	"encoding/xml"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
)

// outcomes lists the cases of a record's JUnit, and checks its totals.
func (f fixture) outcomes(record result.Record) (outcomes []string) {
	var file junitFile
	require.NoError(f.t, xml.Unmarshal([]byte(f.render(JUnit, record)), &file))
	counts := map[string]int{}
	for _, suite := range file.Suites {
		assert.Len(f.t, suite.Cases, suite.Tests)
		for _, c := range suite.Cases {
			outcome := "ok"
			for name, problem := range map[string]*junitProblem{"failure": c.Failure, "error": c.Error, "skipped": c.Skipped} {
				if problem != nil {
					outcome = name
				}
			}
			counts[outcome]++
			outcomes = append(outcomes, c.ClassName+" "+c.Name+": "+outcome)
		}
	}
	assert.Equal(f.t, []int{len(outcomes), counts["failure"], counts["error"]}, []int{file.Tests, file.Failures, file.Errors})
	return outcomes
}

func TestJUnitBlamesWhomTheVerdictBlames(t *testing.T) {
	const open = -1
	f := newFixture(t)
	plan := protocol.StoredPlan{Resolved: protocol.Resolved{Plan: protocol.Plan{Gates: []string{"g"}}}}
	require.NoError(t, store.PutJSON(t.Context(), f, store.AttemptOf("run", 1).Plan(), plan))
	for _, c := range []struct {
		code                        int
		step                        result.Status
		wantStep, wantGate, wantRun string
	}{
		{result.ExitPassed, result.Passed, "ok", "ok", ""},
		{result.ExitGateFailed, result.Passed, "ok", "failure", ""},
		{result.ExitStepFailed, result.Failed, "failure", "skipped", ""},
		{result.ExitStepFailed, result.Cancelled, "skipped", "skipped", "failure"},
		{result.ExitTimeout, result.Cancelled, "skipped", "skipped", "failure"},
		{result.ExitUnmeasured, result.InfraError, "error", "skipped", ""},
		{result.ExitUnmeasured, result.Passed, "ok", "error", ""},
		{result.ExitLost, result.Failed, "error", "skipped", ""},
		{result.ExitCluster, result.Skipped, "skipped", "skipped", "error"},
		{result.ExitStore, result.Passed, "ok", "ok", "error"},
		{result.ExitError, result.Error, "error", "skipped", ""},
		{result.ExitCancelled, result.Cancelled, "skipped", "skipped", "error"},
		{open, result.Running, "skipped", "skipped", "error"},
	} {
		record := ended("run", c.code, 60)
		if record.Steps[0].Status = c.step; c.step == result.Passed {
			record.Gates = []result.Gate{{Expr: "g", Passed: c.wantGate == "ok"}}
		}
		if c.code == open {
			record.Status, record.ExitCode = result.Running, nil
		}
		want := []string{"soak.steps traffic: " + c.wantStep, "soak.gates g: " + c.wantGate}
		if c.wantRun != "" {
			want = append(want, "soak run: "+c.wantRun)
		}
		assert.Equal(t, want, f.outcomes(record), c)
	}
}

func (f fixture) group(kind result.Kind, code int, codes map[string]int, names ...string) result.Record {
	group := ended("group", code, 60)
	group.Kind, group.Test, group.Steps = kind, "release", nil
	for _, name := range names {
		child := ended("group."+name, codes[name], 60)
		if child.Steps[0].Status = child.Status; name != "lost" {
			f.save(child)
		}
		group.Runs = append(group.Runs, result.Member{
			ID: child.ID, Name: name, Test: "soak", Attempt: 1, Unstable: name == "shaky", Status: child.Status, ExitCode: child.ExitCode, StartedAt: began, EndedAt: after(60),
		})
	}
	return group
}

func TestASuitesUnstableRunReportsAndDoesNotBlock(t *testing.T) {
	f, codes := newFixture(t), map[string]int{"broken": 40, "shaky": 40, "lost": 16}
	assert.Equal(t, []string{"fine.steps traffic: ok", "shaky.steps traffic: skipped"}, f.outcomes(f.group(result.KindSuite, 0, codes, "fine", "shaky")))
	assert.Equal(t, []string{"fine.steps traffic: ok", "release run: failure"}, f.outcomes(f.group(result.KindSuite, result.ExitTimeout, codes, "fine")))

	suite := f.group(result.KindSuite, 41, codes, "fine", "shaky", "broken", "lost")
	assert.Equal(t, []string{"fine.steps traffic: ok", "shaky.steps traffic: skipped", "broken.steps traffic: failure", "lost run: error"}, f.outcomes(suite))
	assert.Contains(t, f.render(Markdown, suite), "4 runs: 1 passed, 1 failed (unstable, does not block), 1 failed, 1 infra_error.")
	f.series("group.broken", 1, "traffic", steady(t, began, 60, nil))
	shown := f.plotted(suite).Shown()
	assert.Equal(t, "broken", shown[0].Name)
	assert.Len(t, shown[0].Run.Loads, 1)
}

func TestABisectsBadRunsAreItsFindingAndNoFailures(t *testing.T) {
	f := newFixture(t)
	record := f.group(result.KindBisect, 0, map[string]int{"c": 41}, "b", "c")
	record.Bisection = &result.Bisection{
		Param: "image", Values: []string{"a", "b", "c"}, Outcome: "found", LastGood: "b", FirstBad: "c", Suspects: []string{"c"}, Answer: "c is the first bad image",
		Tested: []result.TestedValue{{Value: "b", Verdict: "good"}, {Value: "c", Verdict: "bad"}},
	}
	assert.Equal(t, []string{"release run: ok"}, f.outcomes(record))
	for _, format := range Formats {
		assert.Contains(t, f.render(format, record), record.Bisection.Answer, format.Name)
	}
}
