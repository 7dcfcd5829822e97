// Package capacity chooses the rates of a search for the highest one that holds. It reads no
// clock and does no I/O, so workflows may use it.
package capacity

import (
	"math"
	"slices"

	"github.com/longhaul-tests/longhaul/result"
)

// Search has its bounds and its trials so far.
type Search struct {
	From, To, Precision float64
	Trials              []result.Trial
}

// Bounds are the highest rate that holds and the lowest that does not. Each is 0 if there is none.
type Bounds struct {
	Holds, Fails float64
	// Failure is the last trial that failed at that rate.
	Failure result.Trial
}

// Next gives the rate to try, or 0 if the bounds are the answer. The majority of a rate's trials decides.
func (s Search) Next() (rate float64, b Bounds) {
	var rates []float64
	for _, trial := range s.Trials {
		rates = append(rates, trial.Rate)
	}
	slices.Sort(rates)
	var unconfirmed [2]float64
	for _, rate := range slices.Compact(rates) {
		held, failed, noisy := 0, 0, false
		for _, trial := range s.Trials {
			if trial.Rate == rate && trial.Holds {
				held, noisy = held+1, trial.Noisy
			} else if trial.Rate == rate {
				failed, noisy, b.Failure = failed+1, trial.Noisy, trial
			}
		}
		once := 0.0
		if held+failed == 1 {
			once = rate
		}
		if held == failed || once > 0 && noisy {
			return rate, b
		} else if held < failed {
			b.Fails, unconfirmed[0] = rate, once
			break
		}
		b.Holds, unconfirmed[1] = rate, once
	}
	switch {
	case len(s.Trials) == 0:
		return s.From, b
	case b.Fails == 0 && b.Holds < s.To:
		return min(2*b.Holds, s.To), b
	case b.Holds > 0 && b.Fails > b.Holds*(1+s.Precision):
		return math.Sqrt(b.Holds * b.Fails), b
	case unconfirmed[0] > 0:
		return unconfirmed[0], b
	default:
		return unconfirmed[1], b
	}
}
