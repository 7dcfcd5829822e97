package report

import (
	"math"
	"slices"
	"time"
)

const (
	// mostCells bounds the memory that a course takes, however long the run.
	mostCells = 2000
	// paceWaits is how many waits between values tell how often a series is sampled.
	paceWaits = 101
	// gapWaits is how many usual waits make a gap. A late sample is none.
	gapWaits = 3
)

// point is a value at a time, in seconds from the origin of its course.
type point struct{ at, value float64 }

// cell stands for the values of a stretch of time. It keeps the extremes, so that no spike or dip is averaged away.
type cell struct {
	low, high point
	// wait is the longest one for any of its values.
	wait span
}

// course is one of the monitor's series.
type course struct {
	origin time.Time
	cells  []cell
	// width is that of a cell in seconds, and last is the time of the last value.
	width, last float64
	waits       []float64
}

// add ignores a value that is no later than the last.
func (c *course) add(at time.Time, value float64) {
	if c.cells == nil {
		c.origin, c.width = at, 0.1
	}
	p := point{at.Sub(c.origin).Seconds(), value}
	if c.cells != nil && p.at <= c.last {
		return
	}
	if c.cells != nil && len(c.waits) < paceWaits {
		c.waits = append(c.waits, p.at-c.last)
	}
	c.cells, c.last = appendCell(c.cells, cell{p, p, span{c.last, p.at}}, c.width), p.at
	for len(c.cells) > mostCells {
		c.width *= 2
		narrow := c.cells
		c.cells = c.cells[:0]
		for _, next := range narrow {
			c.cells = appendCell(c.cells, next, c.width)
		}
	}
}

// appendCell merges the next cell into the last if they lie in the same column.
func appendCell(cells []cell, next cell, width float64) []cell {
	if len(cells) == 0 || math.Floor(cells[len(cells)-1].low.at/width) != math.Floor(next.low.at/width) {
		return append(cells, next)
	}
	last := &cells[len(cells)-1]
	if next.low.value < last.low.value {
		last.low = next.low
	}
	if next.high.value >= last.high.value {
		last.high = next.high
	}
	if next.wait.length() > last.wait.length() {
		last.wait = next.wait
	}
	return cells
}

// window is the time that a figure shows, and how finely.
type window struct {
	origin  time.Time
	view    span
	columns int
}

// excerpt is the part of a course within a window, in the window's seconds.
type excerpt struct {
	points []point
	gaps   []span
}

// within accepts a nil course, which is a series that was never measured.
func (c *course) within(w window) (e excerpt) {
	if c == nil {
		return e
	}
	shift, longest := c.origin.Sub(w.origin).Seconds(), math.Inf(1)
	if len(c.waits) > 0 {
		longest = gapWaits * slices.Sorted(slices.Values(c.waits))[(len(c.waits)-1)/2]
	}
	var columns []cell
	for _, next := range c.cells {
		next.low.at, next.high.at = next.low.at+shift, next.high.at+shift
		if wait := (span{next.wait.from + shift, next.wait.to + shift}); wait.length() > longest && wait.overlaps(w.view) {
			e.gaps = append(e.gaps, wait)
		}
		if max(next.low.at, next.high.at) >= w.view.from && min(next.low.at, next.high.at) <= w.view.to {
			columns = appendCell(columns, next, max(w.view.length(), 1e-3)/float64(w.columns))
		}
	}
	for _, column := range columns {
		first, second := column.low, column.high
		if second.at < first.at {
			first, second = second, first
		}
		e.points = append(e.points, first, second)
	}
	e.points = slices.Compact(e.points)
	return e
}

// line breaks at each gap, and leaves out the points in the midst of a level stretch.
func (e excerpt) line(view span, s scale) string {
	var p pen
	gaps := e.gaps
	for i, here := range e.points {
		for len(gaps) > 0 && gaps[0].from < here.at {
			p.down, gaps = false, gaps[1:]
		}
		goesOn := i+1 < len(e.points) && (len(gaps) == 0 || gaps[0].from >= e.points[i+1].at)
		if !p.down || !goesOn || e.points[i-1].value != here.value || e.points[i+1].value != here.value {
			p.to(view.x(here.at), s.y(here.value))
		}
	}
	return p.String()
}

// extremes reach to zero, so that a small wobble looks small.
func (e excerpt) extremes() (low, high float64) {
	for _, p := range e.points {
		low, high = min(low, p.value), max(high, p.value)
	}
	return low, high
}
