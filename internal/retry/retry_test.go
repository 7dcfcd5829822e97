package retry

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
)

// ownKinds are a team's. The built-in ones have no traits here, as in a plan of the first release.
var ownKinds = map[string]result.Traits{"flood": {Stresses: true}, "peek": {Observes: true}, "script": {RunsCode: true}}

// history reads steps like "serve load2=failed load?+kill_pods?". An id is a kind and a
// number, + joins the members of a parallel, ? stands for continuous: false, and & for a
// process in the background.
func history(text string) (plan protocol.Plan, record result.Record) {
	for word := range strings.FieldsSeq(text) {
		var members []protocol.Step
		for member := range strings.SplitSeq(word, "+") {
			id, status, _ := strings.Cut(member, "=")
			id, resumes := strings.CutSuffix(id, "?")
			id, background := strings.CutSuffix(id, "&")
			kind := strings.TrimRight(id, "0123456789")
			members = append(members, protocol.Step{ID: id, Kind: kind, Setup: kind == "serve", Config: fmt.Appendf(nil, `{"continuous": %t}`, !resumes)})
			members[len(members)-1].DeclaredTraits = ownKinds[kind]
			entry := result.Step{ID: id, Kind: kind, Background: background, Status: result.Status(cmp.Or(status, "passed"))}
			if kind == "load" || kind == "job" {
				entry.Metrics = map[string]any{"x": 1}
			}
			record.Steps = append(record.Steps, entry)
		}
		if len(members) > 1 {
			members = []protocol.Step{{Kind: protocol.ParallelKind, Members: members}}
		}
		plan.Steps = append(plan.Steps, members...)
	}
	plan.Cluster = &protocol.Cluster{}
	return plan, record
}

func TestWhatARetryRuns(t *testing.T) {
	kept := func(ready ...string) *Cluster { return &Cluster{Ready: ready} }
	for name, c := range map[string]struct {
		steps, gate, from string
		code              int
		kept              *Cluster
		run, resume       string
		reuse, bare       bool
	}{
		"a new cluster goes through it all again":   {steps: "serve load1 command load2=failed job=skipped", code: 40, run: "serve load1 command load2 job"},
		"whatever the stress was":                   {steps: "job kill_pods actors own sleep command=failed", code: 16, run: "job kill_pods actors own sleep command"},
		"and whatever finds its mark":               {steps: "serve load command", code: 41, gate: "command.x > 1", run: "serve load command"},
		"but not through what came later":           {steps: "serve load1 job", code: 41, gate: "load1.x > 1", run: "serve load1"},
		"a service of somebody else's has had it":   {steps: "load1 command load2=failed job=skipped", bare: true, code: 40, run: "load2 job"},
		"one that set-up makes again has not":       {steps: "load1 serve command1 load2 command2=failed", bare: true, code: 40, run: "serve load2 command2"},
		"nor one that a command left running":       {steps: "command1 command2& command3 load check=failed", bare: true, code: 40, run: "command2 command3 load check"},
		"even beside a kept cluster":                {steps: "serve command& load check=failed", code: 40, kept: kept("serve"), run: "command load check", reuse: true},
		"which may then have moved on":              {steps: "command& load serve check=failed", code: 40, kept: kept("serve"), run: "command load serve check"},
		"a kept cluster needs no set-up":            {steps: "serve load1 load2=failed", code: 40, kept: kept("serve"), run: "load2", reuse: true},
		"unless that was done on another":           {steps: "serve1 serve2 load=failed", code: 40, kept: kept("serve1"), run: "serve2 load", reuse: true},
		"a kept cluster has moved on":               {steps: "serve1 load1 serve2 load2", code: 41, gate: "load1.x > 1", kept: kept("serve1", "serve2"), run: "serve1 load1"},
		"from goes further back":                    {steps: "load1 command load2=failed", bare: true, code: 40, from: "command", run: "command load2"},
		"a parallel is retried whole":               {steps: "command+load=failed", code: 40, run: "command load"},
		"a gate has its own steps measured again":   {steps: "load1 command load2 check job", bare: true, code: 41, gate: "load2.x > 1", run: "load2 check"},
		"unless another cause gave the verdict":     {steps: "load1 load2 job=cancelled", bare: true, code: 16, gate: "load1.x > 1", run: "job"},
		"a failure that names no step":              {steps: "serve command load job", bare: true, code: 41, gate: "no_regression: x", run: "serve load job"},
		"a cluster that was found dead at the end":  {steps: "command", code: 40, run: "command"},
		"a service that was found lost at the end":  {steps: "command1& load command2", bare: true, code: 16, run: "command1 load command2"},
		"a cluster whose end nobody saw":            {steps: "serve load", code: 1, run: "serve load"},
		"a gate that the generator may have failed": {steps: "load1 load2", code: 17, gate: "load1.x > 1", run: "load1"},
		"a team's observer goes back to its stress": {steps: "flood sleep peek job", bare: true, code: 41, gate: "peek.x > 1", run: "flood sleep peek"},
		"and follows that again":                    {steps: "flood peek job", bare: true, code: 41, gate: "flood.x > 1", run: "flood peek"},
		"a team's script is taken as a command is":  {steps: "serve script own load=failed", bare: true, code: 40, run: "serve own load"},
		"a pass that was not saved":                 {steps: "serve load", code: 18},
		"a kept cluster has had the load":           {steps: "serve load check=failed", code: 40, kept: kept("serve"), run: "check", reuse: true},
		"unless its figures failed a gate":          {steps: "serve load check", code: 41, gate: "check.x > 1", kept: kept("serve"), run: "load check", reuse: true},
		"a soak starts over":                        {steps: "load=cancelled", code: 16, run: "load"},
		"or goes on":                                {steps: "load?=cancelled+kill_pods?=cancelled", code: 16, run: "load kill_pods", resume: "load kill_pods"},
		"if all beside it do":                       {steps: "load?=cancelled+kill_pods=cancelled", code: 16, run: "load kill_pods"},
		"and it has not failed":                     {steps: "load?=failed", code: 40, run: "load"},
		"and from does not name it":                 {steps: "load?=cancelled", code: 16, from: "load", run: "load"},
	} {
		plan, previous := history(c.steps)
		if previous = previous.Ended(c.code, "", time.Time{}); c.gate != "" {
			previous.Gates = []result.Gate{{Expr: c.gate}}
		}
		if c.bare {
			plan.Cluster = nil
		}
		choice := Choose(plan, previous, c.from, c.kept)
		assert.ElementsMatch(t, strings.Fields(c.run), slices.Collect(maps.Keys(choice.Run)), name)
		assert.ElementsMatch(t, strings.Fields(c.resume), slices.Collect(maps.Keys(choice.Resume)), name)
		assert.Equal(t, c.reuse, choice.Reuse, name)
	}
}

func TestOnlyTheFiguresOfKeptStepsAreCarried(t *testing.T) {
	plan, previous := history("load1+kill_pods1 load2+kill_pods2=failed")
	previous.Steps[0].PerfMetricNames, previous.Steps[2].PerfMetricNames = []string{"load1_throughput"}, []string{"load2_throughput"}
	previous.PerfMetrics = []result.PerfMetric{{Name: "load1_throughput"}, {Name: "load2_throughput"}}
	previous.Faults = []result.Fault{{Step: "kill_pods1"}, {Step: "kill_pods2"}}
	plan.Cluster = nil
	record := plan.NewRecord("run", 2, nil, time.Time{})
	Choose(plan, previous, "", nil).Carry(&record, previous)
	assert.Equal(t, previous.PerfMetrics[:1], record.PerfMetrics)
	assert.Equal(t, previous.Faults[:1], record.Faults)
	assert.Equal(t, previous.Steps[:2], record.Steps[:2])
	assert.Equal(t, result.Pending, record.Steps[2].Status)
}

func TestATestThatComparesStartsItsLoadOver(t *testing.T) {
	plan, previous := history("load?=cancelled")
	plan.NoRegression = &protocol.NoRegression{}
	assert.Empty(t, Choose(plan, previous, "", nil).Resume)
}

func TestAFailedGateIsRememberedThroughAnInfrastructureError(t *testing.T) {
	lost := result.Record{Gates: []result.Gate{{Expr: "load.availability > 0.99"}}}.Ended(16, "", time.Time{})
	assert.True(t, result.Record{Attempts: []result.Attempt{lost.AsEarlier()}}.Ended(0, "", time.Time{}).Flaky)
}

func TestAFindingInTheClusterRepeatsEverything(t *testing.T) {
	plan, record := history("serve load1 load2?=cancelled")
	record.Gates = []result.Gate{{Expr: "cluster.crashes == 0", Values: map[string]any{"cluster.crashes": 1}}}
	record.Cluster = &result.Cluster{PerfMetricNames: []string{"peak"}}
	record.PerfMetrics = []result.PerfMetric{{Name: "peak"}}

	choice := Choose(plan, record, "", &Cluster{Ready: []string{"serve"}})
	next := plan.NewRecord("run", 2, nil, time.Time{})
	choice.Carry(&next, record)

	assert.Equal(t, Choice{Run: map[string]bool{"serve": true, "load1": true, "load2": true}, Resume: map[string]bool{}}, choice)
	assert.Nil(t, next.Cluster)
	assert.Empty(t, next.PerfMetrics)
}
