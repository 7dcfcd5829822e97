package toolparse

import (
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// wrkSection is a part of wrk's report. They are printed in this order.
type wrkSection int

const (
	wrkStart wrkSection = iota
	wrkThreadStats
	wrkLatencies
	wrkOtherLatencies // wrk2's uncorrected ones
	wrkTotals
	wrkSocketErrors
	wrkStatuses
)

const (
	// wrkTime is short enough to fit a time.Duration in any unit.
	wrkTime  = `(\d{1,6}\.\d\d)(us|ms|s|m|h)`
	wrkCount = `(\d{1,12})`
)

// Rows are matched from the end of the line, since a log may put anything before them.
var (
	wrkRunningRow    = regexp.MustCompile(`Running \d\S* test @`)
	wrkLatencyRow    = regexp.MustCompile(`Latency \S+ \S+ (?:` + wrkTime + `|-?nan\w*) \S+%$`)
	wrkMeanRow       = regexp.MustCompile(`Latency ` + wrkTime + ` \S+ \S+ \S+%$`)
	wrkPercentileRow = regexp.MustCompile(`(?:^|[^\d.])(50|90|99)(?:\.000)?% (.*)$`)
	wrkPercentile    = regexp.MustCompile(`^` + wrkTime + `$`)
	wrkTotalsRow     = regexp.MustCompile(`(?:^|[^\d.,])` + wrkCount + ` requests in ` + wrkTime + `, [\d.]+[KMGTP]?B read$`)
	wrkTotalsSign    = regexp.MustCompile(` requests in .*B read`)
	wrkSocketRow     = regexp.MustCompile(`Socket errors: connect ` + wrkCount + `, read ` + wrkCount + `, write ` + wrkCount + `, timeout ` + wrkCount + `$`)
	wrkStatusRow     = regexp.MustCompile(`Non-2xx or 3xx responses: ` + wrkCount + `$`)
	wrkRateRow       = regexp.MustCompile(`Requests/sec: (\d{1,12}\.\d\d)$`)
)

// wrkParser finds the reports of wrk and wrk2 in a stream of plain lines.
type wrkParser struct {
	reports []placedReport
	run     *wrkRun // nil between reports
	section wrkSection
}

func (p *wrkParser) readLine(line int, text string) *fault {
	switch {
	case wrkRunningRow.MatchString(text):
		return p.enter(line, wrkStart)
	case strings.Contains(text, "Thread Stats Avg Stdev Max"):
		return p.enter(line, wrkThreadStats)
	case wrkTotalsSign.MatchString(text):
		return p.readCounts(line, text, wrkTotals, wrkTotalsRow, (*wrkRun).setTotals)
	case strings.Contains(text, "Socket errors: connect"):
		return p.readCounts(line, text, wrkSocketErrors, wrkSocketRow, (*wrkRun).setSocketErrors)
	case strings.Contains(text, "Non-2xx or 3xx"):
		return p.readCounts(line, text, wrkStatuses, wrkStatusRow, (*wrkRun).setBadStatuses)
	case p.run == nil:
		return nil
	case strings.Contains(text, "Requests/sec:"):
		return p.closeRun(line, text)
	}
	return p.readLatency(line, text)
}

// enter lets a report start as late as its totals, since nothing above them is needed.
func (p *wrkParser) enter(line int, section wrkSection) *fault {
	switch {
	case p.run == nil && section > wrkTotals, p.run != nil && section > wrkTotals && p.section < wrkTotals:
		return faultAt(line, `these errors have no "123 requests in 5.00s" line of their own above them; %s`, giveWrkWhole)
	case p.run == nil:
		p.run = &wrkRun{line: line, latencies: map[string]time.Duration{}}
	case section <= p.section:
		return faultAt(p.run.line, "the report is cut short or mixed with another at line %d; %s", line, giveWrkWhole)
	}
	p.section = section
	return nil
}

func (p *wrkParser) readCounts(line int, text string, section wrkSection, row *regexp.Regexp, set func(*wrkRun, []string)) *fault {
	match := row.FindStringSubmatch(text)
	if match == nil {
		return unreadableRow(line, text)
	}
	if fault := p.enter(line, section); fault != nil {
		return fault
	}
	set(p.run, match[1:])
	return nil
}

func (p *wrkParser) readLatency(line int, text string) *fault {
	if strings.Contains(text, "Thread calibration:") || strings.Contains(text, "HdrHistogram") {
		p.run.isWrk2 = true
	}
	switch {
	case p.section >= wrkOtherLatencies:
	case strings.Contains(text, "Latency Distribution"):
		if p.section == wrkLatencies || strings.Contains(text, "Uncorrected") {
			p.section = wrkOtherLatencies
		} else {
			p.section = wrkLatencies
		}
	case p.section == wrkThreadStats && strings.Contains(text, "Latency ") && strings.HasSuffix(text, "%"):
		if mean := wrkMeanRow.FindStringSubmatch(text); mean != nil {
			p.run.mean = duration(mean[1], mean[2])
		}
		match := wrkLatencyRow.FindStringSubmatch(text)
		if match == nil {
			return unreadableRow(line, text)
		}
		p.run.latencies["max"] = duration(match[1], match[2])
	case p.section == wrkLatencies:
		if row := wrkPercentileRow.FindStringSubmatch(text); row != nil {
			match := wrkPercentile.FindStringSubmatch(row[2])
			if match == nil {
				return unreadableRow(line, text)
			}
			p.run.latencies["p"+row[1]] = duration(match[1], match[2])
		}
	}
	return nil
}

// closeRun takes the Requests/sec row, which proves that no row of errors was cut off.
func (p *wrkParser) closeRun(line int, text string) *fault {
	if p.section < wrkTotals {
		return faultAt(p.run.line, `the report has no "123 requests in 5.00s" line; %s`, giveWrkWhole)
	}
	match := wrkRateRow.FindStringSubmatch(text)
	if match == nil {
		return unreadableRow(line, text)
	}
	p.run.rate, _ = strconv.ParseFloat(match[1], 64)
	if err := p.run.checkCounts(); err != nil {
		return &fault{p.run.line, err}
	}
	p.reports, p.run = append(p.reports, placedReport{p.run.line, p.run.report()}), nil
	return nil
}

// finish is called once the input has ended.
func (p *wrkParser) finish() *fault {
	if p.run != nil {
		return faultAt(p.run.line, "the report is cut short before its Requests/sec line; %s", giveWrkWhole)
	}
	return nil
}

const giveWrkWhole = "give each of wrk's reports whole, unedited and one after the other"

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
	w.replies, w.elapsed, w.unit = wholeNumber(row[0]), duration(row[1], row[2]), duration("1", row[2])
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
			figures[key] = inMS(latency)
		}
	}
	return figures
}

func (w *wrkRun) report() Report {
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
	return report
}
