package noise

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
)

// driftRisk is how often unchanged code may seem to decline steadily, over all its metrics.
const driftRisk = 0.002

// narrowForDrift moves the worse edge of a band in, if the baseline itself has been getting
// worse: its median then follows the decline, and its slope looks like noise.
//
// The next value is out if with it the slope of the logarithms over the runs is more than
// chance, and it is worse than their start by the minimum effect. The noise about the line is
// that of the baseline alone, so that a value cannot pass by being far off the line.
func (b *Band) narrowForDrift(sample Sample, risk float64) {
	if sample.Worse == 0 || slices.Contains(Without(sample.Values, b.Outliers), 0) {
		return
	}
	worse := float64(sample.Worse)
	var xs, ys []float64 // A higher y is worse.
	for i, value := range sample.Values {
		if !slices.Contains(b.Outliers, i) {
			xs, ys = append(xs, float64(i)), append(ys, worse*math.Log(value))
		}
	}
	if len(xs) < MinRuns-1 {
		return
	}
	intercept, slope := stat.LinearRegression(xs, ys, nil, false)
	if slope*(xs[len(xs)-1]-xs[0]) <= sample.MinEffect/2 {
		return
	}
	next := float64(len(sample.Values))
	middle := Mean(append(slices.Clip(xs), next))
	residuals, squares, products := 0.0, (next-middle)*(next-middle), 0.0
	for i, x := range xs {
		residuals = math.Hypot(residuals, ys[i]-intercept-slope*x)
		squares, products = squares+(x-middle)*(x-middle), products+(x-middle)*ys[i]
	}
	freedom := len(xs) - 2
	// With y as the next value, the slope is (products + (next-middle)*y) / squares.
	y := (T(risk, freedom)*residuals*math.Sqrt(squares/float64(freedom)) - products) / (next - middle)
	start, edge := math.Exp(worse*(intercept+slope*xs[0])), math.Exp(worse*y)
	if low := min(edge, start*(1-sample.MinEffect)); sample.Worse < 0 && low > b.Low && low < math.MaxFloat64 {
		b.Start, b.Low, b.High = finite(start), low, max(b.High, low)
	} else if high := max(edge, start*(1+sample.MinEffect)); sample.Worse > 0 && high < b.High {
		b.Start, b.Low, b.High = start, min(b.Low, high), high
	}
}
