package capacity

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/result"
)

func search(t *testing.T, try func(rate float64, n int) result.Trial) Bounds {
	s := Search{From: 10, To: 2000, Precision: 0.03}
	for {
		rate, bounds := s.Next()
		if rate == 0 {
			return bounds
		}
		trial := try(rate, len(s.Trials))
		trial.Rate = rate
		s.Trials = append(s.Trials, trial)
		require.Less(t, len(s.Trials), 40)
	}
}

func TestALimitIsFoundThroughNoiseAndOneHiccup(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		limit, hiccup := 11+1900*random.Float64(), random.IntN(15)
		found := search(t, func(rate float64, n int) result.Trial {
			near := math.Abs(rate/limit-1) < 0.015
			return result.Trial{Holds: n != hiccup && (rate < limit) != (near && random.IntN(3) == 0), Noisy: near}
		})
		require.InEpsilon(t, limit, found.Holds, 0.05)
	}
}

func TestTheEndsOfTheRange(t *testing.T) {
	assert.Equal(t, 2000.0, search(t, func(float64, int) result.Trial { return result.Trial{Holds: true} }).Holds)
	assert.Equal(t, Bounds{Fails: 10, Failure: result.Trial{Rate: 10}}, search(t, func(float64, int) result.Trial { return result.Trial{} }))
}
