package generator

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul-tests/longhaul/step"
)

func perSecond(a arrivals, seconds int) []int {
	counts := make([]int, seconds)
	for ; a.due < time.Duration(seconds)*time.Second; a.advance() {
		counts[a.due/time.Second]++
	}
	return counts
}

func TestStagesOfARate(t *testing.T) {
	config := step.Load{Stages: []step.Stage{
		{Duration: 2 * second, Rate: new(400.0), Ramp: true}, {Duration: second, Rate: new(0.0)},
		{Duration: second, Rate: new(200.0)}, {Duration: 2 * second, Rate: new(0.0), Ramp: true},
	}}
	assert.Equal(t, []int{100, 300, 0, 200, 150, 50, 0}, perSecond(arrivalsOf(config, 400, 0), 7))
	assert.Equal(t, []int{0, 0, 0, 100, 150, 50, 0}, perSecond(arrivalsOf(config, 400, 3500*time.Millisecond), 7), "a successor goes on")
}

func TestPoissonArrivalsFollowTheirSeed(t *testing.T) {
	counts := func(seed int64) []int {
		return perSecond(arrivalsOf(step.Load{Arrivals: step.Poisson, Seed: seed}, 100, 0), 2000)
	}
	var mean, variance float64
	for _, n := range counts(1) {
		mean, variance = mean+float64(n)/2000, variance+math.Pow(float64(n)-100, 2)/2000
	}
	assert.InDelta(t, 100, mean, 1)
	assert.InDelta(t, 100, variance, 10)
	assert.Equal(t, counts(1), counts(1))
	assert.NotEqual(t, counts(1), counts(2))
}

func TestStagesOfSenders(t *testing.T) {
	turns := turnsOf(step.Load{Users: 4, Stages: []step.Stage{
		{Duration: 4 * second, Users: new(4), Ramp: true}, {Duration: second, Users: new(1)}, {Duration: second, Users: new(3)},
	}})
	const s = time.Second
	assert.Equal(t, []time.Duration{0, s, 3 * s}, []time.Duration{turns.first(0, 0), turns.first(1, 0), turns.first(3, 0)})
	assert.Equal(t, []time.Duration{4 * s, 5 * s, never}, []time.Duration{turns.after(0, 0, 4*s, ""), turns.after(2, 0, 4*s, ""), turns.after(3, 0, 4*s, "")})
}
