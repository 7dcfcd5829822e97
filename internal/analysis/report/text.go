package report

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/text"
)

const (
	// mostPairs bounds the metrics shown of a step, since a command may report any number.
	mostPairs    = 60
	longestValue = 300
	longestText  = 4000
)

type pair struct {
	Name  string `xml:"name,attr"`
	Value string `xml:"value,attr"`
}

// pairsOf flattens metrics or params: what is nested is named a.b, as in a gate.
func pairsOf[V any](values map[string]V) []pair {
	var pairs []pair
	for _, name := range MetricNames(values) {
		if nested, ok := any(values[name]).(map[string]any); ok && len(nested) > 0 {
			for _, p := range pairsOf(nested) {
				pairs = append(pairs, pair{name + "." + p.Name, p.Value})
			}
		} else {
			pairs = append(pairs, pair{name, valueText(values[name])})
		}
	}
	if len(pairs) > mostPairs {
		pairs = append(pairs[:mostPairs], pair{"…", "more are in result.json"})
	}
	return pairs
}

func valueText(value any) string {
	switch v := value.(type) {
	case string:
		return text.Clip(v, longestValue)
	case float64:
		return text.Number(v)
	}
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // It has come out of JSON.
	return text.Clip(strings.TrimSpace(encoded.String()), longestValue)
}

// causes words the failures of a load, the most frequent first.
func causes(errors map[string]int64) string {
	names := slices.Sorted(maps.Keys(errors))
	slices.SortStableFunc(names, func(a, b string) int { return int(errors[b] - errors[a]) })
	for i, name := range names {
		names[i] = fmt.Sprintf("%s %s", count(errors[name]), name)
	}
	return text.Clip(strings.Join(names, ", "), longestValue)
}

// count groups the digits of a whole number.
func count[N int | int64](n N) string {
	text := strconv.FormatInt(int64(n), 10)
	for i := len(text) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

func plural[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return count(n) + " " + noun + "s"
}

func timeText(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" }

// took is empty for what has not begun or not ended.
func took(from, to time.Time) string {
	if from.IsZero() || to.IsZero() {
		return ""
	}
	return text.Duration(to.Sub(from))
}

// headline orders the metrics that people look for first.
var headline = []string{
	"requests", "failures", "availability", "first_try_availability", "throughput", "rate",
	"outage_s", "outage_total_s", "outage_at_end_s", "unmeasured_s",
	"latency_p50_ms", "latency_p90_ms", "latency_p99_ms", "latency_max_ms", "kills", "head_kills", "missed",
}

// MetricNames gives the names of metrics in the order in which they are shown.
func MetricNames[V any](metrics map[string]V) []string {
	rank := func(name string) int { return (slices.Index(headline, name) + len(headline) + 1) % (len(headline) + 1) }
	names := slices.Sorted(maps.Keys(metrics))
	slices.SortStableFunc(names, func(a, b string) int { return rank(a) - rank(b) })
	return names
}
