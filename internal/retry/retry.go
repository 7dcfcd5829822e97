// Package retry decides what a run's next attempt keeps of the one before.
package retry

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/metrics/gate"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Choice names steps by their ids.
type Choice struct {
	// Run has the steps that run. The others are kept.
	Run map[string]bool
	// Resume has those of them that may go on from where they were cut.
	Resume map[string]bool
	// Reuse says that the cluster which --keep left can serve.
	Reuse bool
}

// Cluster is one that --keep left alive.
type Cluster struct {
	// Ready are the set-up steps that have passed on it.
	Ready []string
}

// unit is a step of the test's own list. A parallel is one, and is retried whole.
type unit struct {
	leaves []protocol.Step
	// again says that it runs, and afresh that it does so from its start.
	again, afresh bool
	// suspect says that a gate failed on its figures.
	suspect bool
}

func (u *unit) has(is func(protocol.Step) bool) bool { return slices.ContainsFunc(u.leaves, is) }

func (u *unit) only(is func(step.Traits) bool) bool {
	return !u.has(func(s protocol.Step) bool { return !is(s.Traits()) })
}

func observes(t step.Traits) bool { return t.Observes }
func waits(t step.Traits) bool    { return t.Waits }
func passive(t step.Traits) bool  { return t.Observes || t.Waits }

func (u *unit) measures() bool { return u.has(func(s protocol.Step) bool { return !s.Setup }) }

type chooser struct {
	plan     protocol.Plan
	previous result.Record
	before   map[string]result.Step
	units    []*unit
}

// Choose takes kept to be nil if there is no such cluster. From may be empty.
func Choose(plan protocol.Plan, previous result.Record, from string, kept *Cluster) Choice {
	c := chooser{plan: plan, previous: previous, before: map[string]result.Step{}}
	for _, s := range previous.Steps {
		c.before[s.ID] = s
	}
	reached, finished := false, true
	for _, s := range plan.Steps {
		u := &unit{leaves: protocol.Leaves([]protocol.Step{s})}
		unfinished := u.has(func(s protocol.Step) bool { return c.before[s.ID].Status != result.Passed })
		reached, finished = reached || u.has(func(s protocol.Step) bool { return s.ID == from }), finished && !unfinished
		u.again, u.afresh = unfinished || reached, reached
		c.units = append(c.units, u)
	}
	if c.clusterWasSick() {
		kept = nil
		for _, u := range c.units {
			u.again, u.afresh = u.again || u.measures(), true
		}
	}
	if finished && !c.lacksOnlyTheVerdict() {
		c.repeatWhatGatesRead()
	}
	c.repeatWhatSuspectChecksObserve()
	choice := Choice{Run: map[string]bool{}, Resume: map[string]bool{}}
	var ready []string
	if c.canReuse(kept) {
		c.repeatWhatStressed(false, kept.Ready)
	}
	// What has just been added may rule the kept cluster out.
	choice.Reuse = c.canReuse(kept)
	if choice.Reuse {
		ready = kept.Ready
	} else {
		c.repeatWhatStressed(plan.Cluster != nil, nil)
	}
	c.repeatLaterChecks()

	needed := false
	for _, u := range slices.Backward(c.units) {
		resume := u.again && !u.afresh && c.canResume(u)
		for _, s := range u.leaves {
			if u.again || needed && c.prepares(s, ready) {
				choice.Run[s.ID] = true
			}
			if resume && isSoak(s) {
				choice.Resume[s.ID] = true
			}
		}
		needed = needed || u.again
	}
	return choice
}

// lacksOnlyTheVerdict is asked of an attempt whose steps all passed. With a cluster or a
// service of its own, that takes a pass which was not saved: any other end may have hidden their death.
func (c *chooser) lacksOnlyTheVerdict() bool {
	r := c.previous
	if r.Status == result.Failed || r.Status == result.Timeout || c.gateFailed() {
		return false
	}
	ownService := c.plan.Cluster != nil || slices.ContainsFunc(r.Steps, func(s result.Step) bool { return s.Background })
	return !ownService || r.ExitCode != nil && *r.ExitCode == result.ExitStore
}

// clusterWasSick says that the monitor has found what any of the steps may have caused. A step that
// was kept, or went on from where it was cut, would carry its pass over to a cluster that never saw it.
func (c *chooser) clusterWasSick() bool {
	return slices.ContainsFunc(c.previous.Gates, func(g result.Gate) bool {
		return !g.Passed && slices.ContainsFunc(slices.Collect(maps.Keys(g.Values)), func(name string) bool {
			return strings.HasPrefix(name, result.ClusterID+".")
		})
	})
}

func (c *chooser) gateFailed() bool {
	return slices.ContainsFunc(c.previous.Gates, func(g result.Gate) bool { return !g.Passed })
}

// prepares says whether a step has made something that is gone, unless it is among the ready ones.
func (c *chooser) prepares(s protocol.Step, ready []string) bool {
	return (s.Setup || c.before[s.ID].Background) && !slices.Contains(ready, s.ID)
}

// repeatWhatStressed has a service that is made again go through what it had been through
// before the last step that runs. A fresh one would pass what the test is there to find.
// A script or a pause counts only if the service is sure to be the attempt's own.
func (c *chooser) repeatWhatStressed(newCluster bool, ready []string) {
	last := -1
	for i, u := range c.units {
		if u.again {
			last = i
		}
	}
	remade, own := newCluster, newCluster
	for _, u := range c.units[:last+1] {
		remade = remade || u.has(func(s protocol.Step) bool { return c.prepares(s, ready) })
		own = own || u.has(func(s protocol.Step) bool { return c.prepares(s, ready) && c.before[s.ID].Background })
		stresses := u.has(func(s protocol.Step) bool {
			return !s.Setup && (own || isSoak(s) || !passive(s.Traits()) && !s.Traits().RunsCode)
		})
		if remade && stresses && !u.again {
			u.again, u.afresh = true, true
		}
	}
}

// repeatWhatGatesRead repeats the steps that the failed gates read. If they name none, it repeats
// every measurement but the scripts that gave no figure; if no gate failed, those too.
func (c *chooser) repeatWhatGatesRead() {
	read, named := map[string]bool{}, true
	for _, outcome := range c.previous.Gates {
		if outcome.Passed {
			continue
		}
		g, err := gate.ParseAmong(c.previous.Steps, outcome.Expr, c.plan.Params)
		named = named && err == nil
		if err == nil {
			for _, metric := range g.Metrics {
				read[metric.Step] = true
			}
		}
	}
	for _, is := range []func(protocol.Step) bool{
		func(s protocol.Step) bool {
			silent := c.gateFailed() && s.Traits().NamesMetrics && len(c.before[s.ID].Metrics)+len(c.before[s.ID].PerfMetricNames) == 0
			return read[s.ID] || (!named || len(read) == 0) && !s.Setup && !silent
		},
		func(protocol.Step) bool { return true },
	} {
		found := false
		for _, u := range c.units {
			if u.has(is) {
				u.again, u.afresh, u.suspect, found = true, true, true, true
			}
		}
		if found {
			return
		}
	}
}

// repeatWhatSuspectChecksObserve goes back from a check whose figures failed a gate to the load that they are of.
func (c *chooser) repeatWhatSuspectChecksObserve() {
	wanted := false
	for _, u := range slices.Backward(c.units) {
		switch {
		case !u.measures() || u.only(waits):
		case u.only(observes):
			wanted = wanted || u.suspect
		default:
			if wanted && !u.again && u.has(isSoak) {
				u.again, u.afresh = true, true
			}
			wanted = false
		}
	}
}

// repeatLaterChecks has the checks and pauses after a load follow it again.
func (c *chooser) repeatLaterChecks() {
	loaded := false
	for _, u := range c.units {
		if u.only(passive) {
			u.again = u.again || loaded
		} else {
			loaded = u.again && u.has(isSoak)
		}
	}
}

// canReuse refuses a cluster that has had set-up which comes after the first step to run.
func (c *chooser) canReuse(kept *Cluster) bool {
	first := slices.IndexFunc(c.units, func(u *unit) bool { return u.again })
	return kept != nil && first >= 0 && !slices.ContainsFunc(c.units[first:], func(u *unit) bool {
		return u.has(func(s protocol.Step) bool { return slices.Contains(kept.Ready, s.ID) })
	})
}

// canResume needs the consent of every load and schedule in the unit, since they measure
// each other. One that has reached its own verdict was not cut short, and segments give
// no_regression nothing to compare.
func (c *chooser) canResume(u *unit) bool {
	return c.plan.NoRegression == nil && !u.has(func(s protocol.Step) bool {
		var config struct {
			Continuous *bool `json:"continuous"`
		}
		status := c.before[s.ID].Status
		return isSoak(s) && (json.Unmarshal(s.Config, &config) != nil || config.Continuous == nil || *config.Continuous || status == result.Failed || status == result.Passed)
	})
}

func isSoak(s protocol.Step) bool { return s.Traits().Stresses || s.Traits().InjectsFaults }

// Carry fills the record of a new attempt with what is kept of the previous one.
func (c Choice) Carry(record *result.Record, previous result.Record) {
	stale := map[string]bool{}
	for _, before := range previous.Steps {
		i := slices.IndexFunc(record.Steps, func(s result.Step) bool { return s.ID == before.ID })
		if i >= 0 && !c.Run[before.ID] {
			record.Steps[i] = before
			continue
		}
		for _, name := range before.PerfMetricNames {
			stale[name] = true
		}
	}
	if len(c.Run) == 0 {
		record.Cluster = previous.Cluster
	} else if previous.Cluster != nil {
		for _, name := range previous.Cluster.PerfMetricNames {
			stale[name] = true
		}
	}
	for _, metric := range previous.PerfMetrics {
		if !stale[metric.Name] {
			record.PerfMetrics = append(record.PerfMetrics, metric)
		}
	}
	dropped := func(stepID string) bool { return c.Run[stepID] && !c.Resume[stepID] }
	record.Faults = slices.DeleteFunc(slices.Clone(previous.Faults), func(f result.Fault) bool { return dropped(f.Step) })
	record.MissedFaults = slices.DeleteFunc(slices.Clone(previous.MissedFaults), func(f result.MissedFault) bool { return dropped(f.Step) })
	if len(record.Faults) == len(previous.Faults) {
		record.FaultsOmitted = previous.FaultsOmitted
	}
	if len(c.Run) < len(record.Steps) {
		maps.Copy(record.Environment, previous.Environment)
	}
}
