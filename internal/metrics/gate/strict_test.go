package gate_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/metrics/gate"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
)

const endless = "let a = 1..3000; sum(a, sum(a, sum(a, # % 2)))"

var params = map[string]any{"limit": "250", "unset": nil, "banned": []any{}, "max": 5.0}

func judge(t *testing.T, source string) result.Gate {
	var metrics map[string]any
	require.NoError(t, json.Unmarshal([]byte(`{
		"empty": [], "nothing": {}, "lat": [1, 2, 3], "holes": [1, null], "p99": "1500", "errors": 7, "n": 2, "zero": 0, "nan": "NaN",
		"codes": ["500"], "day": "2026-01-02", "by": {"x": {"n": 1}},
		"a": [{"status": "FAILED", "ms": "1500", "error": null, "in": {"n": 1}}, {"status": "OK", "ms": "90", "error": null, "in": {"n": 2}}]
	}`), &metrics))
	gates, err := gate.Judge(protocol.JudgeInput{Gates: []string{source}, Params: params, Steps: []result.Step{{ID: "c", Metrics: metrics}}})
	require.NoError(t, err, source)
	return gates[0]
}

func TestAGateNeverPassesOnWhatWasNotMeasured(t *testing.T) {
	for source, reason := range map[string]string{
		"mean(c.empty) < 100":                          "c.empty is empty, so mean has nothing to judge",
		"median(c.empty) < 100":                        "is empty",
		"sum(c.empty) < 100":                           "is empty",
		"max(0, c.empty) < 100":                        "is empty",
		"mean([c.empty, c.empty]) < 100":               "is empty",
		"all(c.empty, # < 1)":                          "is empty",
		"c.empty | none(# > 1)":                        "is empty",
		"!any(c.empty, # > 1)":                         "is empty",
		"count(c.empty, # > 1) == 0":                   "is empty",
		"len(filter(c.empty, # > 1)) == 0":             "is empty",
		"reduce(c.empty, #acc + #, 0) == 0":            "is empty",
		"all(values(c.nothing), # < 1)":                "is empty",
		"let l = c.empty; none(l, # > 1)":              "l is empty",
		`all(filter(c.a, .status == "ok"), .in.n > 5)`: "is empty",
		"first(c.empty) != 1":                          "first(c.empty) has no value",

		"c.p99 < limit":                   `compares the texts "1500" and "250"`,
		"all(c.a, .ms < c.a[1].ms + '1')": "compares the texts",
		"all(c.codes, # != 500)":          "compares text with a number",
		"all(c.a, .in != 'FAILED')":       "compares an object with text",
		"500 not in c.codes":              "looks for a number",
		"c.n != unset":                    "compares a number with an empty value",

		"c.errors == 0; c.n > 1":            "only the last counts",
		"let n = c.n; c.errors == 0; n > 1": "only the last counts",
		"all(c.lat, {# > 5; true})":         "only the last counts",
		"let ok = c.errors == 0; c.n > 1":   "ok is never used",

		`all(c.a, .staus != "FAILED")`:     `.staus was not measured: there is no key "staus"`,
		`all(c.a, .eror == nil)`:           "no key",
		`all(c.a, .in.m != 0)`:             "no key",
		`all(c.a, .out?.n != 0)`:           "has no value",
		`all(c.a, .error != "x")`:          "has no value",
		`"FAILED" not in map(c.a, .staus)`: "no key",
		`let by = c.by; by.y != 1`:         "no key",
		`last(c.a).staus != "FAILED"`:      "no key",
		`get(c.by, "y") != 1`:              "has no value",
		`all(c.holes, # != 0)`:             "has no value",

		"c.n / c.zero > 1":       "c.n / c.zero is +Inf",
		"!(c.zero / c.zero > 1)": "is NaN",
		"!(float(c.nan) > 1)":    "is NaN",
		"c.errors ** 1000 > 1":   "is +Inf",

		"true":    "reads nothing that was measured",
		"max > 1": "reads nothing that was measured",

		endless + " > c.n": "too much work",
	} {
		outcome := judge(t, source)
		assert.False(t, outcome.Passed, source)
		assert.Contains(t, outcome.Reason, reason, source)
	}
}

func TestGatesThatMeanWhatTheySay(t *testing.T) {
	for _, source := range []string{
		"let m = mean(c.lat); 1 < m < max",
		"len(c.empty) == 0 && c.empty == [] && 'x' not in c.empty",
		"len(c.empty) == 0 || all(c.empty, # > 1)",
		"(c.absent ?? 0) == 0 && (max(c.empty) ?? 0) == 0 && sum(c.absent ?? []) == 0",
		"all(c.a, (.retries ?? .tries ?? 0) == 0 && (.out?.n ?? 0) == 0 && .in?.n > 0)",
		"all(c.a, .error == nil && 'fatal' not in #)",
		"c.p99 == '1500' && float(c.p99) > float(limit) && '500' in c.codes",
		"sum(filter(c.lat, # > 9)) == 0 && find(c.lat, # > 9) == nil",
		"let slow = filter(c.lat, # > 9); sum(slow) == 0",
		"(c.n ?? 'none') != 'none'",
		"none(banned, # in c.codes)",
		"count(c.holes, # == nil) == 1 && all(c.holes, (# ?? 1) == 1)",
		"c.n in 1..100000000 && c.n in [1, 2] && c.n % 2 == 0",
		"date(c.day) > date('2026-01-01') && date(c.day).Year() == 2026 && duration('1m') > duration('1s')",
		"sortBy(c.a, .in.n, 'desc')[0].status == 'OK' && len(groupBy(c.a, .status).OK) == 1",
		"reduce(c.lat, #acc + # * #index, 0) == 8 && c.lat[1:] == [2, 3] && {k: c.n}.k == 2",
		"c.zero == 0 ? c.day matches '^2026' : c.n / c.zero > 1",
		"sum(1..50000, # % 2) > c.n",
	} {
		outcome := judge(t, source)
		assert.True(t, outcome.Passed, outcome.Reason)
		g, err := gate.Parse(source, params, map[string]string{"c": "c"})
		require.NoError(t, err)
		assert.NoError(t, g.Check(func(gate.Metric) bool { return false }), source)
	}
}

func TestWhatIsKnownBeforeTheRunIsRefusedThen(t *testing.T) {
	for source, reason := range map[string]string{
		"c.p99 < limit":                   `the param limit is the text "250"`,
		"all(c.a, .ms <= '250')":          `"250" is text`,
		"c.errors == 0; c.n > 1":          "only the last counts",
		"let ok = c.errors == 0; c.n > 1": "never used",
		"max > 1":                         "reads nothing that was measured",
		endless + " > c.n":                "too much work",
	} {
		g, err := gate.Parse(source, params, map[string]string{"c": "c"})
		require.NoError(t, err)
		assert.ErrorContains(t, g.Check(func(gate.Metric) bool { return false }), reason, source)
	}
}

func TestEveryExpressionEnds(t *testing.T) {
	const doubled, long = "reduce(1..80, [#acc, #acc], 1)", "let s = repeat('a', 400000); "
	for _, source := range []string{
		endless,
		"let a = 1..300000; count(a, -# in a)",
		"let a = 1..300000; sum(a, mean(a))",
		"len(uniq(1..500000))",
		doubled,
		doubled + " == " + doubled,
		"max(" + doubled + ")",
		"string(" + doubled + ")",
		"seconds([" + doubled + ", '1s'][0])",
		long + "count(1..100000, s contains 'b')",
		long + "count(1..100000, s matches 'a*b')",
		long + "sum(1..100000, len(s + 'b'))",
		long + "s matches s + 'b'",
	} {
		_, err := gate.Value(source, nil)
		assert.ErrorContains(t, err, "too much work", source)
	}
	_, err := gate.Value(strings.Repeat("(", 60)+"true"+strings.Repeat(" ?: false)", 60), nil)
	assert.ErrorContains(t, err, "nested too deeply")
}
