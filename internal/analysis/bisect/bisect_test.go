package bisect

import (
	"flag"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
)

var trials = flag.Int("trials", 300, "simulated bisects for each error rate")

// world gives the run of the value at an index, which is also its name.
type world func(index int) protocol.Trial

func measured(value float64) protocol.Trial {
	return protocol.Trial{Figure: &result.PerfMetric{Name: "speed", Value: value, Type: result.Throughput}}
}

func failsFrom(step int) world {
	return func(i int) protocol.Trial {
		if i >= step {
			return protocol.Trial{Code: 40, FailedAt: "traffic"}
		}
		return protocol.Trial{}
	}
}

func (w world) except(trial protocol.Trial, indices ...int) world {
	return func(i int) protocol.Trial {
		if slices.Contains(indices, i) {
			return trial
		}
		return w(i)
	}
}

// once replaces the first run of a value.
func (w world) once(trial protocol.Trial, index int) world {
	return func(i int) protocol.Trial {
		if i == index {
			index = -1
			return trial
		}
		return w(i)
	}
}

// bisect gives the last probe, and the values that were run.
func (w world) bisect(values int, rules protocol.Rules, stored ...protocol.Trial) (probe protocol.Probe, ran []int) {
	search := protocol.Search{Param: "build", Rules: rules, Trials: stored}
	for i := range values {
		search.Values = append(search.Values, strconv.Itoa(i))
	}
	for probe = Next(search); !probe.Done; probe = Next(search) {
		trial := w(probe.Next)
		trial.Index, ran = probe.Next, append(ran, probe.Next)
		search.Trials = append(search.Trials, trial)
	}
	return probe, ran
}

var (
	bySpeed = protocol.Rules{Metric: "speed"}
	broken  = protocol.Trial{Code: 15, Reason: "no such image"}
)

func TestEveryStepIsFoundAfterBothEndsAreChecked(t *testing.T) {
	for _, values := range []int{2, 3, 64} {
		for step := 1; step < values; step++ {
			probe, ran := failsFrom(step).bisect(values, protocol.Rules{})
			require.Equal(t, []string{strconv.Itoa(step)}, probe.Bisection.Suspects)
			assert.Equal(t, "found", probe.Bisection.Outcome)
			assert.Equal(t, []int{0, values - 1}, ran[:2])
			assert.LessOrEqual(t, len(ran), 2+6+2)
		}
	}
}

func TestEndsThatDoNotDifferEndIt(t *testing.T) {
	for reason, c := range map[string]struct {
		world
		protocol.Rules
	}{
		"the first value, build=0, fails":                                                 {failsFrom(0), protocol.Rules{}},
		"the last value, build=63, passes":                                                {failsFrom(64), protocol.Rules{}},
		"between the ends speed goes from 100 to 96.85 (-3.2%), which is not worse by 5%": {func(i int) protocol.Trial { return measured(100 - float64(i)/20) }, bySpeed},
		"between the ends speed goes from 100 to 163 (+63.0%), which is not worse by 5%":  {func(i int) protocol.Trial { return measured(100 + float64(i)) }, bySpeed},
	} {
		probe, ran := c.bisect(64, c.Rules)
		assert.Equal(t, 41, probe.Code)
		assert.Equal(t, "there is nothing to bisect: "+reason, probe.Reason)
		assert.Subset(t, []int{0, 63}, ran)
	}
}

func TestAnEndThatCannotBeTestedGivesItsOwnVerdict(t *testing.T) {
	probe, _ := failsFrom(9).except(broken, 63).bisect(64, protocol.Rules{})
	assert.Equal(t, 15, probe.Code)
	assert.Equal(t, "the end build=63 cannot be tested: no such image", probe.Reason)

	probe, ran := failsFrom(9).bisect(64, bySpeed)
	assert.Equal(t, 10, probe.Code, "the metric is misspelt")
	assert.Len(t, ran, 1)
}

func TestASkippedValueIsNeverBlamed(t *testing.T) {
	otherFailure := protocol.Trial{Code: 40, FailedAt: "serve"}
	for _, trial := range []protocol.Trial{broken, otherFailure, {Code: 1}, {Code: 41}, {Code: 130}} {
		probe, _ := failsFrom(40).except(trial, 31).bisect(64, protocol.Rules{})
		assert.Equal(t, []string{"40"}, probe.Bisection.Suspects)

		probe, _ = failsFrom(40).except(trial, 39, 40).bisect(64, protocol.Rules{})
		assert.Equal(t, "range", probe.Bisection.Outcome)
		assert.Equal(t, "the first bad build is one of the 3 from 39 to 41, after 38", probe.Reason)
	}
	probe, _ := failsFrom(40).except(otherFailure, 38, 39).bisect(64, protocol.Rules{AnyFailure: true})
	assert.Equal(t, []string{"38"}, probe.Bisection.Suspects)
}

func TestOneMisleadingRunIsOverturned(t *testing.T) {
	slowFrom40 := world(func(i int) protocol.Trial { return measured(map[bool]float64{false: 100, true: 80}[i >= 40]) })
	for index := range 64 {
		probe, _ := failsFrom(40).once(failsFrom(40)(map[bool]int{true: 63}[index < 40]), index).bisect(64, protocol.Rules{})
		assert.Equal(t, []string{"40"}, probe.Bisection.Suspects, index)
		for _, wild := range []float64{0, 30, 90, 300} {
			probe, _ = slowFrom40.once(measured(wild), index).bisect(64, bySpeed)
			assert.Equal(t, []string{"40"}, probe.Bisection.Suspects, "%v at %d: %s", wild, index, probe.Reason)
		}
	}
}

func TestAZeroAmongSmallFiguresHidesNoStep(t *testing.T) {
	tiny := world(func(i int) protocol.Trial { return measured(map[bool]float64{false: 1e-3, true: 0.8e-3}[i >= 40]) })
	probe, _ := tiny.once(measured(0), 0).bisect(64, bySpeed)
	assert.Equal(t, []string{"40"}, probe.Bisection.Suspects)
}

func TestStoredRunsSpareNewOnes(t *testing.T) {
	var stored []protocol.Trial
	for _, index := range []int{0, 39, 39, 40, 40, 63} {
		trial := failsFrom(40)(index)
		trial.Index, trial.Reused = index, true
		stored = append(stored, trial)
	}
	probe, ran := failsFrom(40).bisect(64, protocol.Rules{}, stored...)
	assert.Empty(t, ran)
	assert.Equal(t, "40", probe.Bisection.FirstBad)
}

func TestTheLimitOfRunsLeavesARange(t *testing.T) {
	probe, ran := failsFrom(40).bisect(64, protocol.Rules{MaxRuns: 4})
	assert.Len(t, ran, 4)
	assert.Len(t, probe.Bisection.Suspects, 16)
	assert.Contains(t, probe.Bisection.Notes[0], "the limit of runs")

	probe, _ = failsFrom(40).bisect(64, protocol.Rules{MaxRuns: 8})
	assert.Equal(t, "range", probe.Bisection.Outcome, "one suspect is left, but it is not confirmed")
}

func TestAChangeThatIsNotOneStepIsSaidToBeSo(t *testing.T) {
	probe, _ := world(func(i int) protocol.Trial { return measured(100 - float64(i)/2) }).bisect(64, bySpeed)
	assert.Equal(t, "range", probe.Bisection.Outcome)
	assert.Contains(t, probe.Bisection.Notes[0], "gradual")

	probe, _ = world(func(i int) protocol.Trial { return measured(100 * math.Pow(0.8, float64(i/25))) }).bisect(64, bySpeed)
	assert.Equal(t, []string{"25"}, probe.Bisection.Suspects)
	assert.Contains(t, probe.Bisection.Notes[0], "only a part of the change")
}

// With -v this prints the rates in docs/design/benchmark.md. Each bisect has 64 values and one
// broken build, at random places.
func TestErrorRates(t *testing.T) {
	for _, c := range []struct{ noise, drop, leastRight, mostWrong float64 }{
		{0.03, 0.2, 0.99, 0.005}, {0.05, 0.2, 0.9, 0.02}, {0.03, 0.1, 0.7, 0.04}, {0.03, 0, 0, 0.02},
	} {
		random := rand.New(rand.NewPCG(7, 7))
		var right, wrong, runs float64
		for range *trials {
			step, gap := 1+random.IntN(63), 1+random.IntN(62)
			probe, ran := world(func(i int) protocol.Trial {
				return measured(100 * (1 + c.noise*random.NormFloat64()) * map[bool]float64{false: 1, true: 1 - c.drop}[i >= step])
			}).except(broken, gap).bisect(64, bySpeed)
			suspects := probe.Bisection.Suspects
			switch runs += float64(len(ran)); {
			case probe.Code != 0:
			case c.drop == 0 || !slices.Contains(suspects, strconv.Itoa(step)):
				wrong++
			case len(suspects) == 1 || len(suspects) == 2 && slices.Contains(suspects, strconv.Itoa(gap)):
				right++
			}
		}
		n := float64(*trials)
		t.Logf("noise %v, drop %v: %.1f%% right, %.1f%% wrong, %.1f runs", c.noise, c.drop, 100*right/n, 100*wrong/n, runs/n)
		assert.GreaterOrEqual(t, right/n, c.leastRight)
		assert.LessOrEqual(t, wrong/n, c.mostWrong)
	}
}

func TestACostThatRoseIsFound(t *testing.T) {
	costs := world(func(i int) protocol.Trial {
		return protocol.Trial{Figure: &result.PerfMetric{Name: "mb", Value: 100 + 100*float64(i/5), Type: result.Cost}}
	})
	probe, _ := costs.bisect(8, protocol.Rules{Metric: "mb"})
	assert.Equal(t, "5", probe.Bisection.FirstBad)
}
