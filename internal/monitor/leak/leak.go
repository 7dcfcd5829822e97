// Package leak tells growth that does not level off from steps, saw-teeth and warm-up.
//
// After the warm-up, a trace is cut into six parts, and each is reduced to its floor: the lower
// quartile, which ignores the teeth of a garbage collector. The rate is the median of the five
// slopes between the floors, so two steps count for nothing. Growth that has slowed by the last
// third is levelling off. The last half and quarter are judged too, for a leak that starts late.
package leak

import (
	"slices"
	"time"
)

const (
	// MinWindow is the shortest steady workload that is judged.
	MinWindow = 2 * time.Minute
	// shortestTrace lets a process show late in such a window.
	shortestTrace = 90.0
	longestWarmUp = 1800.0
	parts         = 6
	// slowed is the share of its earlier rate below which growth is levelling off.
	slowed = 0.5
)

// Limit says how much growth within a window is a leak, and how much is worth a word.
type Limit struct {
	// Fails is an amount, and Share one of the size at the start. The larger counts.
	Fails, Share float64
	Noted        float64
}

// The default limits.
var (
	MemoryMB  = Limit{Fails: 50, Share: 0.25, Noted: 10}
	OpenFiles = Limit{Fails: 100, Noted: 20}
)

// Trend is the lasting growth of a trace.
type Trend struct {
	// Since and Until are the seconds between which it grew by Growth, from Base.
	Since, Until float64
	Base, Growth float64
	// PerHour is the robust rate. It is set even if the growth does not last.
	PerHour float64
	// Certain says that every part was above the one before.
	Certain bool
}

// Exceeds says whether it is a leak.
func (t Trend) Exceeds(l Limit) bool { return t.Growth >= max(l.Fails, l.Share*t.Base) }

// Notable says whether it is certain, and more than a healthy process settles by.
func (t Trend) Notable(l Limit) bool { return t.Certain && t.Growth >= l.Noted }

// Fit says false if the trace is too short to tell.
func Fit(points []Point) (Trend, bool) {
	if len(points) < parts+2 || span(points) < shortestTrace {
		return Trend{}, false
	}
	began := points[0].Time()
	// A rate that is carried back over the warm-up must not add up to more than the process has gained.
	edge := min(len(points)/parts, 12)
	gained := quantile(points[len(points)-edge:], 0) - quantile(points[:edge], 0)
	warm := Trace{Points: points}.index(began + min(span(points)/5, longestWarmUp))
	points = points[min(warm, len(points)-parts):]
	best := fitFrom(points, 0, began)
	best.Growth = max(min(best.Growth, gained), 0)
	for _, share := range []int{2, 4} {
		from := len(points) - len(points)/share
		if late := points[from:]; len(late) >= 2*parts && span(late) >= MinWindow.Seconds() {
			if trend := fitFrom(points, from, late[0].Time()); trend.Growth > best.Growth {
				best = trend
			}
		}
	}
	return best, true
}

// fitFrom judges the points from an index on, and counts their rate from a time on.
func fitFrom(all []Point, from int, since float64) Trend {
	points := all[from:]
	var times, floors [parts]float64
	for i := range parts {
		part := points[i*len(points)/parts : (i+1)*len(points)/parts]
		times[i], floors[i] = (part[0].Time()+part[len(part)-1].Time())/2, quantile(part, 0.25)
	}
	slope := func(i, j int) float64 { return (floors[j] - floors[i]) / max(times[j]-times[i], 1e-3) }
	var slopes []float64
	for i := range parts - 1 {
		slopes = append(slopes, slope(i, i+1))
	}
	early, late := min(slopes[0], slopes[1]), max(slope(parts-3, parts-1), slopes[parts-2])
	slices.Sort(slopes)
	median := slopes[len(slopes)/2]
	rate := min(median, late, slope(0, parts-1))
	trend := Trend{Since: since, Until: points[len(points)-1].Time(), Base: floors[0], PerHour: 3600 * rate}

	growth, middle := rate*(trend.Until-since), from+len(points)/2
	levelsOff := late < slowed*early
	// The rise of one long tooth ends no higher than an earlier one did.
	newHigh := quantile(all[middle:], 0.95)-quantile(all[:middle], 0.95) >= growth/5
	if rate > 0 && !levelsOff && newHigh {
		trend.Growth, trend.Certain = growth, slopes[0] > 0
	}
	return trend
}

func span(points []Point) float64 { return points[len(points)-1].Time() - points[0].Time() }

func quantile(points []Point, share float64) float64 {
	values := make([]float64, len(points))
	for i, p := range points {
		values[i] = p.Value()
	}
	slices.Sort(values)
	return values[int(share*float64(len(values)-1)+0.5)]
}
