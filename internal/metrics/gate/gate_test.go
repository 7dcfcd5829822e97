package gate_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/metrics/gate"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
)

func TestGates(t *testing.T) {
	in := protocol.JudgeInput{
		Params: map[string]any{"users": 60.0, "duration": "5m", "traffic": 3.0, "name": `a"b`},
		Steps: []result.Step{
			{ID: "traffic", Metrics: map[string]any{"availability": 0.99690321, "near": 0.99949999, "throughput": 400.5, "duration_s": 300.0, "requests": 4e9}},
			{ID: "job", Metrics: map[string]any{"by_count": map[string]any{"10": map[string]any{"rate": 3.0}}, "nan": nil, "list": []any{1.0, 2.0}, "text": "x"}},
		},
	}
	for expr, reason := range map[string]string{
		"traffic.availability > 0.99":                                              "",
		"traffic.duration_s >= seconds(duration) && users % 2 == 0":                "",
		"traffic.throughput > traffic":                                             "",
		"traffic.requests * traffic.requests > 1":                                  "",
		`job.by_count["10"].rate == 3 and name == 'a"b'`:                           "",
		"(job.absent ?? 0) == 0":                                                   "",
		"let least = users * 2; traffic.throughput > least":                        "",
		"10 - (users - 55) == 5 && -(2 - 3) == 1 && 1 / 3 < 0.33334 * job.list[0]": "",
		"traffic.near < 0.999499991 && traffic.near > 1e-9":                        "",
		"traffic.availability > 0.9995":                                            "traffic.availability was 0.9969, but must be above 0.9995",
		"traffic.near > 0.9995":                                                    "traffic.near was 0.99949999, but must be above 0.9995",
		"traffic.throughput > users * 10 * 0.8":                                    "traffic.throughput was 400.5, but must be above 480 (users * 10 * 0.8)",
		"traffic.throughput > 1 && traffic.duration_s < 1":                         "traffic.duration_s was 300, but must be below 1",
		"users >= traffic.duration_s and traffic.throughput < 1":                   "traffic.duration_s was 300, but must be at most 60 (users)",
		"traffic.availability > 0.997251":                                          "traffic.availability was 0.9969, but must be above 0.997251",
		"traffic.throughput < users / 7":                                           "traffic.throughput was 400.5, but must be below 8.571 (users / 7)",
		"traffic.duration_s != 300":                                                "traffic.duration_s was 300, but must not be 300",
		"traffic.throughput < 1 || traffic.duration_s < 1":                         "traffic.throughput < 1 || traffic.duration_s < 1 is false: traffic.duration_s was 300, traffic.throughput was 400.5",
		"(job.absent ?? 0) > 0 || 0 < (job.nan ?? 0)":                              "(job.absent ?? 0) > 0 || 0 < (job.nan ?? 0) is false: job.absent was not measured, job.nan was not measured",
		"job.absent != 1":                                                          "job.absent was not measured, so the gate job.absent != 1 cannot pass",
		"true || job.nan < 1":                                                      "job.nan was not measured, so the gate true || job.nan < 1 cannot pass",
		"job.text.deeper != 1":                                                     "job.text.deeper was not measured, so the gate job.text.deeper != 1 cannot pass",
		`job.by_count[name] != 1`:                                                  `job.by_count.a"b was not measured, so the gate job.by_count[name] != 1 cannot pass`,
		"job.list[-1] == 2 && job.by_count[users / 6].rate == 3":                   "",
		"job.list[2] != 1":                                                         "job.list.2 was not measured, so the gate job.list[2] != 1 cannot pass",
		"job.text":                                                                 "the gate job.text gave x, not true or false",
		"job.text > 1":                                                             "the gate job.text > 1 cannot be evaluated: invalid operation: > (mismatched types string and int)",
	} {
		in.Gates = []string{expr}
		gates, err := gate.Judge(in)
		require.NoError(t, err, expr)
		assert.Equal(t, reason, gates[0].Reason)
		assert.Equal(t, reason == "", gates[0].Passed, expr)
	}
}

func TestADefaultKeepsItsParenthesesInPrint(t *testing.T) {
	const limit = "load.outage_s <= max(1, 1.5 * (load.latency_p50_ms ?? 0) / 1000)"
	gates, err := gate.Judge(protocol.JudgeInput{
		Guards: []protocol.Guard{{Step: "load", Expr: strings.ReplaceAll(limit, "load.", "this.")}},
		Steps:  []result.Step{{ID: "load", Metrics: map[string]any{"outage_s": 2.0}}},
	})
	require.NoError(t, err)
	require.Len(t, gates, 1)
	assert.Equal(t, limit, gates[0].Expr)
}
