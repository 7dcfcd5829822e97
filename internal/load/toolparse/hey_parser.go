package toolparse

import (
	"regexp"
	"strconv"
	"strings"
	"time"
)

// heySection is a part of hey's summary. They are printed in this order.
type heySection int

const (
	heySummary heySection = iota
	heyHistogram
	heyLatencies
	heyDetails
	heyStatuses
	heyErrors
	heyEnded
)

var heyHeadings = map[heySection]string{
	heyHistogram: "Response time histogram:",
	heyLatencies: "Latency distribution:",
	heyDetails:   "Details (average, fastest, slowest):",
	heyStatuses:  "Status code distribution:",
	heyErrors:    "Error distribution:",
}

// heyNumber is short enough to fit a time.Duration as seconds.
const heyNumber = `(\d{1,9}\.\d{4})`

// Rows are matched from the end of the line, since a log may put anything before them.
var (
	heyTotalRow    = regexp.MustCompile(`Total: ` + heyNumber + ` secs$`)
	heyCutTotalRow = regexp.MustCompile(`\bT(o|ot|ota|otal|otal:[ \d.sec]*)?$`)
	heySlowestRow  = regexp.MustCompile(`Slowest: ` + heyNumber + ` secs$`)
	heyRateRow     = regexp.MustCompile(`Requests/sec: ` + heyNumber + `$`)
	heyLatencyRow  = regexp.MustCompile(`(?:^|[^\d.])(\d{1,2})%%? in ` + heyNumber + ` secs$`) // 0.1.5 doubles the %.
	heyStatusRow   = regexp.MustCompile(`\[(\d{3})\] (\d{1,12}) responses$`)
	heyErrorCount  = regexp.MustCompile(`\[(\d{1,12})\] `)
)

// heyParser finds hey's summaries in a stream of plain lines.
type heyParser struct {
	reports []placedReport
	run     *heyRun // nil before the first report
	section heySection
	// openSummary is the line of a "Summary:" that no Total has followed yet.
	openSummary int
	// prefixCounts is how often the log's prefix looks like an error count, as "[0] " does.
	prefixCounts int
}

func (p *heyParser) readLine(line int, text string) *fault {
	if strings.HasSuffix(text, "Summary:") {
		p.openSummary = line
		return nil
	}
	if match := heyTotalRow.FindStringSubmatch(text); match != nil {
		fault := p.closeRun()
		p.run, p.section, p.openSummary = newHeyRun(line, seconds(match[1])), heySummary, 0
		return fault
	}
	if p.openSummary != 0 && text != "" && !heyCutTotalRow.MatchString(text) {
		p.openSummary = 0 // It was some other program's summary.
	}
	for section, heading := range heyHeadings {
		if prefix, found := strings.CutSuffix(text, heading); found {
			return p.enter(line, section, prefix)
		}
	}
	if p.run == nil {
		return nil
	}
	return p.readRow(line, text)
}

func (p *heyParser) enter(line int, section heySection, prefix string) *fault {
	if p.run == nil || section <= p.section {
		return faultAt(line, `%q has no "Total: 1.2345 secs" line of its own above it; give each of hey's reports whole, unedited and one after the other`, heyHeadings[section])
	}
	p.section = section
	p.prefixCounts = len(heyErrorCount.FindAllString(prefix, -1))
	return nil
}

func (p *heyParser) readRow(line int, text string) *fault {
	switch p.section {
	case heySummary:
		if match := heySlowestRow.FindStringSubmatch(text); match != nil {
			p.run.latencies["max"] = seconds(match[1])
		} else if match := heyRateRow.FindStringSubmatch(text); match != nil {
			p.run.rate, _ = strconv.ParseFloat(match[1], 64)
		} else if strings.Contains(text, "Slowest:") || strings.Contains(text, "Requests/sec:") {
			return unreadableRow(line, text)
		}
	case heyLatencies:
		if match := heyLatencyRow.FindStringSubmatch(text); match != nil {
			p.run.addPercentile(match[1], seconds(match[2]))
		} else if strings.Contains(text, "% in ") {
			return unreadableRow(line, text)
		}
	case heyStatuses:
		if match := heyStatusRow.FindStringSubmatch(text); match != nil {
			p.run.addStatus(wholeNumber(match[1]), wholeNumber(match[2]))
		}
	case heyErrors:
		p.readErrorRow(text)
	}
	return nil
}

func (p *heyParser) readErrorRow(text string) {
	counts := heyErrorCount.FindAllStringSubmatchIndex(text, p.prefixCounts+1)
	if len(counts) > p.prefixCounts {
		at := counts[p.prefixCounts]
		p.run.addError(text[at[1]:], wholeNumber(text[at[2]:at[3]]))
		return
	}
	// Once every request is accounted for, a later "[1] Done" is not hey's.
	if fewest, _ := p.run.impliedRequests(); p.run.unanswered > 0 && p.run.requests() >= fewest {
		p.section = heyEnded
	}
}

func (p *heyParser) closeRun() *fault {
	if p.run == nil {
		return nil
	}
	if p.section < heyStatuses {
		return cutShort(p.run.line)
	}
	report, err := p.run.report()
	if err != nil {
		return &fault{p.run.line, err}
	}
	p.reports = append(p.reports, placedReport{p.run.line, report})
	return nil
}

// finish returns the reports, once the input has ended.
func (p *heyParser) finish() ([]placedReport, *fault) {
	if fault := p.closeRun(); fault != nil {
		return nil, fault
	}
	if p.openSummary != 0 {
		return nil, cutShort(p.openSummary)
	}
	return p.reports, nil
}

func cutShort(line int) *fault {
	return faultAt(line, "the report is cut short before its status code distribution; give all of hey's output")
}

// seconds takes text that a pattern above has matched, so it cannot fail.
func seconds(text string) time.Duration {
	duration, _ := time.ParseDuration(text + "s")
	return duration
}
