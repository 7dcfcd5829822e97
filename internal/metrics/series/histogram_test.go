package series

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestMergedHistogramsGiveThePercentilesOfAllTheirRequests(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		parts := rapid.SliceOfN(rapid.SliceOfN(rapid.Int64Range(1, slowest.Microseconds()), 0, 40), 1, 5).Draw(t, "microseconds")
		merged := NewHistogram()
		for _, part := range rapid.Permutation(parts).Draw(t, "order") {
			own, stored := NewHistogram(), &Histogram{}
			for _, us := range part {
				own.Record(time.Duration(us) * time.Microsecond)
			}
			text, err := own.MarshalText()
			require.NoError(t, err)
			require.NoError(t, stored.UnmarshalText(text))
			merged.Merge(stored)
		}
		all := slices.Sorted(slices.Values(slices.Concat(parts...)))
		if len(all) == 0 {
			require.Zero(t, merged.PercentileMS(50))
			return
		}
		for _, percent := range []float64{50, 90, 99, 100} {
			// Between two requests, a percentile may be either. It has three significant digits.
			rank := percent * float64(len(all)) / 100
			below, above := all[max(int(rank), 1)-1], all[int(math.Ceil(rank))-1]
			require.GreaterOrEqual(t, merged.PercentileMS(percent), float64(below)/1000)
			require.LessOrEqual(t, merged.PercentileMS(percent), float64(above)/1000*1.001)
		}
	})
}
