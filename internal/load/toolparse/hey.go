package toolparse

import (
	"errors"
	"fmt"
	"math"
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
		p.run, p.section, p.openSummary = newHeyRun(line, duration(match[1], "s")), heySummary, 0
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
			p.run.LatencyMS["max"] = inMS(duration(match[1], "s"))
		} else if match := heyRateRow.FindStringSubmatch(text); match != nil {
			p.run.rate, _ = strconv.ParseFloat(match[1], 64)
		} else if strings.Contains(text, "Slowest:") || strings.Contains(text, "Requests/sec:") {
			return unreadableRow(line, text)
		}
	case heyLatencies:
		if match := heyLatencyRow.FindStringSubmatch(text); match != nil {
			p.run.addPercentile(match[1], duration(match[2], "s"))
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
	if fewest, _ := p.run.impliedRequests(); p.run.Requests > p.run.responses && p.run.Requests >= fewest {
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
	if err := p.run.checkCounts(); err != nil {
		return &fault{p.run.line, err}
	}
	// With no response hey prints "Slowest: 0.0000", which is not a measurement.
	if p.run.responses == 0 {
		clear(p.run.LatencyMS)
	}
	p.reports = append(p.reports, p.run.placedReport)
	return nil
}

// finish is called once the input has ended.
func (p *heyParser) finish() *fault {
	fault := p.closeRun()
	if fault == nil && p.openSummary != 0 {
		return cutShort(p.openSummary)
	}
	return fault
}

func cutShort(line int) *fault {
	return faultAt(line, "the report is cut short before its status code distribution; give all of hey's output")
}

const (
	// heyResponseCap is how many responses hey keeps a status and a latency for.
	heyResponseCap = 1_000_000
	// heyRounding is the most that printing with four decimals changes a number.
	heyRounding = 0.00005
)

var (
	// heyErrorTarget is the method and URL before an error. A URL may say "timeout" too.
	heyErrorTarget = regexp.MustCompile(`^\w+ \S+: `)
	heyTimeout     = regexp.MustCompile(`(?i)\btimeout( |$)|timed out|deadline exceeded`)
)

// heyRun adds up the rows of one hey summary and checks them against each other.
type heyRun struct {
	placedReport
	rate      float64 // negative until it is read
	responses int64
}

func newHeyRun(line int, total time.Duration) *heyRun {
	report := Report{Tool: "hey", Duration: total, LatencyMS: map[string]float64{}, Errors: map[string]int64{}, Statuses: map[int]int64{}}
	return &heyRun{placedReport: placedReport{line, report}, rate: -1}
}

// addPercentile leaves out "0% in 0.0000", which stands for one that a small run lacks.
func (h *heyRun) addPercentile(percent string, latency time.Duration) {
	switch percent {
	case "50", "90", "99":
		h.LatencyMS["p"+percent] = inMS(latency)
	}
}

func (h *heyRun) addStatus(status, count int64) {
	h.Requests += count
	h.responses += count
	h.Statuses[int(status)] += count
	if status >= 400 {
		h.addFailures(fmt.Sprintf("status %d", status), count)
	}
}

func (h *heyRun) addError(message string, count int64) {
	h.Requests += count
	cause := "connection"
	if heyTimeout.MatchString(heyErrorTarget.ReplaceAllString(message, "")) {
		cause = "timeout"
	}
	h.addFailures(cause, count)
}

// impliedRequests is the range of counts that could have printed this Total and Requests/sec.
func (h *heyRun) impliedRequests() (fewest, most int64) {
	const floatSlack = 1e-6
	low := max(h.Duration.Seconds()-heyRounding, 0) * max(h.rate-heyRounding, 0)
	high := (h.Duration.Seconds() + heyRounding) * (h.rate + heyRounding)
	return int64(math.Ceil(low - floatSlack)), int64(high + floatSlack)
}

func (h *heyRun) checkCounts() error {
	fewest, most := h.impliedRequests()
	about := math.Round(h.Duration.Seconds() * h.rate)
	switch counted := h.Requests; {
	case h.rate < 0:
		return errors.New("the report has no Requests/sec line to check its counts against; give all of hey's output")
	case counted < fewest && h.responses == heyResponseCap:
		return fmt.Errorf("about %.0f requests ran, but hey keeps the status and latency of only its first million responses; use shorter runs or the built-in load generator", about)
	case counted < fewest:
		return fmt.Errorf("the report lists %d requests, but Total x Requests/sec is about %.0f, so it is cut short or edited; give all of hey's output", counted, about)
	case counted > most:
		return fmt.Errorf("the report lists %d requests, but Total x Requests/sec is only about %.0f; give hey's output unedited, with no other lines mixed in", counted, about)
	case counted == 0:
		return fmt.Errorf("%w; run hey for longer", ErrNoRequests)
	}
	return nil
}
