package toolparse

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"time"
)

// Read returns every report in the input, which may be a log with other text
// around them. All the Locust histories in it make one report. Errors read
// "name:line: cause", and come with no reports.
func Read(name string, r io.Reader) ([]Report, error) { return ReadAfter(name, r, 0) }

// ReadAfter is Read with the first skip of the run left out, which takes a format with a timeline.
func ReadAfter(name string, r io.Reader, skip time.Duration) ([]Report, error) {
	reports, fault := readReports(r, max(skip, 0))
	if fault != nil {
		return nil, fmt.Errorf("%s:%d: %w", name, fault.line, fault.cause)
	}
	return reports, nil
}

// maxReports bounds the only thing that grows with the input.
const maxReports = 10_000

// placedReport is a report with the line that it starts on.
type placedReport struct {
	line int
	Report
}

func readReports(r io.Reader, skip time.Duration) ([]Report, *fault) {
	var (
		locust  = locustParser{timeline: locustTimeline{skip: skip}}
		wrk     wrkParser
		hey     heyParser
		foreign *fault
		line    int
	)
	scanner := newLineScanner(r)
	for scanner.Scan() {
		line++
		taken, fault := locust.readLine(line, scanner.Bytes(), scanner.unterminated)
		if !taken {
			text := plainText(scanner.Text())
			fault = cmp.Or(fault, wrk.readLine(line, text), hey.readLine(line, text))
			if foreign == nil {
				foreign = recogniseForeign(line, text)
			}
		}
		if fault != nil {
			return nil, fault
		}
		if len(wrk.reports)+len(hey.reports) > maxReports {
			return nil, faultAt(line, "the input has more than %d reports; split it", maxReports)
		}
	}
	switch err := scanner.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return nil, faultAt(line+1, "the line is longer than %d MiB; give the text that the load tool wrote", maxLineBytes>>20)
	case err != nil:
		return nil, &fault{line + 1, err}
	case line == 0:
		return nil, faultAt(1, "the input is empty; %s", whatToGive)
	}

	history, fault := locust.finish()
	if fault = cmp.Or(fault, wrk.finish(), hey.finish()); fault != nil {
		return nil, fault
	}
	found := slices.Concat(history, wrk.reports, hey.reports)
	if len(found) == 0 {
		return nil, cmp.Or(locust.summary, foreign, faultAt(1, "found no report; %s", whatToGive))
	}
	return inOrder(found, skip)
}

func inOrder(found []placedReport, skip time.Duration) ([]Report, *fault) {
	slices.SortFunc(found, func(a, b placedReport) int { return a.line - b.line })
	var reports []Report
	for _, report := range found {
		if skip > 0 && report.Tool != locustTool {
			return nil, faultAt(report.line, "the output of %s has no timeline, so its start cannot be skipped", report.Tool)
		}
		reports = append(reports, report.Report)
	}
	return reports, nil
}

const whatToGive = "give Locust's _stats_history.csv with its header, or the summary that wrk or hey prints when it ends"

// foreignFormats are inputs that are likely to be given in place of a report.
var foreignFormats = []struct {
	sign   *regexp.Regexp
	advice string
}{
	{regexp.MustCompile(`^response-time\W+DNS`), "this is hey's CSV, which leaves out failed connections; run hey without -o csv"},
	{regexp.MustCompile(`unable to (connect to|resolve) \S+:`), "wrk could not reach the server, and so ran no test"},
	{regexp.MustCompile(`(?i)^\W*Method\W+Name\W+Error\W+Occurrences`), "this is Locust's list of failures, not its history; " + giveTheHistory},
	{regexp.MustCompile(`Name # reqs # fails`), "this is Locust's console output, not its history; " + giveTheHistory},
	{regexp.MustCompile(`"(perf_metrics|perf_metric_name)":`), "this is a result file, not a load tool's output; give it to `longhaul compare`"},
	{regexp.MustCompile(`^PK\x03\x04`), "the input is a workbook or a zip archive; save it as CSV, or unpack it"},
	{regexp.MustCompile(`^\x1f\x{fffd}\x08`), "the input is compressed; unpack it first"},
}

func recogniseForeign(line int, text string) *fault {
	for _, format := range foreignFormats {
		if format.sign.MatchString(text) {
			return &fault{line, errors.New(format.advice)}
		}
	}
	return nil
}

// ErrNoRequests is wrapped by the error for a well-formed report, or window, with nothing in it.
var ErrNoRequests = errors.New("no request ended, so there is no availability")

// fault is what is wrong with the input, and where.
type fault struct {
	line  int
	cause error
}

func faultAt(line int, format string, args ...any) *fault {
	return &fault{line, fmt.Errorf(format, args...)}
}

func unreadableRow(line int, text string) *fault {
	return faultAt(line, "cannot read the number in %.80q; give the tool's output whole and unedited", text)
}
