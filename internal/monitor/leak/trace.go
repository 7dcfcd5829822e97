package leak

import (
	"math"
	"slices"
)

// mostPoints bounds a trace, however long its process lives.
const mostPoints = 240

// Point is a time in seconds and a value. A monitor holds millions, so it is small.
type Point [2]float32

// Time is in seconds.
func (p Point) Time() float64 { return float64(p[0]) }

// Value is in the unit of its trace.
func (p Point) Value() float64 { return float64(p[1]) }

// Trace is the course of one quantity. As it ages it keeps only the lowest value of each
// span of time, which is what a garbage collection has left.
type Trace struct {
	Points []Point `json:"points,omitempty"`
	Span   float64 `json:"span,omitempty"`
}

// Add takes values in the order of their times.
func (t *Trace) Add(seconds, value float64) {
	t.merge(Point{float32(seconds), float32(value)})
	if all := t.Points; len(all) >= mostPoints {
		t.Span, t.Points = max(2*t.Span, 2*(seconds-all[0].Time())/mostPoints), all[:0]
		for _, p := range all {
			t.merge(p)
		}
	}
}

func (t *Trace) merge(p Point) {
	last := len(t.Points) - 1
	switch {
	case t.Span == 0 || last < 0 || math.Floor(t.Points[last].Time()/t.Span) != math.Floor(p.Time()/t.Span):
		t.Points = append(t.Points, p)
	case p.Value() < t.Points[last].Value():
		t.Points[last] = p
	}
}

// DropBefore forgets the points up to a time, and makes the trace as fine again as the rest allows.
func (t *Trace) DropBefore(seconds float64) {
	if old := t.index(seconds); old > 0 && t.Span > 0 {
		t.Points, t.Span = slices.Delete(t.Points, 0, old), 0
	}
}

// Between gives the points from one time to another.
func (t Trace) Between(from, to float64) []Point {
	return t.Points[t.index(from):t.index(max(from, to))]
}

// At gives the first value from a time on, or else the last one. An empty trace gives 0.
func (t Trace) At(seconds float64) float64 {
	if len(t.Points) == 0 {
		return 0
	}
	return t.Points[min(t.index(seconds), len(t.Points)-1)].Value()
}

func (t Trace) index(seconds float64) int {
	i, _ := slices.BinarySearchFunc(t.Points, seconds, func(p Point, at float64) int {
		if p.Time() < at {
			return -1
		}
		return 1
	})
	return i
}
