package toolparse

import (
	"fmt"
	"maps"
	"time"
)

// wrkRounding is the most that printing with two decimals changes a number, with room for float noise.
const wrkRounding = 0.005001

// wrkRun holds the rows of one wrk report and checks them against each other.
type wrkRun struct {
	line          int
	isWrk2        bool
	elapsed, unit time.Duration // as printed
	rate          float64       // of replies
	// replies include those with a bad status, and the late ones that wrk calls timeouts.
	replies, badStatuses, timeouts int64
	connectionErrors               int64
	latencies                      map[string]time.Duration
	mean                           time.Duration
}

func (w *wrkRun) setTotals(row []string) {
	w.replies, w.elapsed, w.unit = wholeNumber(row[0]), wrkDuration(row[1], row[2]), wrkUnits[row[2]]
}

func (w *wrkRun) setSocketErrors(row []string) {
	w.connectionErrors = wholeNumber(row[0]) + wholeNumber(row[1]) + wholeNumber(row[2])
	w.timeouts = wholeNumber(row[3])
}

func (w *wrkRun) setBadStatuses(row []string) { w.badStatuses = wholeNumber(row[0]) }

func (w *wrkRun) checkCounts() error {
	elapsed, slack, replies := w.elapsed.Seconds(), wrkRounding*w.unit.Seconds(), float64(w.replies)
	switch {
	case replies < max(elapsed-slack, 0)*(w.rate-wrkRounding), replies > (elapsed+slack)*(w.rate+wrkRounding):
		return fmt.Errorf("the report lists %d requests, but its time x Requests/sec is about %.0f; %s", w.replies, elapsed*w.rate, giveWrkWhole)
	case w.badStatuses > w.replies:
		return fmt.Errorf("the report lists %d bad responses to %d requests; %s", w.badStatuses, w.replies, giveWrkWhole)
	case w.replies+w.connectionErrors == 0:
		return fmt.Errorf("%w; wrk does not count a request that is never answered", ErrNoRequests)
	}
	return nil
}

// duration prefers what the rate implies to a time in minutes or hours, if that is the more exact.
func (w *wrkRun) duration() time.Duration {
	if w.unit <= time.Second || w.rate <= float64(w.elapsed)/float64(w.unit) {
		return w.elapsed
	}
	return time.Duration(float64(w.replies) / w.rate * float64(time.Second)).Round(10 * time.Millisecond)
}

// latencyMS leaves out the figures that late replies would have moved. wrk takes no sample of those; wrk2 does.
func (w *wrkRun) latencyMS() map[string]float64 {
	// A figure stands if the late replies are at most a tenth of those slower than it.
	slowerShare := map[string]float64{"p50": 0.5, "p90": 0.1, "p99": 0.01, "max": 0}
	figures := map[string]float64{}
	for key, latency := range w.latencies {
		moved := !w.isWrk2 && float64(w.timeouts) > slowerShare[key]*float64(w.replies)/10
		if latency > 0 && w.replies > 0 && !moved { // With no sample wrk prints 0.00us.
			figures[key] = float64(latency) / float64(time.Millisecond)
		}
	}
	return figures
}

func (w *wrkRun) report() (Report, error) {
	if err := w.checkCounts(); err != nil {
		return Report{}, err
	}
	report := Report{Tool: "wrk", Requests: w.replies + w.connectionErrors, Duration: w.duration(), LatencyMS: w.latencyMS(), MeanLatency: w.mean}
	if w.isWrk2 {
		report.Tool = "wrk2"
	}
	report.Errors = map[string]int64{
		"connection":  w.connectionErrors,
		"status 400+": w.badStatuses,
		"timeout":     min(w.timeouts, w.replies-w.badStatuses), // A reply may be both late and bad.
	}
	maps.DeleteFunc(report.Errors, func(_ string, count int64) bool { return count == 0 })
	for _, count := range report.Errors {
		report.Failures += count
	}
	return report, nil
}
