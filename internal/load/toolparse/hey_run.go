package toolparse

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"time"
)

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
	line                  int
	total                 time.Duration
	rate                  float64 // negative until it is read
	responses, unanswered int64
	latencies             map[string]time.Duration
	failures              map[string]int64
	statuses              map[int]int64
}

func newHeyRun(line int, total time.Duration) *heyRun {
	return &heyRun{line: line, total: total, rate: -1, latencies: map[string]time.Duration{}, failures: map[string]int64{}, statuses: map[int]int64{}}
}

// addPercentile leaves out "0% in 0.0000", which stands for one that a small run lacks.
func (h *heyRun) addPercentile(percent string, latency time.Duration) {
	switch percent {
	case "50", "90", "99":
		h.latencies["p"+percent] = latency
	}
}

func (h *heyRun) addStatus(status, count int64) {
	h.responses += count
	h.statuses[int(status)] += count
	if status >= 400 {
		h.failures[fmt.Sprintf("status %d", status)] += count
	}
}

func (h *heyRun) addError(message string, count int64) {
	h.unanswered += count
	cause := "connection"
	if heyTimeout.MatchString(heyErrorTarget.ReplaceAllString(message, "")) {
		cause = "timeout"
	}
	h.failures[cause] += count
}

func (h *heyRun) requests() int64 { return h.responses + h.unanswered }

// impliedRequests is the range of counts that could have printed this Total and Requests/sec.
func (h *heyRun) impliedRequests() (fewest, most int64) {
	const floatSlack = 1e-6
	low := max(h.total.Seconds()-heyRounding, 0) * max(h.rate-heyRounding, 0)
	high := (h.total.Seconds() + heyRounding) * (h.rate + heyRounding)
	return int64(math.Ceil(low - floatSlack)), int64(high + floatSlack)
}

func (h *heyRun) checkCounts() error {
	fewest, most := h.impliedRequests()
	about := math.Round(h.total.Seconds() * h.rate)
	switch counted := h.requests(); {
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

func (h *heyRun) report() (Report, error) {
	if err := h.checkCounts(); err != nil {
		return Report{}, err
	}
	report := Report{Tool: "hey", Requests: h.requests(), Duration: h.total, LatencyMS: map[string]float64{}, Errors: h.failures, Statuses: h.statuses}
	for _, count := range h.failures {
		report.Failures += count
	}
	// With no response hey prints "Slowest: 0.0000", which is not a measurement.
	if h.responses > 0 {
		for key, latency := range h.latencies {
			report.LatencyMS[key] = float64(latency) / float64(time.Millisecond)
		}
	}
	return report, nil
}
