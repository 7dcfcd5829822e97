package sliced

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul-tests/longhaul/internal/load/toolparse"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/step"
)

func counted(requests int64, errors map[string]int64) series.Counts {
	counts := series.Counts{Requests: requests, Errors: errors}
	for _, n := range errors {
		counts.Failures += n
	}
	return counts
}

// Each case is one slice of 20 s with 10 connections, beside a probe of 100 requests.
func TestTheAuditFailsOnlyAReportThatCannotBeTrue(t *testing.T) {
	type causes = map[string]int64
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		tool            string
		run             toolRun
		probeErrors     causes
		latency, outage time.Duration
		want            string
	}{
		"hey misses cut bodies":          {tool: "hey", run: toolRun{counts: counted(9000, nil)}, probeErrors: causes{"connection": 5}, want: "5 of the probe's 100 failed"},
		"hey misses error events":        {tool: "hey", run: toolRun{counts: counted(9000, nil)}, probeErrors: causes{"stream": 5}, want: "as good"},
		"hey sees the same":              {tool: "hey", run: toolRun{counts: counted(9000, causes{"connection": 450})}, probeErrors: causes{"connection": 5}},
		"one failure of the probe":       {tool: "hey", run: toolRun{counts: counted(9000, nil)}, probeErrors: causes{"connection": 1}},
		"a stall starves hey":            {tool: "hey", run: toolRun{counts: counted(9000, causes{"timeout": 10})}, probeErrors: causes{"timeout": 30}},
		"hey gives up in mid-body":       {tool: "hey", run: toolRun{counts: counted(900, nil), latencyMS: map[string]float64{"p99": 10_001}}, want: "had not ended"},
		"hey under overload":             {tool: "hey", run: toolRun{counts: counted(900, causes{"timeout": 300}), latencyMS: map[string]float64{"p50": 9000, "p99": 10_001}}},
		"hey was frozen":                 {tool: "hey", run: toolRun{counts: counted(900, nil), latencyMS: map[string]float64{"p99": 10_001}, frozen: true}},
		"wrk misses redirects":           {tool: "wrk", run: toolRun{counts: counted(20_000, nil), mean: 10 * ms}, probeErrors: causes{"status 307": 9}, want: "as good"},
		"wrk's figures add up":           {tool: "wrk", run: toolRun{counts: counted(20_000, nil), mean: 10 * ms}, latency: 10 * ms},
		"half of wrk's connections hang": {tool: "wrk", run: toolRun{counts: counted(10_000, nil), mean: 10 * ms}, latency: 10 * ms, want: "never answered"},
		"they hang with the probe's":     {tool: "wrk", run: toolRun{counts: counted(200, nil), mean: 10 * ms}, latency: 10 * ms, probeErrors: causes{"timeout": 5}, want: "never answered"},
		"a slow service":                 {tool: "wrk", run: toolRun{counts: counted(20, nil), mean: 7000 * ms, latencyMS: map[string]float64{"max": 7000}}, latency: 7000 * ms},
		"wrk is the bottleneck":          {tool: "wrk", run: toolRun{counts: counted(1e6, nil), mean: 70 * time.Microsecond, cpu: 10 * time.Second}},
		"a handshake for each request":   {tool: "wrk", run: toolRun{counts: counted(5000, nil), mean: 10 * ms}, latency: 40 * ms},
		"an outage that the probe shows": {tool: "wrk", run: toolRun{counts: counted(8000, nil), mean: 10 * ms}, latency: 10 * ms, outage: 12 * time.Second},
	} {
		config := step.Load{Tool: c.tool, Duration: step.Duration(20 * time.Second)}
		config.Outline(&step.Outline{})
		a := &audit{config: config, program: map[string]program{"hey": hey{}, "wrk": wrk{}}[c.tool]}
		probe := series.Sample{Kind: series.Second, Probe: true, To: 20_000, Counts: counted(100, c.probeErrors), OutageTotalMS: c.outage.Milliseconds(), Latency: series.NewHistogram()}
		probe.Latency.RecordMany(c.latency, 100-c.probeErrors[causeTimeout]-c.probeErrors[causeConnection])
		probe.Latency.RecordMany(10*time.Second, c.probeErrors[causeTimeout])
		a.note(c.run)
		fatal := a.check(probe).Fatal + a.check(series.Sample{Kind: series.Slice, To: 20_000}).Fatal + a.check(series.Sample{Kind: series.End, From: 20_000}).Fatal
		if assert.Contains(t, fatal, c.want, name); c.want == "" {
			assert.Empty(t, fatal, name)
		}
	}
}

func TestHeysRepliesAreJudgedByStatus(t *testing.T) {
	report := toolparse.Report{Tool: "hey", Requests: 15, Errors: map[string]int64{"status 429": 4, "timeout": 8}, Statuses: map[int]int64{200: 1, 302: 2, 429: 4}}
	assert.Equal(t, counted(15, map[string]int64{"status 302": 2, "status 429": 4, "timeout": 8}), countsOf(report, nil))
	assert.Equal(t, counted(15, map[string]int64{"status 200": 1, "timeout": 8}), countsOf(report, step.Statuses{"3xx", "429"}))
}

func TestDrainedRequestsKeepTheSums(t *testing.T) {
	slice := counted(100, map[string]int64{"timeout": 3, "status 500": 5})
	assert.Equal(t, counted(10, map[string]int64{"timeout": 3}), takeDrained(&slice, 10, true))
	assert.Equal(t, counted(90, map[string]int64{"status 500": 5}), slice)
	assert.Equal(t, counted(85, nil), takeDrained(&slice, 1000, false))
}

func TestSlicesEndWhereFiguresMustBeToldApart(t *testing.T) {
	config := step.Load{Skip: step.Duration(time.Minute), Round: step.Duration(time.Hour)}
	assert.Equal(t, time.Minute, sliceEnd(config, 0, math.MaxInt64))
	assert.Equal(t, 7*time.Minute, sliceEnd(config, 2*time.Minute, math.MaxInt64))
	assert.Equal(t, 61*time.Minute, sliceEnd(config, 58*time.Minute, math.MaxInt64))
	assert.Equal(t, 59*time.Minute, sliceEnd(config, 58*time.Minute, 59*time.Minute))
}
