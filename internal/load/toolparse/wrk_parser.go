package toolparse

import (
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

var wrkUnits = map[string]time.Duration{"us": time.Microsecond, "ms": time.Millisecond, "s": time.Second, "m": time.Minute, "h": time.Hour}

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
			p.run.mean = wrkDuration(mean[1], mean[2])
		}
		match := wrkLatencyRow.FindStringSubmatch(text)
		if match == nil {
			return unreadableRow(line, text)
		}
		p.run.latencies["max"] = wrkDuration(match[1], match[2])
	case p.section == wrkLatencies:
		if row := wrkPercentileRow.FindStringSubmatch(text); row != nil {
			match := wrkPercentile.FindStringSubmatch(row[2])
			if match == nil {
				return unreadableRow(line, text)
			}
			p.run.latencies["p"+row[1]] = wrkDuration(match[1], match[2])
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
	report, err := p.run.report()
	if err != nil {
		return &fault{p.run.line, err}
	}
	p.reports, p.run = append(p.reports, placedReport{p.run.line, report}), nil
	return nil
}

// finish returns the reports, once the input has ended.
func (p *wrkParser) finish() ([]placedReport, *fault) {
	if p.run != nil {
		return nil, faultAt(p.run.line, "the report is cut short before its Requests/sec line; %s", giveWrkWhole)
	}
	return p.reports, nil
}

const giveWrkWhole = "give each of wrk's reports whole, unedited and one after the other"

// wrkDuration takes the two parts of wrkTime, and gives 0 if they are empty.
func wrkDuration(amount, unit string) time.Duration {
	duration, _ := time.ParseDuration(amount + unit)
	return duration
}
