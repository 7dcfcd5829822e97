package stats

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"regexp"
)

// Read returns every report in the input, which may be a log with other text
// around them. Errors read "name:line: cause", and come with no reports.
func Read(name string, r io.Reader) ([]Report, error) {
	reports, fault := readReports(r)
	if fault != nil {
		return nil, fmt.Errorf("%s:%d: %w", name, fault.line, fault.cause)
	}
	return reports, nil
}

// fault is what is wrong with the input, and where.
type fault struct {
	line  int
	cause error
}

func faultAt(line int, format string, args ...any) *fault {
	return &fault{line, fmt.Errorf(format, args...)}
}

func readReports(r io.Reader) ([]Report, *fault) {
	var (
		hey     heyParser
		foreign *fault
		line    int
	)
	scanner := newLineScanner(r)
	for scanner.Scan() {
		line++
		text := plainText(scanner.Text())
		if fault := hey.readLine(line, text); fault != nil {
			return nil, fault
		}
		if foreign == nil {
			foreign = recogniseForeign(line, text)
		}
	}
	switch err := scanner.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return nil, faultAt(line+1, "the line is longer than %d MiB; give the text that hey printed", maxLineBytes>>20)
	case err != nil:
		return nil, &fault{line + 1, err}
	}

	reports, fault := hey.finish()
	switch {
	case fault != nil:
		return nil, fault
	case len(reports) > 0:
		return reports, nil
	case foreign != nil:
		return nil, foreign
	case line == 0:
		return nil, faultAt(1, "the input is empty; give the summary that hey prints when it ends")
	}
	return nil, faultAt(1, `found no report: only hey's summary is read, so give the text that starts with "Summary:"`)
}

// foreignFormats are inputs that are likely to be given in place of hey's summary.
var foreignFormats = []struct {
	sign   *regexp.Regexp
	advice string
}{
	{regexp.MustCompile(`^response-time\W+DNS`), "this is hey's CSV, which leaves out failed connections, and only hey's summary is read; run hey without -o csv"},
	{regexp.MustCompile(`Running \S+ test @ `), "this is wrk's output, and only hey's summary is read; give a report from hey"},
	{regexp.MustCompile(`Request Count\W`), "this is a Locust CSV file, and only hey's summary is read; give a report from hey"},
	{regexp.MustCompile(`^(\x1f\x{fffd}\x08|PK\x03\x04)`), "the input is compressed; unpack it first"},
}

func recogniseForeign(line int, text string) *fault {
	for _, format := range foreignFormats {
		if format.sign.MatchString(text) {
			return &fault{line, errors.New(format.advice)}
		}
	}
	return nil
}
