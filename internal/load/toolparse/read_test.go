package toolparse

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	_ "github.com/longhaul-tests/longhaul/internal/base/seeded"
)

func sample(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	return string(data)
}

func read(text string) ([]Report, error) { return Read("in", strings.NewReader(text)) }

func readOne(t require.TestingT, text string) Report {
	reports, err := read(text)
	require.NoError(t, err)
	require.Len(t, reports, 1)
	return reports[0]
}

// summary is the least of hey's output that can be read.
func summary(total, rate float64, rows string) string {
	return fmt.Sprintf("Summary:\n  Total:\t%.4f secs\n  Requests/sec:\t%.4f\n\nStatus code distribution:\n%s\n", total, rate, rows)
}

func TestSamples(t *testing.T) {
	var expected []struct {
		File, Skip, Error string
		Metrics           map[string]float64
	}
	require.NoError(t, json.Unmarshal([]byte(sample(t, "expected.json")), &expected))
	require.NotEmpty(t, expected)
	for _, want := range expected {
		t.Run(want.File+want.Skip, func(t *testing.T) {
			skip, err := time.ParseDuration(cmp.Or(want.Skip, "0"))
			require.NoError(t, err)
			reports, err := ReadAfter("in", strings.NewReader(sample(t, want.File)), skip)
			if want.Error != "" {
				assert.ErrorContains(t, err, want.Error)
				return
			}
			require.NoError(t, err)
			require.Len(t, reports, 1)
			assert.Subset(t, reports[0].Metrics(), want.Metrics)
		})
	}
}

func TestSmallRunOfNewerHey(t *testing.T) {
	report := readOne(t, sample(t, "hey/small-0.1.5.txt"))
	assert.Equal(t, "hey", report.Tool)
	assert.EqualValues(t, 20, report.Requests)
	assert.EqualValues(t, 4, report.Failures, "a redirect is no failure")
	assert.Equal(t, map[string]int64{"status 404": 2, "timeout": 2}, report.Errors)
	assert.Positive(t, report.LatencyMS["p50"])
	assert.Positive(t, report.LatencyMS["p90"])
	assert.NotContains(t, report.LatencyMS, "p99", "hey printed 0% in its place")
}

func TestRunWithNoResponseHasNoLatency(t *testing.T) {
	report := readOne(t, sample(t, "hey/all-refused.txt"))
	assert.Empty(t, report.LatencyMS)
	assert.Equal(t, map[string]int64{"connection": 20}, report.Errors)
}

func TestErrorCauses(t *testing.T) {
	for message, cause := range map[string]string{
		`Get "http://a/": context deadline exceeded (Client.Timeout exceeded while awaiting headers)`: "timeout",
		`Get "http://a/": dial tcp 10.0.0.1:80: i/o timeout`:                                          "timeout",
		`Get "https://a/": net/http: TLS handshake timeout`:                                           "timeout",
		`Get "http://a/timeout": EOF`:                                                                 "connection",
		`Get "http://[::1]:80/?a[2] b": read tcp [::1]:5->[::1]:80: read: connection reset by peer`:   "connection",
	} {
		report := readOne(t, summary(1, 3, "Error distribution:\n  [3]\t"+message))
		assert.Equal(t, map[string]int64{cause: 3}, report.Errors, message)
	}
}

func TestSameReportInOtherForms(t *testing.T) {
	for _, name := range []string{"hey/errors.txt", "wrk/errors.txt", "wrk/clean.txt"} {
		t.Run(name, func(t *testing.T) { testOtherForms(t, sample(t, name)) })
	}
}

func testOtherForms(t *testing.T, original string) {
	everyLine := func(before, after string) string {
		return before + strings.ReplaceAll(original, "\n", after+"\n"+before)
	}
	utf16 := func(order unicode.Endianness, bom unicode.BOMPolicy) string {
		text, err := unicode.UTF16(order, bom).NewEncoder().String(everyLine("", "\r"))
		require.NoError(t, err)
		return text
	}
	for name, text := range map[string]string{
		"BOM":                  "\ufeff" + strings.TrimSpace(original),
		"CRLF":                 everyLine("", "\r"),
		"CR":                   strings.ReplaceAll(original, "\n", "\r"),
		"UTF-16":               utf16(unicode.LittleEndian, unicode.UseBOM),
		"spaces":               strings.ReplaceAll(original, "\t", "  \u00a0 "),
		"double spaced":        everyLine("", "\n"),
		"colour":               everyLine("\x1b[1;32m", "\x1b[0m"),
		"timestamps":           everyLine("2026-01-02T03:04:05.678Z ", ""),
		"Ray's prefix":         everyLine("\x1b[36m(run_hey pid=412, ip=10.0.0.7)\x1b[0m ", ""),
		"prefix like a count":  everyLine("[200] load-1 | ", ""),
		"among other output":   "Test Summary:\n  Total: 3 passed\n[7] started\n" + original + "[1] Done hey\n",
		"interrupted by a log": strings.NewReplacer("  [503]", "worker 3 restarted\n  [503]", "  Non-2xx", "worker 3 restarted\n  Non-2xx").Replace(original),
	} {
		t.Run(name, func(t *testing.T) {
			reports, err := Read("in", iotest.OneByteReader(strings.NewReader(text)))
			require.NoError(t, err)
			assert.Equal(t, []Report{readOne(t, original)}, reports)
		})
	}
}

func TestSeveralReports(t *testing.T) {
	var log string
	var want []Report
	for _, name := range []string{
		"hey/errors.txt", "wrk/errors.txt", "hey/all-refused.txt", "locust/full-history.csv", "wrk/clean.txt", "wrk/all-dropped.txt", "hey/clean.txt",
	} {
		log += "$ load\n" + sample(t, name)
		want = append(want, readOne(t, sample(t, name)))
	}
	reports, err := read(log)
	require.NoError(t, err)
	assert.Equal(t, want, reports)

	_, err = ReadAfter("in", strings.NewReader(log), time.Second)
	assert.ErrorContains(t, err, "in:4: the output of hey has no timeline")
}

func TestCutReportIsNeverMisread(t *testing.T) {
	first, second := sample(t, "hey/clean.txt"), sample(t, "hey/errors.txt")
	whole, err := read(first + second)
	require.NoError(t, err)
	for end := len("\nSummary:"); end < len(second); end++ {
		if reports, err := read(first + second[:end]); err == nil {
			require.Equal(t, whole, reports, "cut after %q", second[:end])
		}
	}
}

func TestRejections(t *testing.T) {
	clean := sample(t, "hey/clean.txt")
	from := func(marker string) string {
		_, rest, found := strings.Cut(clean, marker)
		require.True(t, found, marker)
		return marker + rest
	}
	for name, c := range map[string]struct{ text, want string }{
		"empty":          {"", "in:1: the input is empty"},
		"prose":          {"hello\n", "in:1: found no report; give Locust's"},
		"hey's CSV":      {"response-time,DNS+dialup,DNS\n", "run hey without -o csv"},
		"gzip":           {"\x1f\x8b\x08\x00", "in:1: the input is compressed"},
		"endless line":   {"a\r\n" + strings.Repeat("x", 2*maxLineBytes), "in:2: the line is longer than 1 MiB"},
		"no end":         {strings.TrimSuffix(clean, from("Details")), "in:3: the report is cut short"},
		"no start":       {from("Latency"), `in:1: "Latency distribution:" has no "Total`},
		"second start":   {clean + from("Status"), `"Status code distribution:" has no "Total`},
		"no rate":        {strings.Replace(clean, "Requests/sec:", "", 1), "no Requests/sec line"},
		"edited latency": {strings.Replace(clean, "0.0121", "0,0121", 1), `in:33: cannot read the number in "99% in 0,0121 secs"`},
		"edited slowest": {strings.Replace(clean, "0.0190 secs", "19 ms", 1), "in:4: cannot read the number"},
		"no requests":    {summary(1, 0, ""), "in:2: no request ended"},
		"one too few":    {summary(10, 100, "[200] 999 responses"), "lists 999 requests, but Total x Requests/sec is about 1000"},
		"one too many":   {summary(10, 100, "[200] 1001 responses"), "lists 1001 requests, but Total x Requests/sec is only about 1000"},
		"capped":         {summary(60, 25000, "[200] 999000 responses\n[503] 1000 responses"), "in:2: about 1500000 requests ran"},
	} {
		t.Run(name, func(t *testing.T) {
			reports, err := read(c.text)
			assert.ErrorContains(t, err, c.want)
			assert.Empty(t, reports)
		})
	}
}

func TestReadErrorIsPassedOn(t *testing.T) {
	broken := errors.New("disk failed")
	_, err := Read("in", io.MultiReader(strings.NewReader(sample(t, "hey/clean.txt")), iotest.ErrReader(broken)))
	assert.ErrorIs(t, err, broken)
}

func TestRoundingNeverRejectsATrueReport(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		count := rapid.Int64Range(1, heyResponseCap).Draw(t, "count")
		total := time.Duration(rapid.Int64Range(int64(2*time.Millisecond), int64(100*time.Hour)).Draw(t, "total")).Seconds()
		text := summary(total, float64(count)/total, fmt.Sprintf("[200] %d responses", count))
		assert.Equal(t, count, readOne(t, text).Requests)
	})
}

func TestMetrics(t *testing.T) {
	report := Report{Requests: 1000, Failures: 70, Duration: 2500 * time.Millisecond, LatencyMS: map[string]float64{"p50": 10.7}}
	assert.Equal(t, map[string]float64{
		"requests": 1000, "failures": 70, "availability": 0.93, "rate": 400, "throughput": 372, "duration_s": 2.5, "latency_p50_ms": 10.7,
	}, report.Metrics())
	assert.Equal(t, map[string]float64{"requests": 0, "failures": 0, "duration_s": 0}, Report{}.Metrics())
}

func FuzzHey(f *testing.F) {
	fuzzReader(f, sample(f, "hey/errors.txt"), sample(f, "hey/all-refused.txt"), sample(f, "hey/small-0.1.5.txt"))
}

// fuzzReader checks that any input gives either a placed error or reports that make sense.
func fuzzReader(f *testing.F, seeds ...string) {
	for _, seed := range seeds {
		f.Add(seed, int64(0))
		f.Add(seed, int64(time.Second))
	}
	f.Fuzz(func(t *testing.T, text string, skip int64) {
		reports, err := ReadAfter("in", strings.NewReader(text), time.Duration(skip))
		if err != nil {
			require.Regexp(t, `^in:[1-9]\d*: `, err.Error())
			return
		}
		require.NotEmpty(t, reports)
		for _, report := range reports {
			require.Positive(t, report.Requests)
			require.LessOrEqual(t, report.Failures, report.Requests)
			metrics := report.Metrics()
			for name, value := range metrics {
				require.GreaterOrEqual(t, value, 0.0, name)
			}
			require.LessOrEqual(t, metrics["outage_s"]+metrics["unmeasured_s"], metrics["duration_s"]+1e-3)
			_, err := json.Marshal(metrics)
			require.NoError(t, err, "a metric is not finite")
		}
	})
}
