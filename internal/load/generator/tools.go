package generator

import (
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/load/reply"
	"github.com/longhaul-tests/longhaul/internal/load/request"
	"github.com/longhaul-tests/longhaul/internal/load/toolparse"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/step"
)

// sliceRequests stays under the million replies whose statuses hey keeps.
const sliceRequests = 900_000

// heyArguments bound the slice by count, because with -z hey ignores -n. It is
// bounded in time by SIGINT, on which hey awaits its replies and reports.
func heyArguments(config step.Load, files string) []string {
	args := []string{
		"-n", strconv.Itoa(sliceRequests), "-c", strconv.Itoa(config.Connections), "-m", config.Method,
		"-t", strconv.Itoa(int(config.RequestTimeout.Std().Seconds())), "-disable-redirects", "-disable-compression",
	}
	if config.Threads > 0 {
		args = append(args, "-cpus", strconv.Itoa(config.Threads))
	}
	if config.RequestBody != "" {
		args = append(args, "-d", config.RequestBody)
	}
	if config.RequestBodyFile != "" {
		args = append(args, "-D", request.BodyPath(config.Request, files))
	}
	for _, line := range config.HeaderLines() {
		if strings.EqualFold(line.Name, "Host") {
			args = append(args, "-host", line.Text)
		} else {
			args = append(args, "-H", line.Name+": "+line.Text)
		}
	}
	return append(args, "--", request.URL(config.Request))
}

// wrkArguments round the slice up to wrk's whole seconds. SIGINT ends it on time.
func wrkArguments(config step.Load, length time.Duration) []string {
	args := []string{
		"-c", strconv.Itoa(config.Connections), "-t", strconv.Itoa(config.Threads), "-d", strconv.Itoa(int(math.Ceil(length.Seconds()))) + "s",
		"--latency", "--timeout", strconv.Itoa(int(config.RequestTimeout.Std().Seconds())) + "s",
	}
	for _, line := range config.HeaderLines() {
		// wrk adds a Host of its own beside one that is spelled "host".
		args = append(args, "-H", http.CanonicalHeaderKey(line.Name)+": "+line.Text)
	}
	return append(args, "--", request.URL(config.Request))
}

// countsOf judges hey's replies by the step's status. wrk tells no statuses apart.
func countsOf(report toolparse.Report, good step.Statuses) series.Counts {
	counts := series.Counts{Requests: report.Requests}
	fail := func(cause string, n int64) {
		counts.Failures += n
		counts.CountErrors(cause, n)
	}
	for cause, n := range report.Errors {
		if report.Tool != "hey" || !strings.HasPrefix(cause, reply.StatusPrefix) {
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
		if slice.Errors[causeTimeout] -= late; slice.Errors[causeTimeout] == 0 {
			delete(slice.Errors, causeTimeout)
		}
	}
	drained.Requests = min(n, drained.Failures+slice.Requests-slice.Failures)
	slice.Requests -= drained.Requests
	slice.Failures -= drained.Failures
	return drained
}
