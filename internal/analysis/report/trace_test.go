package report

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/internal/store"
)

func traceOf(t *testing.T, width int, lines []line) *trace {
	f, read := newFixture(t), newTrace(time.Hour, 0, width)
	f.series("run", 1, "traffic", lines)
	_, err := readChunks(t.Context(), f, store.AttemptOf("run", 1).Series("traffic"), 1, math.MaxInt32, read)
	require.NoError(t, err)
	return read
}

func TestAColumnKeepsItsWorstSecondAndMergesHistograms(t *testing.T) {
	slow := latencyOf(t, 2*time.Second)
	columns := traceOf(t, 60, steady(t, began, 120, func(at int, l *line) {
		if at == 70 {
			l.Failures, l.Retries, l.Latency = 100, 7, slow
		}
	})).columns(120)
	require.Len(t, columns, 2)
	assert.Equal(t, 100.0, columns[0].worst)
	c := columns[1]
	assert.Equal(t, []float64{0, 100, 100, 7}, []float64{c.worst, c.best, c.failed, c.retries})
	assert.InDelta(t, 98.33, c.mean, 0.01)
	assert.InEpsilonSlice(t, []float64{10, 31, 2000}, []float64{c.p50, c.p99, c.slowest}, 0.002)
}

func TestTimeWithNoSampleIsAGapAndNotAnOutage(t *testing.T) {
	lines := steady(t, began, 30, func(at int, l *line) {
		if at >= 10 && at < 15 {
			l.Kind = "torn"
		} else if at == 20 {
			l.From, l.To = math.MaxInt64-1, math.MaxInt64
		}
	})
	read := traceOf(t, 1, append(lines, line{Sample: series.Sample{Kind: series.End, To: 33_000}}))
	assert.Equal(t, []span{{10, 15}, {20, 21}, {30, 33}}, read.gaps)
	assert.Empty(t, read.outages())
	columns := read.columns(33)
	assert.Len(t, columns, 33)
	assert.True(t, math.IsNaN(columns[12].mean) && math.IsNaN(columns[12].p50))
}

func TestDrainedRepliesArePlottedWhenTheyCame(t *testing.T) {
	drain := func(from, to int64, counts series.Counts) line {
		return line{Sample: series.Sample{Kind: series.Second, Drain: true, From: from, To: to, Counts: counts}}
	}
	queue := append(steady(t, began, 3, nil), drain(3000, 4000, series.Counts{Requests: 40}), drain(4000, 5000, series.Counts{Requests: 2, Failures: 2}))
	columns := traceOf(t, 1, queue).columns(20)
	require.Len(t, columns, 5)
	assert.Equal(t, []float64{100, 40, 0, 2}, []float64{columns[2].mean, columns[3].mean, columns[2].failed, columns[4].failed})

	columns = traceOf(t, 1, append(steady(t, began, 3, nil), drain(3000, 3020, series.Counts{Requests: 2, Failures: 1}))).columns(20)
	require.Len(t, columns, 3, "those of a moment join the last second")
	assert.Equal(t, []float64{100, 1}, []float64{columns[2].mean, columns[2].failed})
}

func TestAnOutageSpansItsWait(t *testing.T) {
	waits := map[int]int64{3: 400, 10: 800, 11: 1800, 12: 2800, 13: 3100, 20: 1000}
	outages := traceOf(t, 1, steady(t, began, 30, func(at int, l *line) { l.OutageMS = waits[at] })).outages()
	require.Len(t, outages, 2)
	assert.InDeltaSlice(t, []float64{10.2, 13.3, 3.1}, []float64{outages[0].from, outages[0].to, outages[0].longestS}, 1e-9)
	assert.Equal(t, outage{span{20, 21}, 1}, outages[1])
}

func TestNodesAddUpAndOneNodesGapShows(t *testing.T) {
	lines := []line{{Sample: series.Sample{Kind: series.Nodes}}}
	for _, node := range []string{"a", "b"} {
		lines = append(lines, steady(t, began, 10, func(at int, l *line) {
			if l.Source = node; node == "b" && at == 4 {
				l.Kind = "torn"
			}
		})...)
	}
	read := traceOf(t, 1, lines)
	assert.Equal(t, []span{{4, 5}}, read.gaps)
	assert.Equal(t, []float64{200, 100}, []float64{read.columns(10)[3].mean, read.columns(10)[4].mean})
}

func TestAToolGivesTheThroughputAndItsLostReportIsAGap(t *testing.T) {
	probe := steady(t, began, 30, func(_ int, l *line) { l.Probe, l.Requests = true, 5 })
	slice := func(from, to int64) line {
		return line{Sample: series.Sample{Kind: series.Slice, From: from, To: to, Counts: series.Counts{Requests: 5100, Failures: 100}}}
	}
	read := traceOf(t, 1, slices.Concat(probe[:11], []line{slice(0, 10_000)}, probe[11:19], probe[:1], probe[21:], []line{slice(20_000, 30_000)}))
	assert.Equal(t, []span{{10, 20}}, read.gaps)
	columns := read.columns(30)
	assert.Equal(t, []float64{505, 10}, []float64{columns[5].mean, columns[5].failed})
	assert.True(t, math.IsNaN(columns[15].mean))
}

func TestScalesHoldTheirValues(t *testing.T) {
	for _, bounds := range [][2]float64{{0, 0}, {0, 0.003}, {0, 29}, {-7, 12}, {5, 5}, {1e15, 1e15 + 1}, {0.99991, 0.99995}, {-1e308, 1e308}, {0, 5e-324}} {
		s := linearScale(bounds[0], bounds[1], 0)
		for _, value := range bounds {
			assert.InDelta(t, 50, float64(s.y(value)), 50.001, bounds)
		}
		assert.GreaterOrEqual(t, len(s.ticks), 2, bounds)
	}
	for _, bounds := range [][2]float64{{0, 0.001}, {10, 10}, {0.08, 3.6e6}, {math.Inf(1), 3}} {
		assert.InDelta(t, 50, float64(logScale(bounds[0], bounds[1]).y(bounds[1])), 50.001, bounds)
	}
}
