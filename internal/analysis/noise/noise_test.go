package noise

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"

	_ "github.com/longhaul-tests/longhaul/internal/base/seeded"
)

func TestTIsAsInTheTables(t *testing.T) {
	assert.InDelta(t, 63.657, T(0.005, 1), 0.001)
	assert.InDelta(t, 3.250, T(0.005, 9), 0.001)
	assert.InDelta(t, 2.042, T(0.025, 30), 0.001)
}

func TestWildValues(t *testing.T) {
	assert.Empty(t, Outliers([]float64{100, 103, 97, 101, 95, 104, 99, 100, 102, 98}, 0))
	assert.ElementsMatch(t, []int{2, 7}, Outliers([]float64{100, 103, 50, 101, 95, 104, 99, 51, 102, 98}, 0), "two do not hide each other")
	assert.Empty(t, Outliers([]float64{10, 10, 10, 10, 11}, 1), "it is only rounding")
}

func TestABandHoldsItsCentreAndDoesNotDependOnTheUnit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.SampledFrom([]float64{0, 1e-9, 0.97, 1, 1.02, 3, 1e9}), 1, 30).Draw(t, "values")
		var scaled, huge []float64
		for _, value := range values {
			scaled, huge = append(scaled, value*1024), append(huge, value*1e299)
		}
		band := func(values []float64) Band { return Bands([]Sample{{Values: values, Limits: DefaultLimits}})[0] }
		for _, b := range []Band{band(values), band(huge)} {
			assert.Zero(t, b.Side(b.Centre))
			assert.True(t, b.Low >= 0 && b.High <= math.MaxFloat64 && b.Noise <= math.MaxFloat64, "%+v", b)
		}
		assert.InDelta(t, band(values).Low*1024, band(scaled).Low, 1e-6*band(scaled).Centre)
	})
}
