package noise

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
)

const (
	// MinRuns is how many baseline runs it takes to measure noise.
	MinRuns = 5
	// alarmRisk is how often a run of unchanged code may leave a band on the worse
	// side, over all its metrics. Half of the 1% that the docs promise is left for
	// driftRisk, and the cost of dropping outliers and of borrowing.
	alarmRisk = 0.005

	// Among borrowFrom metrics or more, the typical noise counts for up to mostBorrowed
	// further runs of each metric whose own noise is within a factor of alike of it.
	borrowFrom   = 8
	mostBorrowed = 9
	alike        = 2
)

// Limits are shares of the baseline: a change up to MinEffect never counts, and
// without a measure of noise one past Threshold does.
type Limits struct{ MinEffect, Threshold float64 }

// DefaultLimits apply where the user sets none.
var DefaultLimits = Limits{MinEffect: 0.05, Threshold: 0.15}

// Sample is one metric in the baseline runs: at least one value, each finite and
// not negative.
type Sample struct {
	Values []float64
	Limits
	// Worse is -1 if lower is worse and 1 if higher is, for Values that lead up to the
	// next one in time. With 0, no steady decline is looked for.
	Worse int
}

// Band is where the next value of an unchanged metric is expected.
type Band struct {
	Centre, Low, High float64
	// Measured says that the band is from the noise, and not from the fixed threshold.
	Measured bool
	// Noise is the standard deviation, as a share of Centre if that is not zero.
	Noise float64
	// Outliers has the indices of the values that Noise leaves out.
	Outliers []int
	// Start is the level from which the sample has steadily got worse, if that has narrowed the band.
	Start float64
}

// Side is -1 for a value under the band, 1 for one over it, and otherwise 0.
func (b Band) Side(value float64) int {
	const rounding = 1e-12 // 85 is not more than 15% under 100.
	switch {
	case value < b.Low*(1-rounding):
		return -1
	case value > b.High*(1+rounding):
		return 1
	default:
		return 0
	}
}

// spread is a sample's standard deviation without its outliers: that of the
// logarithms if it is relative.
type spread struct {
	deviation float64
	relative  bool
	runs      int
	outliers  []int
}

// Bands gives a band for each metric of one comparison. They share the risk of a
// false alarm, so each is wider the more there are.
func Bands(samples []Sample) []Band {
	bands := make([]Band, len(samples))
	var measured []int
	var spreads []spread
	for i, sample := range samples {
		centre := Median(sample.Values)
		bands[i] = Band{Centre: centre, Low: max(centre*(1-sample.Threshold), 0), High: finite(centre * (1 + sample.Threshold))}
		if len(sample.Values) >= MinRuns {
			measured, spreads = append(measured, i), append(spreads, spreadOf(sample))
		}
	}
	typical := typicalOf(spreads)
	for j, i := range measured {
		bands[i] = spreads[j].band(bands[i].Centre, samples[i].MinEffect, typical, alarmRisk/float64(len(measured)))
		bands[i].narrowForDrift(samples[i], driftRisk/float64(len(measured)))
	}
	return bands
}

// typicalOf gives the noise that the metrics have in common, and how many runs that
// knowledge is worth: none if their noise differs by much more than chance would
// make it. This is the empirical Bayes step of a moderated t test.
func typicalOf(spreads []spread) spread {
	var logs, chance []float64
	for _, s := range spreads {
		if freedom := float64(s.runs - 1); s.relative && s.deviation > 0 {
			// A sample's deviation is usually this much under the true one (Wilson and Hilferty).
			bias := math.Pow(1-2/(9*freedom), 1.5)
			logs, chance = append(logs, math.Log(s.deviation/bias)), append(chance, 1/(2*(freedom-1)))
		}
	}
	if len(logs) < borrowFrom {
		return spread{}
	}
	excess := max(math.Pow(deviation(logs), 2)-Mean(chance), 0)
	return spread{deviation: math.Exp(Median(logs)), runs: int(min(1/(2*excess), mostBorrowed))}
}

// spreadOf takes logarithms, since noise grows with the figure. Only a metric that is
// often zero cannot have them.
func spreadOf(sample Sample) spread {
	var logs []float64
	var zeros, others []int
	for i, value := range sample.Values {
		if value == 0 {
			zeros = append(zeros, i)
		} else {
			logs, others = append(logs, math.Log(value)), append(others, i)
		}
	}
	if len(zeros) > mostOutliers(len(sample.Values)) {
		outliers := Outliers(sample.Values, 2*sample.MinEffect*Median(sample.Values))
		kept := Without(sample.Values, outliers)
		return spread{deviation: deviation(kept), runs: len(kept), outliers: outliers}
	}
	outliers := Outliers(logs, 2*sample.MinEffect)
	kept := Without(logs, outliers)
	for i := range outliers {
		outliers[i] = others[outliers[i]]
	}
	return spread{deviation: deviation(kept), relative: true, runs: len(kept), outliers: slices.Concat(zeros, outliers)}
}

// band is a prediction interval around the median.
func (s spread) band(centre, minEffect float64, typical spread, risk float64) Band {
	b := Band{Centre: centre, Measured: true, Noise: s.deviation, Outliers: s.outliers}
	estimate, freedom := s.deviation, s.runs-1
	if s.relative && s.deviation > typical.deviation/alike && s.deviation < typical.deviation*alike {
		squares := float64(freedom)*s.deviation*s.deviation + float64(typical.runs)*typical.deviation*typical.deviation
		freedom += typical.runs
		estimate = math.Sqrt(squares / float64(freedom))
	}
	// A median varies π/2 times as much as a mean.
	width := T(risk, freedom) * estimate * math.Sqrt(1+math.Pi/2/float64(s.runs))
	b.Low, b.High = centre-width, centre+width
	if s.relative {
		b.Low, b.High = centre*math.Exp(-width), centre*math.Exp(width)
	} else if centre > 0 {
		b.Noise = finite(b.Noise / centre)
	}
	b.Low, b.High = max(min(b.Low, centre*(1-minEffect)), 0), finite(max(b.High, centre*(1+minEffect)))
	return b
}

// finite keeps a figure fit for JSON.
func finite(value float64) float64 { return min(value, math.MaxFloat64) }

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
