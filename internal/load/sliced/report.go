package sliced

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/load/generator"
	"github.com/longhaul-tests/longhaul/internal/load/reply"
	"github.com/longhaul-tests/longhaul/internal/load/toolparse"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/step"
)

// readReport takes a tool that could not connect, or got no reply, for one that has
// nothing to report: the probe shows what the service did meanwhile.
func (r *runner) readReport(output *bytes.Buffer, exit error) (toolparse.Report, error) {
	message, _, _ := strings.Cut(strings.TrimSpace(output.String()), "\n")
	if r.cannotConnect(message) {
		return toolparse.Report{}, nil
	} else if exit != nil {
		return toolparse.Report{}, fmt.Errorf("%s failed (%w): %s", r.config.Tool, exit, message)
	}
	reports, err := toolparse.Read(r.config.Tool+"'s report", output)
	if errors.Is(err, toolparse.ErrNoRequests) {
		return toolparse.Report{}, nil
	} else if err != nil {
		return toolparse.Report{}, err
	}
	return reports[0], nil
}

// countsOf judges the replies by the step's status, if the report tells statuses apart.
func countsOf(report toolparse.Report, good step.Statuses) series.Counts {
	counts := series.Counts{Requests: report.Requests}
	fail := func(cause string, n int64) {
		counts.Failures += n
		counts.CountErrors(cause, n)
	}
	for cause, n := range report.Errors {
		if len(report.Statuses) == 0 || !strings.HasPrefix(cause, reply.StatusPrefix) {
			fail(cause, n)
		}
	}
	for status, n := range report.Statuses {
		if !good.Has(status) {
			fail(reply.StatusPrefix+strconv.Itoa(status), n)
		}
	}
	return counts
}

// takeDrained moves n requests, which ended after the window, out of a slice's counts. The
// report does not say which they were, so they are taken for good ones or, if the tool
// waited long enough, for time-outs.
func takeDrained(slice *series.Counts, n int64, timedOut bool) (drained series.Counts) {
	if late := min(n, slice.Errors[causeTimeout]); timedOut && late > 0 {
		drained.Failures = late
		drained.CountErrors(causeTimeout, late)
		slice.Errors[causeTimeout] -= late
		if slice.Errors[causeTimeout] == 0 {
			delete(slice.Errors, causeTimeout)
		}
	}
	drained.Requests = min(n, drained.Failures+slice.Requests-slice.Failures)
	slice.Requests -= drained.Requests
	slice.Failures -= drained.Failures
	return drained
}

// withExamples words a tool's failures.
func withExamples(s series.Sample, tool string) series.Sample {
	if s.Failures == 0 {
		return s
	}
	s.Examples = map[string]string{}
	for cause := range s.Errors {
		example := cmp.Or(map[string]string{causeTimeout: generator.NoReplyInTime, causeConnection: "a connection failed"}[cause], cause)
		s.Examples[cause] = example + ", says " + tool
	}
	return s
}
