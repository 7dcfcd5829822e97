package toolparse

import (
	"maps"
	"math"
	"time"
)

// locustWindow adds up the steps of a history from start on.
type locustWindow struct {
	start              time.Duration // since 1970
	requests, failures int64

	unmeasured, outage, longestOutage time.Duration

	// latest is the last row that added requests.
	latest locustRow
	// slowest is the slowest response known to be in the window. No other is slower than slowestBound.
	slowest, slowestBound float64
}

func (w *locustWindow) add(step locustStep) {
	if step.from.at < w.start {
		// Requests cannot be shared out within a step, so the window then starts at a row.
		if step.requests > 0 {
			w.start = max(w.start, step.to.at)
		}
		if step.to.at <= w.start {
			return
		}
	}
	w.addTime(step, step.to.at-max(step.from.at, w.start))
	if step.requests == 0 {
		return
	}
	w.requests, w.failures, w.latest = w.requests+step.requests, w.failures+step.failures, step.to
	w.slowestBound = max(w.slowestBound, step.to.max)
	if step.restart || step.from.requests == 0 || step.to.max > step.from.max {
		w.slowest = max(w.slowest, step.to.max)
	}
}

func (w *locustWindow) addTime(step locustStep, elapsed time.Duration) {
	switch {
	case step.gap, step.requests == 0 && step.from.users == 0 && step.to.users == 0:
		w.unmeasured += elapsed
	case step.failures > 0, step.from.users > 0 && step.to.users > 0:
		w.outage += elapsed
	}
	if step.requests > step.failures {
		w.outage = 0
	}
	w.longestOutage = max(w.longestOutage, w.outage)
}

// latencyMS has only figures that are over the window's requests: all of them, and no others.
func (w *locustWindow) latencyMS(rolling bool) map[string]float64 {
	figures := map[string]float64{}
	if row := w.latest; row.requests == w.requests {
		figures["p50"] = row.median
		if !rolling {
			figures["p90"], figures["p99"] = row.p90, row.p99
			if !math.IsNaN(row.p50) {
				figures["p50"] = row.p50
			}
		}
	}
	if w.slowest >= w.slowestBound {
		figures["max"] = w.slowest
	}
	maps.DeleteFunc(figures, func(_ string, ms float64) bool { return math.IsNaN(ms) })
	return figures
}
