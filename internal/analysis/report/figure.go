package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/text"
)

// figure is a load over time: charts above each other on one axis.
type figure struct {
	Title, Note string
	// Backdrop lies behind every chart.
	Backdrop chart
	Charts   []chart
	Ticks    []tick
	Readings []reading
}

// reading is the figures of a column, shown under the pointer.
type reading struct {
	X, Width percent
	Text     string
}

// drawing is what a figure is made from.
type drawing struct {
	trace   *trace
	view    span
	columns []column
	kills   []*kill
	missed  []span
	// unjudged is what the figures leave out: the skipped start, and the end of a segment whose cluster was lost.
	unjudged []span
	// floor is the throughput that a gate asks of the whole load, or 0.
	floor float64
}

// mostShaded is the number of kills from which their shadows would fill the plot.
const mostShaded = 40

func (d drawing) window(k *kill) span { return k.window(d.trace.start) }

func (d drawing) figure(title, note string) figure {
	d.columns = d.trace.columns(int(d.view.to))
	d.kills = slices.DeleteFunc(slices.Clone(d.kills), func(k *kill) bool { return !d.window(k).overlaps(d.view) })
	f := figure{Title: title, Note: note, Ticks: d.view.ticks(9)}
	behind := func(class, text string, spans ...span) {
		slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.from, b.from) })
		f.Backdrop.drawWithKey(key{class, text}, boxes(d.view, spans))
	}
	var moments, shaded, costliest []span
	for _, k := range d.kills {
		if at := d.window(k).from; len(d.kills) <= mostShaded/4 {
			moments = append(moments, span{at, at})
		}
		if k.Costliest {
			costliest = append(costliest, d.window(k))
		} else if len(d.kills) <= mostShaded {
			shaded = append(shaded, d.window(k))
		}
	}
	behind("skip", "left out of the figures", d.unjudged...)
	behind("shade", "from a fault to its recovery", shaded...)
	behind("shade worst", "the costliest fault", costliest...)
	behind("moment", "fault", moments...)
	behind("gap", "unmeasured", slices.Clone(d.trace.gaps)...)
	if n := len(d.trace.gaps); n > 0 && d.view.from == 0 && int(d.view.to) == len(d.trace.seconds) {
		longest := slices.MaxFunc(d.trace.gaps, func(a, b span) int { return cmp.Compare(a.length(), b.length()) })
		f.Backdrop.Legend[len(f.Backdrop.Legend)-1].Text += fmt.Sprintf(": %s of up to %s", plural(n, "gap"), elapsed(longest.length()))
	}

	if missed := boxes(d.view, d.missed); len(d.kills) > 0 || missed != "" {
		f.Charts = append(f.Charts, d.killChart(missed))
	}
	f.Charts = append(f.Charts, d.throughputChart(), d.errorChart(), d.outageChart(), d.latencyChart())
	f.Charts = append(f.Charts, d.streamCharts()...)
	for _, c := range d.columns {
		f.Readings = append(f.Readings, reading{d.view.x(c.from), d.view.x(c.to) - d.view.x(c.from), c.text()})
	}
	return f
}

func (c column) text() string {
	parts := []string{elapsed(c.from), "no rate was measured"}
	if !math.IsNaN(c.mean) {
		parts[1] = text.Number(c.mean) + " good/s"
		if c.length() > 1 {
			parts[1] += ", worst " + text.Number(c.worst)
		}
	}
	if c.failed+c.retries > 0 {
		parts = append(parts, fmt.Sprintf("%.0f failed, %.0f retries", c.failed, c.retries))
	}
	if !math.IsNaN(c.p50) {
		parts = append(parts, fmt.Sprintf("p50 %s, p90 %s, p99 %s, max %s ms", text.Number(c.p50), text.Number(c.p90), text.Number(c.p99), text.Number(c.slowest)))
	}
	return strings.Join(parts, "\n")
}

// highest ignores what was not measured.
func (d drawing) highest(value func(column) float64) (most float64) {
	for _, c := range d.columns {
		if value(c) > most {
			most = value(c)
		}
	}
	return most
}

// line breaks where nothing was measured.
func (d drawing) line(s scale, value func(column) float64) string {
	var p pen
	for _, c := range d.columns {
		if math.IsNaN(value(c)) {
			p.down = false
		} else {
			p.to(d.view.x((c.from+c.to)/2), s.y(value(c)))
		}
	}
	return p.String()
}

// bars leaves out the columns whose ends are the same.
func (d drawing) bars(s scale, ends func(column) (low, high float64)) string {
	var path strings.Builder
	for _, c := range d.columns {
		if low, high := ends(c); high > low {
			path.WriteString(box(d.view.x(c.from), d.view.x(c.to), min(s.y(high), s.y(low)-2), s.y(low)))
		}
	}
	return path.String()
}

func (d drawing) throughputChart() chart {
	s := linearScale(0, max(d.highest(func(c column) float64 { return c.best }), d.floor), 0)
	c := chart{Title: "Good replies a second", Ticks: s.ticks}
	if d.trace.probed {
		c.Title += ", as the mean of each of the tool's reports"
	} else if d.trace.width > 1 {
		c.draw("range", d.bars(s, func(c column) (float64, float64) { return c.worst, c.best }))
		c.Legend = []key{{"line rate", "mean of " + elapsed(float64(d.trace.width))}, {"range", "worst to best second"}}
	}
	if d.floor > 0 {
		c.drawWithKey(key{"line floor", "the gate on the whole load's mean, " + text.Number(d.floor)}, fmt.Sprintf("M0 %sH100", s.y(d.floor)))
	}
	c.draw("line rate", d.line(s, func(c column) float64 { return c.mean }))
	return c
}

func (d drawing) errorChart() chart {
	c := chart{Title: "Failed requests a second", Class: "low"}
	if d.trace.width > 1 {
		c.Title = "Failed requests in each " + elapsed(float64(d.trace.width))
	}
	if d.trace.probed {
		c.Title += ", with those of each of the tool's reports spread over its time"
	}
	most := d.highest(func(c column) float64 { return max(c.failed, c.retries) })
	if most == 0 {
		return chart{Title: "No request failed or was retried", Class: "empty"}
	}
	s := linearScale(0, most, max(most/3, 1))
	c.Ticks = s.ticks
	c.draw("retries", d.bars(s, func(c column) (float64, float64) { return 0, c.retries }))
	if len(c.Shapes) > 0 {
		c.Legend = []key{{"errors", "failed"}, {"retries", "retries"}}
	}
	c.draw("errors", d.bars(s, func(c column) (float64, float64) { return 0, c.failed }))
	return c
}

func (d drawing) outageChart() chart {
	var spans []span
	var outages []outage
	for _, o := range d.trace.outages() {
		if o.overlaps(d.view) {
			spans, outages = append(spans, o.span), append(outages, o)
		}
	}
	if len(outages) == 0 {
		return chart{Title: "No outage: no wait for a good reply lasted a second", Class: "empty"}
	}
	slices.SortStableFunc(outages, func(a, b outage) int { return cmp.Compare(b.longestS, a.longestS) })
	c := chart{Title: fmt.Sprintf("%s, with requests waiting and no good reply", plural(len(outages), "outage")), Class: "strip"}
	c.draw("outage", boxes(d.view, spans))
	var taken room
	for _, o := range outages[:min(len(outages), 6)] {
		length := text.Number(math.Round(o.longestS*10)/10) + "s"
		if l, ok := taken.place((d.view.x(o.from)+d.view.x(o.to))/2, 0, length); ok {
			l.Class += " bad"
			c.Labels = append(c.Labels, l)
		}
	}
	return c
}

func (d drawing) latencyChart() chart {
	slowest := d.highest(func(c column) float64 { return c.slowest })
	if slowest == 0 {
		return chart{Title: "No latency was measured", Class: "empty"}
	}
	s := logScale(1/d.highest(func(c column) float64 { return 1 / c.p50 }), slowest)
	c := chart{Title: "Latency in ms, on a log scale", Ticks: s.ticks}
	if d.trace.probed {
		c.Title = "Latency of the probe beside the tool in ms, on a log scale"
	}
	for _, line := range []struct {
		name  string
		value func(column) float64
	}{
		{"max", func(c column) float64 { return c.slowest }},
		{"p99", func(c column) float64 { return c.p99 }},
		{"p90", func(c column) float64 { return c.p90 }},
		{"p50", func(c column) float64 { return c.p50 }},
	} {
		c.draw("line "+line.name, d.line(s, line.value))
		c.Legend = slices.Insert(c.Legend, 0, key{"line " + line.name, line.name})
	}
	return c
}
