package toolparse

import (
	"maps"
	"math"
	"slices"
	"time"
)

const (
	// intervalRows is how many rows the usual time between two is taken from.
	intervalRows = 16
	// maxClockStep is how far the clock may be set back during a run.
	maxClockStep = 5 * time.Second
	// maxOutageInterval is the longest time between rows at which they still show outages.
	maxOutageInterval = 5 * time.Second
)

// locustTimeline turns rows of running totals into the steps between them, and hands those to a window.
type locustTimeline struct {
	skip time.Duration
	// rolling says that the percentile columns cover only the last few seconds.
	rolling bool

	early       []locustRow   // held back until the interval is known
	interval    time.Duration // 0 until then
	first, last locustRow
	usersUntold bool
	window      locustWindow
}

// locustStep is what happened between two rows.
type locustStep struct {
	from, to           locustRow
	requests, failures int64
	restart            bool
	// gap says that Locust was not writing rows.
	gap bool
}

func (t *locustTimeline) add(row locustRow) *fault {
	t.rolling = t.rolling || row.hasRollingPercentiles()
	t.usersUntold = t.usersUntold || row.users < 0
	if t.interval > 0 {
		return t.advance(row)
	}
	t.early = append(t.early, row)
	if len(t.early) == intervalRows {
		return t.begin()
	}
	return nil
}

func (t *locustTimeline) begin() *fault {
	t.interval = usualInterval(t.early)
	t.first, t.last = t.early[0], t.early[0]
	t.window.start = t.first.at + min(t.skip, maxTimestamp*time.Second-t.first.at)
	for _, row := range t.early[1:] {
		if fault := t.advance(row); fault != nil {
			return fault
		}
	}
	return nil
}

func usualInterval(rows []locustRow) time.Duration {
	var steps []time.Duration
	for i := 1; i < len(rows); i++ {
		if step := rows[i].at - rows[i-1].at; step > 0 && !rows[i].afterHeader {
			steps = append(steps, step)
		}
	}
	if len(steps) == 0 {
		return time.Second
	}
	slices.Sort(steps)
	return steps[(len(steps)-1)/2]
}

func (t *locustTimeline) advance(row locustRow) *fault {
	elapsed := row.at - t.last.at
	step := locustStep{from: t.last, requests: row.requests, failures: row.failures}
	// Counters that were at zero may as well have restarted.
	step.restart = row.restartedSince(t.last) || row.afterHeader && t.last.requests == 0
	// Timestamps are whole seconds and Locust's interval drifts, so a late row is not yet a gap.
	step.gap = (elapsed-time.Second)/2 > t.interval || row.afterHeader && step.restart && row.requests == 0
	if !step.restart {
		step.requests, step.failures = row.requests-t.last.requests, row.failures-t.last.failures
	}
	switch {
	case elapsed < -maxClockStep, elapsed < 0 && (step.restart || row.afterHeader):
		return faultAt(row.line, "the row is %s older than line %d; put the rows in order of time, and give runs that overlap as separate files", -elapsed, t.last.line)
	case row.afterHeader && step.gap && !step.restart:
		return faultAt(row.line, "after a header and a gap of %s the counters are no lower, so they may or may not have restarted; give each history from its first row, or remove the header if it is one run", elapsed)
	case step.failures > step.requests:
		return faultAt(row.line, "since line %d there are %d more failures, but only %d more requests; give the file that Locust wrote", t.last.line, step.failures, step.requests)
	}
	row.at = max(row.at, t.last.at)
	step.to, t.last = row, row
	t.window.add(step)
	return nil
}

func (t *locustTimeline) finish(headerLine int) (Report, *fault) {
	if len(t.early) == 0 {
		return Report{}, faultAt(headerLine, "the history has no whole row named Aggregated: %w", ErrNoRequests)
	}
	if t.interval == 0 {
		if fault := t.begin(); fault != nil {
			return Report{}, fault
		}
	}
	w := &t.window
	switch length := t.last.at - t.first.at; {
	case length == 0:
		return Report{}, faultAt(t.last.line, "the history covers no time: %w", ErrNoRequests)
	case t.skip > length:
		return Report{}, faultAt(t.last.line, "the skip is longer than the data: it is %s, and the history covers %s", t.skip, length)
	case w.start >= t.last.at:
		return Report{}, faultAt(t.last.line, "the skip of %s leaves no two rows of a history that covers %s", t.skip, length)
	case w.requests == 0:
		return Report{}, faultAt(t.last.line, "in the %s up to this row %w", t.last.at-w.start, ErrNoRequests)
	}
	report := Report{Tool: locustTool, Requests: w.requests, Failures: w.failures, Duration: t.last.at - w.start, LatencyMS: w.latencyMS(t.rolling)}
	// Without the number of users, an idle Locust looks like a frozen service.
	if !t.usersUntold {
		report.Unmeasured = new(w.unmeasured)
		if t.interval <= maxOutageInterval {
			report.Outage = new(w.longestOutage)
		}
	}
	return report, nil
}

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
