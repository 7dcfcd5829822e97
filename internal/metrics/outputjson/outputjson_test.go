package outputjson

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

func TestWhatPythonWritesIsRead(t *testing.T) {
	out, err := Read("f", []byte(`{"mean": NaN, "low": -Infinity, "note": "a \" NaN", "by": {"n": 1},
		"perf_metrics": [{"perf_metric_name": "p99", "perf_metric_value": 2.5, "perf_metric_type": "LATENCY"}]}`))
	require.NoError(t, err)
	assert.Equal(t, map[string]any{"mean": nil, "low": nil, "note": `a " NaN`, "by": map[string]any{"n": 1.0}}, out.Metrics)
	assert.Equal(t, []result.PerfMetric{{Name: "p99", Value: 2.5, Type: result.Latency}}, out.PerfMetrics)

	flat := Flatten(result.Record{Steps: []result.Step{{ID: "bench", Kind: "command", Metrics: out.Metrics}}, PerfMetrics: out.PerfMetrics})
	assert.Equal(t, out.Metrics["by"], flat["by"])
	assert.Equal(t, out.Metrics["by"], flat["bench_by"])
	assert.Equal(t, out.PerfMetrics, flat["perf_metrics"])
}

func TestBadOutputNamesItsCause(t *testing.T) {
	for content, want := range map[string]string{
		"{\n'a': 1}":            "f is not JSON, on line 2",
		"{\"a\": 1,\n\"a\": 2}": "f, on line 2: a is given twice",
		"{\n\"a\": 1e999}":      "f, on line 2: the number 1e999 is too large",
		strings.Repeat(`{"a":`, 60) + "1" + strings.Repeat("}", 60): "more than 50 levels",
		"[1]":                 "must be a JSON object",
		"null":                "must be a JSON object",
		`{"perf_metrics": 1}`: "perf_metrics must be a list",
		`{"perf_metrics": [{"perf_metric_name": "a", "perf_metric_value": NaN, "perf_metric_type": "LATENCY"}]}`: "entry 1 of perf_metrics",
		strings.Repeat(" ", MaxSize+1): "larger than 128 KiB",
	} {
		_, err := Read("f", []byte(content))
		assert.ErrorContains(t, err, want)
	}
}

func TestAnOutputThatReportsAFailureFails(t *testing.T) {
	for success, fails := range map[string]bool{`false`: true, `0`: true, `"0"`: true, `"False"`: true, `true`: false, `"1"`: false, `0.5`: false, `null`: false} {
		out, err := Read("f", []byte(`{"n": 7, "success": `+success+`}`))
		assert.Equal(t, fails, err != nil, success)
		assert.Equal(t, 7.0, out.Metrics["n"])
	}
}

func TestOnlyAnOutputPastALimitIsTheTestsFault(t *testing.T) {
	nested := func(levels int) string { return strings.Repeat(`{"a":`, levels) + "1" + strings.Repeat("}", levels) }
	for content, want := range map[string]int{strings.Repeat(" ", MaxSize+1): 11, nested(51): 11, `{"a": `: 40, `{"a": 1, "a": 2}`: 40, `{"success": false}`: 40} {
		_, err := Read("f", []byte(content))
		code, reason := verdict.Of(Verdict(err))
		assert.Equal(t, want, code, reason)
	}
}

func TestWhatWindowsWritesIsRead(t *testing.T) {
	for _, content := range []string{"\ufeff{\"a\":\r\n1}", "\xff\xfe{\x00\"\x00a\x00\"\x00:\x001\x00}\x00", "{\"a\": 1, \"note\": \"gr\xf6\xdfe\"}"} {
		out, err := Read("f", []byte(content))
		require.NoError(t, err)
		assert.Equal(t, 1.0, out.Metrics["a"])
	}
}

func FuzzOutput(f *testing.F) {
	f.Add([]byte(`{"mean": NaN, "note": "a \" NaN", "by": {"n": [1, -Infinity, true]}}`))
	f.Add([]byte(`{"perf_metrics": [{"perf_metric_name": "p99", "perf_metric_value": 2.5, "perf_metric_type": "LATENCY"}]}`))
	f.Fuzz(func(t *testing.T, content []byte) {
		out, err := Parse("f", content)
		if err != nil {
			require.Regexp(t, `^f[ ,:]`, err.Error())
			return
		}
		_, err = json.Marshal(out)
		require.NoError(t, err)
		var plain map[string]any
		if json.Unmarshal(content, &plain) == nil {
			delete(plain, perfKey)
			require.Equal(t, plain, out.Metrics)
		}
	})
}

func TestACostIsReadAsSuchAndWrittenAsALatency(t *testing.T) {
	out, err := Parse("f", []byte(`{"perf_metrics": [{"perf_metric_name": "mb", "perf_metric_value": 2, "perf_metric_type": "COST"}]}`))
	require.NoError(t, err)
	flat := Flatten(result.Record{PerfMetrics: out.PerfMetrics})
	assert.Equal(t, []result.PerfMetric{{Name: "mb", Value: 2, Type: result.Latency}}, flat[perfKey])
	assert.Equal(t, result.Cost, out.PerfMetrics[0].Type)
}
