package toolparse

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const wrk2Report = `Running 2m test @ http://127.0.0.1:8000/
  1 threads and 8 connections
  Thread calibration: mean lat.: 5.500ms, rate sampling interval: 12ms
  Thread Stats   Avg      Stdev     Max   +/- Stdev
    Latency     5.61ms    1.20ms   2.50s    80.00%
    Req/Sec       -nan      -nan   0.00      0.00%
  Latency Distribution (HdrHistogram - Recorded Latency)
 50.000%  950.00us
 90.000%    7.00ms
 99.000%    9.00ms
 99.900%   20.00ms
100.000%    2.50s

  Detailed Percentile spectrum:
       Value   Percentile   TotalCount 1/(1-Percentile)

       0.950     0.500000         5500         2.00
#[Max     =     2500.000, Total count    =        11000]
----------------------------------------------------------

  Latency Distribution (HdrHistogram - Uncorrected Latency (measured without taking delayed starts into account))
 50.000%  500.00us
 90.000%    1.00ms
 99.000%    2.00ms
----------------------------------------------------------
  12020 requests in 2.00m, 1.26GB read
  Socket errors: connect 1, read 2, write 4, timeout 8
  Non-2xx or 3xx responses: 16
Requests/sec:    100.00
Transfer/sec:     10.73MB
`

func TestWrk2(t *testing.T) {
	assert.Equal(t, Report{
		Tool: "wrk2", MeanLatency: 5610 * time.Microsecond, Requests: 12027, Failures: 31, Duration: 120200 * time.Millisecond,
		LatencyMS: map[string]float64{"p50": 0.95, "p90": 7, "p99": 9, "max": 2500},
		Errors:    map[string]int64{"connection": 7, "timeout": 8, "status 400+": 16},
	}, readOne(t, wrk2Report))
}

func TestWrkUnits(t *testing.T) {
	clean := sample(t, "wrk/clean.txt")
	for text, ms := range map[string]float64{"16.25us": 0.01625, "1.50s ": 1500, "1.50m ": 90_000, "0.50h ": 1_800_000} {
		assert.Equal(t, ms, readOne(t, strings.Replace(clean, "16.25ms", text, 1)).LatencyMS["max"], text)
	}
	for _, size := range []string{"0.00B", "1.02KB", "1.02GB", "1.02TB", "1.02PB"} {
		assert.Equal(t, readOne(t, clean), readOne(t, strings.Replace(clean, "1.02MB", size, 1)), size)
	}
	for text, want := range map[string]time.Duration{
		"900 requests in 900.00ms, 1.00B read\nRequests/sec: 1000.00":       900 * time.Millisecond,
		"172800400 requests in 1440.00m, 1.00B read\nRequests/sec: 2000.00": 24*time.Hour + 200*time.Millisecond,
		"3610000 requests in 1.00h, 1.00B read\nRequests/sec: 1000.00":      time.Hour + 10*time.Second,
		"7 requests in 10.00m, 1.00B read\nRequests/sec: 0.01":              10 * time.Minute,
	} {
		assert.Equal(t, want, readOne(t, text).Duration, text)
	}
}

func TestWrkWithNoSampleHasNoLatency(t *testing.T) {
	for name, errors := range map[string]map[string]int64{
		"wrk/all-dropped.txt":  {"connection": 1054},
		"wrk/late-and-bad.txt": {"status 400+": 12},
	} {
		report := readOne(t, sample(t, name))
		assert.Empty(t, report.LatencyMS, name)
		assert.Equal(t, errors, report.Errors, name)
	}
	_, err := read(sample(t, "wrk/never-answered.txt"))
	assert.ErrorIs(t, err, ErrNoRequests)
}

func TestWrkLatenciesThatLateRepliesWouldMoveAreAbsent(t *testing.T) {
	for timeouts, want := range map[int]map[string]float64{
		1:    {"p50": 10.64, "p90": 11.1, "p99": 12},
		50:   {"p50": 10.64, "p90": 11.1},
		1000: {},
	} {
		row := fmt.Sprintf("Socket errors: connect 0, read 0, write 0, timeout %d\nRequests/sec", timeouts)
		report := readOne(t, strings.Replace(sample(t, "wrk/clean.txt"), "Requests/sec", row, 1))
		assert.Equal(t, want, report.LatencyMS, timeouts)
		assert.EqualValues(t, 9338, report.Requests)
		assert.EqualValues(t, timeouts, report.Failures)
	}
}

func TestCutWrkReportIsNeverMisread(t *testing.T) {
	first := sample(t, "wrk/errors.txt")
	whole, err := read(first + wrk2Report)
	require.NoError(t, err)
	for end := len("Running 2m test @"); end < len(wrk2Report); end++ {
		if reports, err := read(first + wrk2Report[:end]); err == nil {
			require.Equal(t, whole, reports, "cut after %q", wrk2Report[:end])
		}
	}
}

func TestWrkRejections(t *testing.T) {
	report := sample(t, "wrk/errors.txt")
	edit := func(old, text string) string { return strings.Replace(report, old, text, 1) }
	for name, c := range map[string]struct{ text, want string }{
		"no end":         {"\nRunning 5s test @ http://a/\n", "in:2: the report is cut short"},
		"no connection":  {"unable to connect to 127.0.0.1:1 Connection refused\n", "in:1: wrk could not reach the server"},
		"side by side":   {"Running 5s test @ http://a/\n" + report, "in:1: the report is cut short or mixed with another at line 2"},
		"stray errors":   {report + "Non-2xx or 3xx responses: 3\n", "in:11: these errors have no"},
		"no totals":      {"Running 5s test @ http://a/\nRequests/sec: 1.00\n", `in:1: the report has no "123 requests in`},
		"edited count":   {edit("9115", "9,115"), "in:6: cannot read the number"},
		"edited errors":  {edit("186", "many"), "in:7: cannot read the number"},
		"edited latency": {edit("15.60ms", "15,60ms"), "in:4: cannot read the number"},
		"wrong count":    {edit("9115", "911"), "lists 911 requests, but its time x Requests/sec is about 9109"},
		"too many bad":   {edit("745", "74500"), "74500 bad responses to 9115 requests"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := read(c.text)
			assert.ErrorContains(t, err, c.want)
		})
	}
}

func FuzzWrk(f *testing.F) {
	fuzzReader(f, wrk2Report, sample(f, "wrk/clean.txt"), sample(f, "wrk/all-dropped.txt"), sample(f, "wrk/late-and-bad.txt"))
}
