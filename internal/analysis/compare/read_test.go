package compare

import (
	"encoding/json"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
)

const rayFile = `{
  "id": 7, "status": "NaN", "time": NaN,
  "perf_metrics": [
    {"perf_metric_name": "a", "perf_metric_type": "THROUGHPUT", "perf_metric_value": 1.5},
    {"perf_metric_name": "b", "perf_metric_type": "latency", "perf_metric_value": "2e3"}
  ]
}`

func TestAFileIsReadHoweverItWasSaved(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(rayFile)
	require.NoError(t, err)
	for _, text := range []string{rayFile, "\ufeff" + strings.ReplaceAll(rayFile, "\n", "\r\n"), utf16} {
		run, err := parse("f.json", []byte(text))
		require.NoError(t, err)
		assert.Equal(t, []result.PerfMetric{{Name: "a", Type: result.Throughput, Value: 1.5}, {Name: "b", Type: result.Latency, Value: 2000}}, run.PerfMetrics)
	}
}

func TestAValueThatIsNoNumberIsKeptAsSuch(t *testing.T) {
	for _, value := range []string{"NaN", "-Infinity", "null", `"nan"`, `""`, "1e999"} {
		run, err := parse("f.json", []byte(strings.Replace(rayFile, "1.5", value, 1)))
		require.NoError(t, err)
		assert.True(t, math.IsNaN(run.PerfMetrics[0].Value) || math.IsInf(run.PerfMetrics[0].Value, 0), value)
	}
}

func TestABadFileNamesItsLineAndCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                            "f.json:1: the file is empty",
		"[1]":                         "f.json:1: there are no perf_metrics",
		rayFile[:120]:                 "f.json:4: not valid JSON",
		"{\n\"perf_metrics\": 1}":     "f.json:2: perf_metrics must be a list",
		"{\"perf_metrics\": [\n\n3]}": "f.json:3: each entry",
		strings.Replace(rayFile, "latency", "SPEED", 1):                                      `f.json:5: the perf_metric_type of b must be THROUGHPUT, LATENCY or COST, not "SPEED"`,
		strings.Replace(rayFile, "2e3", "1,5", 1):                                            `f.json:5: the perf_metric_value of b must be a number, not "1,5"`,
		strings.Replace(rayFile, "1.5", `1, "perf_metric_value": 2`, 1):                      "f.json:4: perf_metric_value is given twice",
		`{"schema": 2, "test": "t", "perf_metrics": []}`:                                     "f.json:1: it has the schema 2",
		"{\"schema\": 1, \"test\": \"t\",\n\"id\": 3, \"perf_metrics\": []}":                 "f.json:2: id cannot be a JSON number",
		"{\"schema\": 1, \"test\": \"t\", \"perf_metrics\": [],\n\"started_at\": \"today\"}": `f.json:2: "today" is not a time`,
	} {
		_, err := parse("f.json", []byte(text))
		assert.ErrorContains(t, err, want)
	}
}

func FuzzAnyFileThatIsReadCanBeCompared(f *testing.F) {
	f.Add([]byte(rayFile))
	f.Fuzz(func(t *testing.T, content []byte) {
		if run, err := parse("f.json", content); err == nil {
			c := Compare(protocol.NoRegression{}, Pair{New: run, Baseline: []Run{run, run, run, run, run}})
			_, err := json.Marshal(c)
			require.NoError(t, err)
			for _, m := range c.Metrics {
				assert.Contains(t, []result.Change{result.Unchanged, result.MetricMissing}, m.Verdict)
			}
		}
	})
}

func TestATimeMayHaveASpaceForItsT(t *testing.T) {
	run, err := parse("f.json", []byte(`{"schema": 1, "test": "a", "started_at": "2026-01-31 10:00:00+01:00", "reason": "2026-01-31 10:00", "perf_metrics": []}`))
	require.NoError(t, err)
	assert.Equal(t, "2026-01-31T09:00:00Z", run.StartedAt.UTC().Format(time.RFC3339))
	assert.Equal(t, "2026-01-31 10:00", run.Reason)
}
