package e2e

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/workflowservice/v1"

	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/result"
)

// audit holds what the run reported against what the store, the service and the scripts saw.
func (r *trial) audit() {
	if r.failed {
		return // The first broken promise is the one to look at.
	}
	last := r.verdicts[len(r.verdicts)-1]
	r.checkStored(r.id+"/result.json", last)
	r.check(last.CleanupError == "", leaked, "the cleanup failed: %s", last.CleanupError)
	r.check(last.Flaky == slices.Equal(r.codes, []int{result.ExitStepFailed, result.ExitPassed}), wrongVerdict, "flaky is %t", last.Flaky)

	var requests, failures int
	// A step that was cut short may or may not have started its script.
	atLeast, atMost, passes := map[string]int{}, map[string]int{}, map[string]int{}
	for _, record := range r.verdicts {
		prefix := fmt.Sprintf("%s/attempt-%d/", r.id, record.Attempt)
		r.checkStored(prefix+"result.json", record)
		for _, s := range record.Steps {
			if s.Attempt != record.Attempt || s.Status == result.Skipped {
				continue
			}
			if s.Status == result.Passed {
				passes[s.ID]++
			}
			switch s.Kind {
			case "load":
				sent, failed := r.checkSeries(prefix+"steps/load/", s)
				requests, failures = requests+sent, failures+failed
			case "command", "job":
				if s.ID == "victim" {
					continue
				}
				if atMost[s.ID]++; s.Status == result.Passed || s.Status == result.Failed {
					atLeast[s.ID]++
					r.checkLog(prefix+"steps/"+s.ID+"/log/", s)
				}
			}
		}
	}
	for _, s := range last.Steps {
		starts := strings.Count(r.pipeline.read(r.id+"."+s.ID), "\n")
		r.check(starts <= atMost[s.ID] && (passes[s.ID] <= 1 || len(r.verdicts) > 1 && (r.name == "sick" || s.ID == "victim")), doubled, "%s started %d times in %d attempts, and passed in %d", s.ID, starts, atMost[s.ID], passes[s.ID])
		r.check(starts >= atLeast[s.ID], wrongVerdict, "%s has a verdict, and never ran", s.ID)
	}
	if r.name == signalScenario.name {
		r.checkSignals()
	}
	served, failed := r.service.of("/" + r.id)
	r.check(requests == served && failures == failed, lost, "it reports %d requests and %d failures; the service saw %d and %d", requests, failures, served, failed)
}

// checkSignals compares what the victims noted with the faults that the run owns up to.
func (r *trial) checkSignals() {
	made := map[string]map[int]bool{"kill": {}, "freeze": {}}
	for _, record := range r.verdicts {
		for _, fault := range record.Faults {
			made[fault.Kind][int(fault.At.UnixNano())] = true
		}
	}
	noted := r.pipeline.read(r.id + ".noted")
	r.check(strings.Count(noted, "restart") == len(made["kill"]) && strings.Count(noted, "thaw") == len(made["freeze"]), doubled,
		"it reports %d kills and %d freezes, and the victims noted %q", len(made["kill"]), len(made["freeze"]), noted)
}

func (r *trial) checkStored(key string, reported result.Record) {
	var stored result.Record
	content := r.bucket.read(key)
	r.check(json.Unmarshal([]byte(content), &stored) == nil && reflect.DeepEqual(stored, reported), wrongVerdict,
		"%s is not the revision %d that was reported with exit %d: %s", key, reported.Revision, *reported.ExitCode, content)
}

func (r *trial) checkLog(prefix string, s result.Step) {
	var want, got []string
	for n := range r.lines {
		want = append(want, fmt.Sprintf("line %d\n", n+1))
	}
	for line := range strings.Lines(strings.Join(r.bucket.chunks(prefix, ".log"), "")) {
		if strings.HasPrefix(line, "line ") {
			got = append(got, line)
		}
	}
	r.check(slices.Equal(want, got) && s.Metrics["lines"] == float64(r.lines), lost, "%s printed %d lines, reports %v, and has stored %q", s.ID, r.lines, s.Metrics["lines"], got)
}

// checkSeries gives the sum of a load's stored seconds, which its figures must agree with.
func (r *trial) checkSeries(prefix string, s result.Step) (requests, failures int) {
	number := func(name string) int { value, _ := s.Metrics[name].(float64); return int(value) }
	var sum series.Counts
	for line := range strings.Lines(strings.Join(r.bucket.chunks(prefix+"series/", ".jsonl"), "")) {
		var sample series.Counts
		if json.Unmarshal([]byte(line), &sample) == nil {
			sum.Requests, sum.Failures = sum.Requests+sample.Requests, sum.Failures+sample.Failures
		}
	}
	rounds := len(r.bucket.chunks(prefix+"rounds/", ".json"))
	agrees := int(sum.Requests) == number("requests") && int(sum.Failures) == number("failures") && rounds == number("rounds")
	if strings.Contains(s.Note, "which is left out") { // Only the series has what came after its sibling's end.
		agrees = int(sum.Requests) > number("requests") && rounds >= number("rounds")
	}
	r.check(agrees, lost, "it reports %d requests in %d rounds; the store has %d in %d", number("requests"), number("rounds"), sum.Requests, rounds)
	return int(sum.Requests), int(sum.Failures)
}

func (r *trial) addFigures() {
	if len(r.verdicts) > 0 {
		r.count(fmt.Sprintf("runs: %s, exit %d", r.name, *r.verdicts[len(r.verdicts)-1].ExitCode), 1)
	}
	served, _ := r.service.of("/" + r.id)
	r.count("checked: requests", served)
	r.count("checked: kills and freezes of processes", strings.Count(r.pipeline.read(r.id+".noted"), "\n"))
	r.count("checked: starts of scripts", strings.Count(r.pipeline.read(r.id+".a")+r.pipeline.read(r.id+".b"), "\n"))
}

// checkKills compares the pods that the API server deleted with those that the runs own up to.
func (c *campaign) checkKills(trials []*trial) {
	if c.kube == nil {
		return
	}
	var reported []string
	for _, r := range trials {
		for _, record := range r.verdicts {
			for _, fault := range record.Faults {
				if fault.Pod != "" {
					reported = append(reported, fault.UID)
				}
			}
			if s := stepOf(record, "kill_pods"); s.Metrics["planned"] != nil {
				r.check(s.Metrics["kills"] == float64(len(record.Faults)) && s.Metrics["planned"] == float64(len(record.Faults)+len(record.MissedFaults)),
					lost, "it lists %d kills and %d misses, and reports %v", len(record.Faults), len(record.MissedFaults), s.Metrics)
			}
		}
	}
	// A delete that was delayed may reach its pod a second time, which kills no other.
	deleted := slices.Compact(slices.Sorted(slices.Values(c.kube.deletedUIDs())))
	slices.Sort(reported)
	c.check(slices.Equal(deleted, reported), doubled, "the pods %v were deleted, and the runs report %v", deleted, reported)
	c.count("checked: deleted pods", len(deleted))
}

// checkForLeaks gives late work a minute to end. No sweep has run.
func (c *campaign) checkForLeaks() {
	var left []string
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Second) {
		if left = c.leftOver(); len(left) == 0 || time.Now().After(deadline) {
			break
		}
	}
	for _, thing := range left {
		c.check(false, leaked, "%s", thing)
	}
	if c.ray != nil {
		c.ray.assertUntouched(c.t)
		c.check(len(c.ray.owner.frozen()) == 0, leaked, "a process is frozen")
	}
}

func (c *campaign) leftOver() (left []string) {
	workers := append(slices.Clone(c.workers), c.lone.worker)
	for _, worker := range workers {
		worker.supervised()
	}
	for _, machine := range append(slices.Clone(c.machines), c.lone.user) {
		for pid, line := range machine.processes("") {
			if !slices.ContainsFunc(workers, func(w *daemon) bool { return w.cmd.Process.Pid == pid }) {
				left = append(left, "the process "+line)
			}
		}
		left = slices.Concat(left, machine.workspaces(), spools(machine))
	}
	open, err := c.temporal.ListWorkflow(c.t.Context(), &workflowservice.ListWorkflowExecutionsRequest{Query: "ExecutionStatus = 'Running'"})
	if err != nil {
		return append(left, "Temporal cannot say what is open: "+err.Error())
	}
	for _, workflow := range open.GetExecutions() {
		left = append(left, "the workflow "+workflow.GetExecution().GetWorkflowId())
	}
	if c.kube != nil {
		left = append(left, slices.DeleteFunc(c.kube.objects(), c.kube.isOwn)...)
	}
	return left
}
