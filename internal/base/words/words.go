// Package words turns figures and users' text into what a person reads, in the
// terminal and in reports alike.
package words

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

var colourCode = regexp.MustCompile(`\x1b\[[0-9;]*m`)

// Printable keeps text from a file, a log or a reply from steering the terminal, and
// from turning around the text that follows it.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' || unicode.Is(unicode.Bidi_Control, r) {
			return unicode.ReplacementChar
		}
		return r
	}, colourCode.ReplaceAllString(strings.ReplaceAll(text, "\r\n", "\n"), ""))
}

// OneLine turns each run of white space into one space.
func OneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// Clip keeps at most so many bytes of a text, and marks the cut.
func Clip(text string, bytes int) string {
	if len(text) <= bytes {
		return text
	}
	return strings.ToValidUTF8(text[:bytes], "") + "…"
}

// Number gives four significant digits, and more where those would round a
// share just under 1 up to it.
func Number(value float64) string {
	decimals := 0
	if value != 0 {
		decimals = max(3-int(math.Floor(math.Log10(math.Abs(value)))), 0)
	}
	if value > 0.999 && value < 1 {
		decimals = 2 - int(math.Floor(math.Log10(1-value)))
	}
	text := strconv.FormatFloat(value, 'f', min(decimals, 15), 64)
	if strings.Contains(text, ".") {
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	return text
}

// Duration gives tenths of a second below ten seconds, and whole ones from there.
func Duration(d time.Duration) string {
	if d < 10*time.Second {
		return Number(max(d, 0).Round(100*time.Millisecond).Seconds()) + "s"
	}
	return step.Duration(d.Round(time.Second)).String()
}

// headline orders the metrics that people look for first.
var headline = []string{
	"requests", "failures", "availability", "first_try_availability", "throughput", "rate", "outage_s", "outage_total_s", "outage_at_end_s", "unmeasured_s",
	"latency_p50_ms", "latency_p90_ms", "latency_p99_ms", "latency_max_ms", "kills", "head_kills", "missed",
}

// MetricNames gives the names of metrics in the order in which they are shown.
func MetricNames[V any](metrics map[string]V) []string {
	rank := func(name string) int { return (slices.Index(headline, name) + len(headline) + 1) % (len(headline) + 1) }
	names := slices.Sorted(maps.Keys(metrics))
	slices.SortStableFunc(names, func(a, b string) int { return rank(a) - rank(b) })
	return names
}

// UnderTest gives the params that say which version a run judged, without those left empty.
func UnderTest(record result.Record) map[string]string {
	versions := map[string]string{}
	for _, name := range record.UnderTest {
		if value := record.Params[name]; value != nil && value != "" {
			versions[name] = fmt.Sprint(value)
		}
	}
	return versions
}

// Kind is what stands before the name of a suite, or of the test of a bisect.
func Kind(kind result.Kind) string {
	return map[result.Kind]string{result.KindSuite: "suite ", result.KindBisect: "bisect of "}[kind]
}
