// Package noise tells a change in a figure from the difference between two runs of
// the same code. docs/design/benchmark.md gives the method and its error rates.
package noise

import (
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/mathext"
)

// outlierRisk is how often the test for outliers may find one in a sample that has none.
const outlierRisk = 0.05

// Median needs at least one value.
func Median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return sorted[(len(sorted)-1)/2]/2 + sorted[len(sorted)/2]/2
}

// Mean needs at least one value.
func Mean(values []float64) (mean float64) {
	for i, value := range values {
		mean += (value - mean) / float64(i+1)
	}
	return mean
}

// deviation is the sample's standard deviation. It needs two values.
func deviation(values []float64) float64 {
	mean, length := Mean(values), 0.0
	for _, value := range values {
		length = math.Hypot(length, value-mean)
	}
	return length / math.Sqrt(float64(len(values)-1))
}

// T gives the value that Student's t exceeds with the probability risk.
func T(risk float64, freedom int) float64 {
	key := [2]float64{risk, float64(freedom)}
	t, known := quantiles.Load(key)
	if !known {
		x := mathext.InvRegIncBeta(float64(freedom)/2, 0.5, 2*risk)
		t = math.Sqrt(float64(freedom) * (1 - x) / x)
		quantiles.Store(key, t)
	}
	return t.(float64)
}

// quantiles holds T's answers, since each takes an iteration and few differ.
var quantiles sync.Map

// mostOutliers is how many of n values may be left out: 1 of 5, 2 of 10.
func mostOutliers(n int) int { return n / 5 }

// Outliers gives the indices of the outliers, by Rosner's generalised ESD test, in which
// two of them do not hide each other. A value within near of the others' mean is
// never one: where a tool rounds, all but one value are often equal.
func Outliers(values []float64, near float64) []int {
	rest, indices := slices.Clone(values), make([]int, len(values))
	for i := range indices {
		indices[i] = i
	}
	var suspects []int
	proven := 0
	for range mostOutliers(len(values)) {
		n, mean, farthest := float64(len(rest)), Mean(rest), 0
		for i, value := range rest {
			if math.Abs(value-mean) > math.Abs(rest[farthest]-mean) {
				farthest = i
			}
		}
		suspect := rest[farthest]
		suspects = append(suspects, indices[farthest])
		rest, indices = slices.Delete(rest, farthest, farthest+1), slices.Delete(indices, farthest, farthest+1)
		limit := T(outlierRisk/2/n, len(rest)-1) * deviation(rest) * math.Sqrt(n/(n-1))
		if math.Abs(suspect-Mean(rest)) > max(limit, near) {
			proven = len(suspects)
		}
	}
	return suspects[:proven]
}

// Without gives the values that are not at the indices.
func Without[V any](values []V, indices []int) (rest []V) {
	for i, value := range values {
		if !slices.Contains(indices, i) {
			rest = append(rest, value)
		}
	}
	return rest
}
