package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/text"
)

// A chart is drawn in percent of its width and height, and the page stretches it.

// chart is one panel: shapes under labels, beside a scale.
type chart struct {
	Title, Class string
	Legend       []key
	Ticks        []tick
	Shapes       []shape
	Labels       []label
}

// key is an entry of a legend. Its Class is that of a shape.
type key struct{ Class, Text string }

// Sample is the path that stands for the shape.
func (k key) Sample() string {
	if strings.HasPrefix(k.Class, "line") {
		return "M0 5H16"
	}
	if k.Class == "moment" || k.Class == "missed" || strings.HasPrefix(k.Class, "found") {
		return "M8 0V10"
	}
	return "M1 1H15V9H1z"
}

type tick struct {
	At   percent
	Text string
}

// shape is an SVG path.
type shape struct{ Class, Path string }

type label struct {
	X, Y        percent
	Class, Text string
}

type percent float64

func (p percent) String() string {
	return strconv.FormatFloat(math.Round(float64(p)*100)/100, 'f', -1, 64)
}

func (c *chart) draw(class, path string) {
	if path != "" {
		c.Shapes = append(c.Shapes, shape{class, path})
	}
}

// drawWithKey also explains the shape in the legend.
func (c *chart) drawWithKey(k key, path string) {
	if path != "" {
		c.Shapes, c.Legend = append(c.Shapes, shape{k.Class, path}), append(c.Legend, k)
	}
}

// x places a time within the span.
func (s span) x(seconds float64) percent {
	return percent(min(max((seconds-s.from)/max(s.length(), 1e-3), 0), 1) * 100)
}

var roundSeconds = []int{1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 2 * 3600, 3 * 3600, 6 * 3600, 12 * 3600}

// roundStep gives the shortest round time that cuts a length into at most so many parts.
func roundStep(length float64, parts int) int {
	for _, step := range roundSeconds {
		if length <= float64(step*parts) {
			return step
		}
	}
	const day = 24 * 3600
	return day * int(math.Ceil(length/float64(day*parts)))
}

func (s span) ticks(parts int) []tick {
	var ticks []tick
	step := float64(roundStep(s.length(), parts))
	for at := math.Ceil(s.from/step) * step; at <= s.to; at += step {
		ticks = append(ticks, tick{s.x(at), elapsed(at)})
	}
	return ticks
}

func elapsed(seconds float64) string {
	return text.Duration(time.Duration(seconds * float64(time.Second)))
}

// scale places a value, with 0 at the top.
type scale struct {
	y     func(float64) percent
	ticks []tick
}

// linearScale reaches from low to high, widened to round numbers no closer than `finest`.
func linearScale(low, high, finest float64) scale {
	const largest = 1e300 // A command may report any number, and the arithmetic needs room.
	low, high = min(max(low, -largest), largest), min(max(high, -largest), largest)
	if high-low <= max(math.Abs(low), 1e-3)*1e-9 {
		high = low + max(math.Abs(low)/10, 1)
	}
	rough := max((high-low)/4, finest)
	power := math.Pow(10, math.Floor(math.Log10(rough)))
	step := 10 * power
	for _, factor := range []float64{5, 2, 1} {
		if factor*power >= rough {
			step = factor * power
		}
	}
	first, last := math.Floor(low/step), math.Ceil(high/step)
	s := scale{y: func(value float64) percent { return percent(100 * min(max((last-value/step)/(last-first), 0), 1)) }}
	for i := range 7 {
		if n := first + float64(i); n <= last {
			s.ticks = append(s.ticks, tick{s.y(n * step), short(n * step)})
		}
	}
	return s
}

// logScale reaches from low to high, widened to 1, 2 or 5 times a power of ten.
func logScale(low, high float64) scale {
	const floor = 0.001
	rung := func(i int) float64 { return []float64{1, 2, 5}[i%3] * math.Pow(10, float64(i/3)) * floor }
	first := 0
	for rung(first+1) <= min(low, high) {
		first++
	}
	last := first + 1
	for rung(last) < high {
		last++
	}
	top, bottom := math.Log(rung(last)), math.Log(rung(first))
	s := scale{y: func(value float64) percent {
		return percent(100 * (top - math.Log(max(value, floor))) / (top - bottom))
	}}
	for i := first; i <= last; i++ {
		if last-first <= 6 || i%3 == 0 {
			s.ticks = append(s.ticks, tick{s.y(rung(i)), short(rung(i))})
		}
	}
	return s
}

// short fits a number beside an axis.
func short(value float64) string {
	switch size := math.Abs(value); {
	case size >= 1e12:
		return strconv.FormatFloat(value, 'g', 3, 64)
	case size >= 1e6:
		return text.Number(value/1e6) + "M"
	case size >= 1e4:
		return text.Number(value/1e3) + "k"
	default:
		return text.Number(value)
	}
}

// pen builds the path of a line.
type pen struct {
	strings.Builder
	down bool
}

// to draws on to a point. One that stands alone is a dot.
func (p *pen) to(x, y percent) {
	if p.down {
		fmt.Fprintf(&p.Builder, "L%s %s", x, y)
	} else {
		fmt.Fprintf(&p.Builder, "M%s %sh0", x, y)
	}
	p.down = true
}

func box(left, right, top, bottom percent) string {
	return fmt.Sprintf("M%s %sV%sH%sV%sz", left, bottom, top, right, bottom)
}

// boxes draws spans, which are in order, over the whole height. Those too close to tell
// apart become one, which bounds the path. The page outlines each, so none is too thin to see.
func boxes(view span, spans []span) string {
	const closest = 0.15
	var path strings.Builder
	var left, right percent
	open := false
	for _, s := range spans {
		if !s.overlaps(view) {
			continue
		}
		if open && view.x(s.from) > right+closest {
			path.WriteString(box(left, right, 0, 100))
			open = false
		}
		if !open {
			left, open = view.x(s.from), true
		}
		right = max(right, view.x(s.to))
	}
	if open {
		path.WriteString(box(left, right, 0, 100))
	}
	return path.String()
}
