package noise

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
)

var trials = flag.Int("trials", 4000, "simulated runs for each error rate")

// scenario is a test whose first metric is the one that drops.
type scenario struct {
	noise         float64
	runs, metrics int
	// wild multiplies all the figures of one baseline run.
	wild float64
	// uneven gives the other metrics from a third to three times the noise.
	uneven bool
}

// rates gives the share of unchanged runs in which any metric regressed, and the
// share of drops of 20% that were caught. Every second metric is a latency.
func (s scenario) rates() (alarms, caught float64) {
	random := rand.New(rand.NewPCG(7, 7))
	for range *trials {
		samples, next := make([]Sample, s.metrics), make([]float64, s.metrics)
		for m := range samples {
			noise := s.noise
			if s.uneven && m > 0 {
				noise *= math.Pow(3, 2*random.Float64()-1)
			}
			draw := func() float64 { return max(100*(1+noise*random.NormFloat64()), 0) }
			samples[m].Limits, samples[m].Worse, next[m] = DefaultLimits, []int{-1, 1}[m%2], draw()
			for range s.runs {
				samples[m].Values = append(samples[m].Values, draw())
			}
			if s.wild > 0 {
				samples[m].Values[0] *= s.wild
			}
		}
		bands := Bands(samples)
		for m, band := range bands {
			if band.Side(next[m]) == samples[m].Worse {
				alarms++
				break
			}
		}
		if bands[0].Side(next[0]*0.8) < 0 {
			caught++
		}
	}
	return alarms / float64(*trials), caught / float64(*trials)
}

// With -v this prints the rates in docs/design/benchmark.md.
func TestErrorRates(t *testing.T) {
	for _, c := range []struct {
		scenario
		mostAlarms, leastCaught float64
	}{
		{scenario{noise: 0.01, runs: 10, metrics: 1}, 0.01, 0.95},
		{scenario{noise: 0.03, runs: 10, metrics: 1}, 0.01, 0.95},
		{scenario{noise: 0.05, runs: 10, metrics: 1}, 0.015, 0.6},
		{scenario{noise: 0.10, runs: 10, metrics: 1}, 0.02, 0.2},
		{scenario{noise: 0.03, runs: 10, metrics: 1, wild: 0.5}, 0.01, 0.95},
		{scenario{noise: 0.03, runs: 10, metrics: 1, wild: 0.8}, 0.01, 0.95},
		{scenario{noise: 0.03, runs: 10, metrics: 4}, 0.01, 0.9},
		{scenario{noise: 0.03, runs: 10, metrics: 30}, 0.01, 0.95},
		{scenario{noise: 0.03, runs: 10, metrics: 30, wild: 0.5}, 0.01, 0.95},
		{scenario{noise: 0.03, runs: 10, metrics: 30, uneven: true}, 0.015, 0.75},
		{scenario{noise: 0.05, runs: 10, metrics: 30}, 0.015, 0.2},
		{scenario{noise: 0.05, runs: 30, metrics: 1}, 0.015, 0.85},
		{scenario{noise: 0.03, runs: 5, metrics: 1}, 0.01, 0.75},
		{scenario{noise: 0.03, runs: 1, metrics: 1}, 0.01, 0.9},
		{scenario{noise: 0.10, runs: 1, metrics: 1}, 0.15, 0.6},
	} {
		alarms, caught := c.rates()
		line := fmt.Sprintf("%+v: %.2f%% false alarms, %.1f%% caught", c.scenario, 100*alarms, 100*caught)
		t.Log(line)
		assert.LessOrEqual(t, alarms, c.mostAlarms, line)
		assert.GreaterOrEqual(t, caught, c.leastCaught, line)
	}
}

// nightly judges runs as the gate does, against the latest ten that passed. The figure
// loses a share with each run. It gives the numbers of the runs that failed, from 1.
func nightly(random *rand.Rand, runs int, noise, loss float64, worse int) (failed []int) {
	var passed []float64
	for run := 1; run <= runs; run++ {
		value := 100 * math.Pow(1-loss, float64(run)) * (1 + noise*random.NormFloat64())
		if run > 1 && Bands([]Sample{{Values: passed[max(len(passed)-10, 0):], Limits: DefaultLimits, Worse: worse}})[0].Side(value) < 0 {
			failed = append(failed, run)
		} else {
			passed = append(passed, value)
		}
	}
	return failed
}

// With -v this prints the rates in docs/design/benchmark.md.
func TestErrorRatesOfASteadyDecline(t *testing.T) {
	for _, c := range []struct{ noise, loss, leastCaught, mostAlarms float64 }{
		{noise: 0.01, loss: 0.01, leastCaught: 0.99},
		{noise: 0.03, loss: 0.04, leastCaught: 0.99},
		{noise: 0.03, loss: 0.02, leastCaught: 0.95},
		{noise: 0.03, loss: 0.01, leastCaught: 0.5},
		{noise: 0.05, loss: 0.02, leastCaught: 0.7},
		{noise: 0.01, mostAlarms: 0.001},
		{noise: 0.03, mostAlarms: 0.01},
		{noise: 0.05, mostAlarms: 0.02},
	} {
		const runs = 17
		rates := func(worse int) (histories, ofRuns float64) {
			random := rand.New(rand.NewPCG(7, 7))
			for range *trials {
				failed := float64(len(nightly(random, runs, c.noise, c.loss, worse)))
				histories, ofRuns = histories+min(failed, 1), ofRuns+failed/runs
			}
			return histories / float64(*trials), ofRuns / float64(*trials)
		}
		caught, alarms := rates(-1)
		caughtWithout, alarmsWithout := rates(0)
		line := fmt.Sprintf("%+v: %.1f%% of histories and %.2f%% of runs fail; by the band alone %.1f%% and %.2f%%", c, 100*caught, 100*alarms, 100*caughtWithout, 100*alarmsWithout)
		t.Log(line)
		if assert.GreaterOrEqual(t, caught, c.leastCaught, line); c.loss == 0 {
			assert.LessOrEqual(t, alarms, c.mostAlarms, line)
		}
	}
}
