package compare

import (
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/analysis/noise"
)

// A file for Ray's tooling does not say which metrics are the monitor's, so their names count too.
const (
	peakPrefix   = "cluster_peak_memory_mb_"
	growthPrefix = "cluster_memory_growth_mb_"
)

// A change of memory up to so many MB does not count, however steady the baseline is.
const (
	leastPeakChange   = 10
	leastGrowthChange = 25
)

// monitored says whether a metric is the monitor's. Any run may lack such a one: an old run, or one too short to measure a role.
func (p Pair) monitored(name string) bool {
	lists := func(run Run) bool { return run.Cluster != nil && slices.Contains(run.Cluster.PerfMetricNames, name) }
	return strings.HasPrefix(name, peakPrefix) || strings.HasPrefix(name, growthPrefix) ||
		lists(p.New) || slices.ContainsFunc(p.Baseline, lists) || slices.ContainsFunc(p.Accepted, lists)
}

// OnlyMonitored says that the runs have perf metrics, and that all are the monitor's. It is then no error if they share none.
func OnlyMonitored(pairs ...Pair) (only bool) {
	for _, p := range pairs {
		for _, name := range p.names() {
			if only = p.monitored(name); !only {
				return false
			}
		}
	}
	return only
}

// withLeastChange raises the limits of a metric of memory. Those of a peak stay under a doubling.
func (r *row) withLeastChange(limits noise.Limits, name string) noise.Limits {
	if !r.monitored || r.Runs == 0 {
		return limits
	}
	var share float64
	switch centre := max(noise.Median(r.sample.Values), 1); {
	case r.peak:
		share = min(leastPeakChange/centre, 0.5)
	case strings.HasPrefix(name, growthPrefix):
		share = leastGrowthChange / centre
	}
	return noise.Limits{MinEffect: max(limits.MinEffect, share), Threshold: max(limits.Threshold, share)}
}

// showDoubling keeps a doubled peak outside the wide band of a few runs, if it is half as much again as the highest of them.
func (r *row) showDoubling(band noise.Band) noise.Band {
	highest := slices.Max(noise.Without(r.sample.Values, band.Outliers))
	if edge := max(1.5*highest, band.Centre*(1+r.sample.MinEffect)); r.peak && band.Measured && edge < 2*band.Centre {
		band.High = min(band.High, edge)
	}
	return band
}
