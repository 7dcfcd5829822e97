package retry

import (
	"maps"
	"slices"

	"github.com/longhaul-tests/longhaul/result"
)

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
