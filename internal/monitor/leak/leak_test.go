package leak

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const hour = 3600.0

// traceOf samples every 5 s a value that, like Ray's, is renewed every 15 s.
func traceOf(seconds float64, value func(at float64) float64) []Point {
	var trace Trace
	latest := 0.0
	for i := 0; float64(5*i) <= seconds; i++ {
		if i%3 == 0 {
			latest = value(float64(5 * i))
		}
		trace.Add(float64(5*i), latest)
	}
	return trace.Points
}

func TestShapes(t *testing.T) {
	step := func(at, when float64) float64 { return min(math.Floor(at/when), 1) }
	for name, c := range map[string]struct {
		value func(at float64) float64
		leaks bool
	}{
		"flat":                      {func(float64) float64 { return 80 }, false},
		"a steady leak":             {func(at float64) float64 { return 80 + 60*at/hour }, true},
		"under the limit":           {func(at float64) float64 { return 80 + 40*at/hour }, false},
		"under a quarter":           {func(at float64) float64 { return 4000 + 500*at/hour }, false},
		"a large warm-up":           {func(at float64) float64 { return 80 + min(at, 600) }, false},
		"a cache that fills":        {func(at float64) float64 { return 400 - 300*math.Exp(-3*at/hour) }, false},
		"one step":                  {func(at float64) float64 { return 80 + 500*step(at, 2000) }, false},
		"two steps":                 {func(at float64) float64 { return 80 + 500*step(at, 1500) + 500*step(at, 3000) }, false},
		"a staircase":               {func(at float64) float64 { return 80 + 20*math.Floor(at/300) }, true},
		"short teeth":               {func(at float64) float64 { return 80 + 3*math.Mod(at, 100) }, false},
		"long teeth":                {func(at float64) float64 { return 80 + 0.3*math.Mod(at, 1300) }, false},
		"a leak under teeth":        {func(at float64) float64 { return 80 + 3*math.Mod(at, 100) + 200*at/hour }, true},
		"a leak that starts late":   {func(at float64) float64 { return 80 + 0.1*max(at-2600, 0) }, true},
		"a leak after a large step": {func(at float64) float64 { return 80 + 200*step(at, 900) + 200*at/hour }, true},
	} {
		trend, judged := Fit(traceOf(hour, c.value))
		require.True(t, judged)
		assert.Equal(t, c.leaks, trend.Exceeds(MemoryMB), "%s: %+v", name, trend)
	}
}

func TestAShortTraceIsNotJudged(t *testing.T) {
	_, judged := Fit(traceOf(60, func(at float64) float64 { return 100 * at }))
	assert.False(t, judged)
}

func TestATraceStaysSmallAndKeepsItsRate(t *testing.T) {
	points := traceOf(7*24*hour, func(at float64) float64 { return 80 + 0.6*at/hour })
	assert.LessOrEqual(t, len(points), mostPoints)
	assert.Greater(t, len(points), mostPoints/4)
	trend, _ := Fit(points)
	assert.InDelta(t, 0.6, trend.PerHour, 0.01)
}

// healthy draws a process's memory from the shapes of real runs: a warm-up of a few steps, a slow creep that
// dies away, jitter, rare late steps, and dips while another Ray shares its pages. A fifth of the processes
// also have the teeth of a garbage collector.
func healthy(r *rand.Rand, seconds float64) (value func(at float64) float64, base float64) {
	base = 15 + 135*r.Float64()
	type step struct{ at, mb float64 }
	var steps []step
	for range 1 + r.IntN(5) {
		steps = append(steps, step{240 * r.Float64(), 6 * r.Float64()})
	}
	for range r.IntN(3) {
		steps = append(steps, step{seconds * r.Float64(), 10 * r.Float64()})
	}
	if r.IntN(4) == 0 {
		from := seconds * r.Float64()
		steps = append(steps, step{from, -15}, step{from + 600*r.Float64(), 15})
	}
	creep, jitter, tooth, period := 10*r.Float64(), r.Float64(), 0.0, 10+50*r.Float64()
	if r.IntN(5) == 0 {
		tooth = 30 * r.Float64()
	}
	return func(at float64) float64 {
		mb := base + creep*(1-math.Exp(-at/1200)) + jitter*r.NormFloat64() + tooth*math.Mod(at, period)/period
		for _, s := range steps {
			if at >= s.at {
				mb += s.mb
			}
		}
		return mb
	}, base
}

// The docs give the rates that this logs.
func TestFalseAlarmsAndCatches(t *testing.T) {
	const processes = 100
	r := rand.New(rand.NewPCG(1, 2))
	for _, c := range []struct {
		seconds float64
		runs    int
	}{{120, 300}, {240, 300}, {hour, 200}, {24 * hour, 10}} {
		alarms, caught, leaks := 0, 0, 300
		for range c.runs {
			for range processes {
				value, _ := healthy(r, c.seconds)
				if trend, _ := Fit(traceOf(c.seconds, value)); trend.Exceeds(MemoryMB) {
					alarms++
					break
				}
			}
		}
		for range leaks {
			value, base := healthy(r, c.seconds)
			growth := 2 * max(MemoryMB.Fails, MemoryMB.Share*base)
			if trend, _ := Fit(traceOf(c.seconds, func(at float64) float64 { return value(at) + growth*at/c.seconds })); trend.Exceeds(MemoryMB) {
				caught++
			}
		}
		t.Logf("%6.0f s: %d of %d healthy runs raise an alarm; %d of %d leaks are caught", c.seconds, alarms, c.runs, caught, leaks)
		assert.LessOrEqual(t, alarms*100, c.runs)
		assert.GreaterOrEqual(t, caught*100, 95*leaks)
	}
}
