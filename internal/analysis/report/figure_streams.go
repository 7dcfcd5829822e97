package report

import (
	"cmp"
	"math"
	"slices"

	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/result"
)

// streamCharts are none for a load with no streams.
func (d drawing) streamCharts() []chart {
	tokens := d.highest(func(c column) float64 { return c.tokens })
	if tokens == 0 {
		return nil
	}
	s := linearScale(0, tokens, 0)
	rate := chart{Title: "Tokens a second", Class: "low", Ticks: s.ticks}
	rate.draw("line rate", d.line(s, func(c column) float64 { return c.tokens }))

	s = linearScale(0, d.highest(func(c column) float64 { return max(orZero(c.ttftP99), orZero(c.longestGap), orZero(c.tpotP99)) }), 0)
	times := chart{Title: "Streams, in ms", Ticks: s.ticks}
	times.drawWithKey(key{"line p50", "first token, p50"}, d.line(s, func(c column) float64 { return c.ttftP50 }))
	times.drawWithKey(key{"line p99", "first token, p99"}, d.line(s, func(c column) float64 { return c.ttftP99 }))
	times.drawWithKey(key{"line p90", "each further token, p99"}, d.line(s, func(c column) float64 { return c.tpotP99 }))
	times.drawWithKey(key{"line max", "longest gap"}, d.line(s, func(c column) float64 { return c.longestGap }))
	return []chart{rate, times}
}

func orZero(value float64) float64 {
	if math.IsNaN(value) {
		return 0
	}
	return value
}

// CapacityFigures plot latency against rate, for each step that has trials.
func (r *run) CapacityFigures() (figures []figure) {
	for _, s := range r.Steps {
		trials := slices.DeleteFunc(slices.Clone(s.Trials), func(t result.Trial) bool { return t.Metrics["latency_p50_ms"] == 0 })
		if len(trials) == 0 {
			continue
		}
		slices.SortStableFunc(trials, func(a, b result.Trial) int { return cmp.Compare(a.Rate, b.Rate) })
		quickest, slowest := math.Inf(1), 0.0
		for _, t := range trials {
			quickest, slowest = min(quickest, cmp.Or(t.Metrics["ttft_p99_ms"], quickest), t.Metrics["latency_p50_ms"]), max(slowest, t.Metrics["latency_p99_ms"])
		}
		rates, latencies := linearScale(0, trials[len(trials)-1].Rate, 0), logScale(quickest, slowest)
		x := func(rate float64) percent { return 100 - rates.y(rate) }
		f, c := figure{Title: s.ID, Note: "Requests a second."}, chart{Title: "Latency in ms, on a log scale", Ticks: latencies.ticks}
		for _, line := range [][3]string{{"latency_p50_ms", "p50", "p50"}, {"latency_p99_ms", "p99", "p99"}, {"ttft_p99_ms", "p90", "first token, p99"}} {
			var p pen
			for _, t := range trials {
				if value, measured := t.Metrics[line[0]]; measured {
					p.to(x(t.Rate), latencies.y(value))
				}
			}
			c.drawWithKey(key{"line " + line[1], line[2]}, p.String())
		}
		if most, found := s.Metrics["max_rate"].(float64); found {
			f.Backdrop.drawWithKey(key{"moment", "the highest rate that holds, " + text.Number(most)}, box(x(most), x(most), 0, 100))
		}
		for _, t := range rates.ticks {
			f.Ticks = append(f.Ticks, tick{100 - t.At, t.Text})
		}
		f.Charts = []chart{c}
		figures = append(figures, f)
	}
	return figures
}
