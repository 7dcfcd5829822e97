// Package compare judges a run's perf metrics against those of other runs, which it
// reads from files or finds in the store.
package compare

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/analysis/noise"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
)

// Pair is the new run of a test, and its baseline. A new run that does not exist has no metrics.
type Pair struct {
	// Test is put before the names of the metrics, if it is set.
	Test string
	New  Run
	// Baseline has the oldest run first.
	Baseline []Run
	// Accepted has the runs that the settings accept, if they were found.
	Accepted []Run
	// Last keeps an accepted run in the baseline only until so many follow it. Zero keeps it for good.
	Last int
	// LeadsUp says that the baseline is the runs just before the new one, so that a steady decline shows.
	LeadsUp bool
	// Unstable marks a run of a suite that reports and does not block.
	Unstable bool
}

// Compare gives a verdict for each metric. The pairs share one risk of a false alarm.
func Compare(settings protocol.NoRegression, pairs ...Pair) result.Comparison {
	c := result.Comparison{BaselineRuns: []string{}, Metrics: []result.ComparedMetric{}}
	var rows []row
	for _, pair := range pairs {
		rows = append(rows, pair.rows(settings)...)
		for _, run := range slices.Concat(pair.Baseline, pair.Accepted) {
			used := slices.ContainsFunc(rows, func(r row) bool { return slices.Contains(r.runs, run.Name) })
			if used && !slices.Contains(c.BaselineRuns, run.Name) {
				c.BaselineRuns = append(c.BaselineRuns, run.Name)
			}
		}
	}
	judgeAll(rows, false)
	judgeAll(rows, true)
	fixed := map[float64]bool{}
	for _, r := range rows {
		if r.Runs > 0 && r.Runs < noise.MinRuns && !r.widened {
			fixed[r.sample.Threshold] = true
		}
		r.Note = strings.Join(r.notes, "; ")
		c.Metrics = append(c.Metrics, r.ComparedMetric)
	}
	if len(fixed) > 0 {
		var thresholds []string
		for _, threshold := range slices.Sorted(maps.Keys(fixed)) {
			thresholds = append(thresholds, protocol.Share(threshold).String())
		}
		c.Notes = append(c.Notes, fmt.Sprintf("with fewer than %d baseline runs the noise is unknown, so a fixed threshold of %s decides",
			noise.MinRuns, strings.Join(thresholds, " or ")))
	}
	c.Notes = append(c.Notes, unmatched(settings, pairs)...)
	return c
}

// judgeAll takes the monitor's metrics apart from the others, whose bands would widen with their number.
func judgeAll(rows []row, monitored bool) {
	var judged []*row
	var samples []noise.Sample
	for i := range rows {
		if r := &rows[i]; r.monitored == monitored && r.Runs > 0 {
			judged, samples = append(judged, r), append(samples, r.sample)
		}
	}
	for i, band := range noise.Bands(samples) {
		judged[i].judge(judged[i].showDoubling(band))
	}
}

// row is a metric on its way to a verdict.
type row struct {
	result.ComparedMetric
	sample noise.Sample
	// runs names the source of each of the sample's values.
	runs  []string
	notes []string
	// monitored marks a metric of the monitor's, and widened one whose threshold is in megabytes.
	monitored, peak, widened bool
}

func (p Pair) rows(settings protocol.NoRegression) (rows []row) {
	for _, name := range p.names() {
		r := row{ComparedMetric: result.ComparedMetric{Name: p.fullName(name), Verdict: result.MetricNew}}
		if matchesAny(settings.Ignore, name, r.Name) {
			continue
		}
		r.monitored, r.peak = p.monitored(name), strings.HasPrefix(name, peakPrefix)
		baseline := p.baselineFor(settings, name, &r)
		now, reported := p.New.Figure(name)
		r.Type = now.Type
		for _, run := range slices.Backward(baseline) {
			if figure, ok := run.Figure(name); ok && figure.Usable() {
				r.Type = figure.Type
				break
			}
		}
		r.collect(baseline, name)
		general := withLimits(noise.DefaultLimits, settings.Limits)
		r.sample.Limits = limitsFor(r.withLeastChange(general, name), settings, name, r.Name)
		r.widened = r.monitored && r.sample.Threshold > general.Threshold
		if p.LeadsUp {
			r.sample.Worse = worse(r.Type)
		}
		// One run that had a metric long ago does not make it missing for ever.
		expected := len(r.runs) > 0 && (2*len(r.runs) >= len(baseline) || r.runs[len(r.runs)-1] == baseline[len(baseline)-1].Name)
		switch {
		case !reported && !expected, r.monitored && (!reported || !now.Usable()):
			continue
		case !reported:
			r.Verdict = result.MetricMissing
		case !now.Usable():
			r.Verdict, r.notes = result.MetricMissing, append(r.notes, now.Flaw)
		case worse(now.Type) != worse(r.Type):
			r.Verdict, r.notes = result.MetricMissing, append(r.notes, fmt.Sprintf("it is now a %s", now.Type))
		default:
			r.Value = &now.Value
			if now.Count > 1 {
				r.notes = append(r.notes, fmt.Sprintf("the worst of %d values", now.Count))
			}
		}
		if p.Unstable {
			r.notes = append(r.notes, "unstable, so it does not block")
		}
		rows = append(rows, r)
	}
	return rows
}

func (p Pair) fullName(name string) string {
	if p.Test == "" {
		return name
	}
	return p.Test + "/" + name
}

// names lists the metrics: the new run's in its order, then the others.
func (p Pair) names() (names []string) {
	seen := map[string]bool{}
	for _, run := range slices.Concat([]Run{p.New}, p.Baseline, p.Accepted) {
		for _, metric := range run.PerfMetrics {
			if !seen[metric.Name] {
				seen[metric.Name], names = true, append(names, metric.Name)
			}
		}
	}
	return names
}

// baselineFor drops the runs from before the latest change of the metric that was accepted.
func (p Pair) baselineFor(settings protocol.NoRegression, name string, r *row) []Run {
	var since *Run
	for i, run := range p.Accepted {
		covers := func(a protocol.Accept) bool {
			return (a.Run == run.ID || a.Run == run.Labels[suiteLabel]) && (len(a.Metrics) == 0 || matchesAny(a.Metrics, name, r.Name))
		}
		if slices.ContainsFunc(settings.Accept, covers) && (since == nil || run.StartedAt.After(since.StartedAt)) {
			since = &p.Accepted[i]
		}
	}
	if since == nil {
		return p.Baseline
	}
	later := slices.DeleteFunc(slices.Clone(p.Baseline), func(run Run) bool { return !run.StartedAt.After(since.StartedAt) })
	if len(later) == len(p.Baseline) && len(later) >= cmp.Or(p.Last, 1) {
		return later
	}
	r.notes = append(r.notes, "since "+since.Name+", which was accepted")
	return append([]Run{*since}, later...)
}

func (r *row) collect(baseline []Run, name string) {
	var unusable []string
	for _, run := range baseline {
		if figure, ok := run.Figure(name); ok && figure.Usable() && worse(figure.Type) == worse(r.Type) {
			r.sample.Values, r.runs = append(r.sample.Values, figure.Value), append(r.runs, run.Name)
		} else if ok {
			unusable = append(unusable, run.Name)
		}
	}
	r.Runs = len(r.runs)
	if len(unusable) > 0 {
		r.notes = append(r.notes, "no usable value in "+strings.Join(unusable, ", "))
	}
}

func (r *row) judge(band noise.Band) {
	r.Baseline, r.Low, r.High = &band.Centre, &band.Low, &band.High
	if band.Measured && band.Centre > 0 {
		r.Noise = &band.Noise
	}
	for _, i := range band.Outliers {
		r.notes = append(r.notes, r.runs[i]+" is an outlier")
	}
	if r.Noise != nil && band.Low < band.Centre/2 && band.High > 2*band.Centre && r.sample.MinEffect < 0.5 {
		r.notes = append(r.notes, "too noisy to show a factor of two")
	}
	if r.Value == nil {
		return
	}
	if change := (*r.Value - band.Centre) / band.Centre; *r.Value == band.Centre {
		r.Change = new(0.0)
	} else if !math.IsInf(change, 0) {
		r.Change = &change
	}
	switch side := band.Side(*r.Value); {
	case side == 0:
		r.Verdict = result.Unchanged
	case (side < 0) == (r.Type == result.Throughput):
		r.Verdict = result.Regressed
		if drift := *r.Value/band.Start - 1; band.Start > 0 && !math.IsInf(drift, 0) {
			r.Drift, r.notes = &drift, append(r.notes, fmt.Sprintf("a steady decline: %+.1f%% since %s", 100*drift, r.runs[0]))
		}
	default:
		r.Verdict = result.Improved
	}
}

// limitsFor lets a longer pattern override a shorter one, and a plain name all patterns.
func limitsFor(limits noise.Limits, settings protocol.NoRegression, names ...string) noise.Limits {
	rank := func(pattern string) int {
		if strings.Contains(pattern, "*") {
			return len(pattern) - math.MaxInt32
		}
		return len(pattern)
	}
	for _, pattern := range slices.SortedFunc(maps.Keys(settings.Metrics), func(a, b string) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a, b)) }) {
		if matchesAny([]string{pattern}, names...) {
			limits = withLimits(limits, settings.Metrics[pattern])
		}
	}
	return limits
}

func withLimits(limits noise.Limits, layer protocol.Limits) noise.Limits {
	if layer.MinEffect != nil {
		limits.MinEffect = float64(*layer.MinEffect)
	}
	if layer.Threshold != nil {
		limits.Threshold = float64(*layer.Threshold)
	}
	return limits
}

// matchesAny knows only *, since the names of metrics have brackets and slashes.
func matchesAny(patterns []string, names ...string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		if !strings.Contains(pattern, "*") {
			return slices.Contains(names, pattern)
		}
		expression, err := regexp.Compile("(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$")
		return err == nil && slices.ContainsFunc(names, expression.MatchString)
	})
}

// unmatched warns of a setting that does nothing, which is likely a misspelling.
func unmatched(settings protocol.NoRegression, pairs []Pair) (notes []string) {
	var names []string
	for _, pair := range pairs {
		for _, name := range pair.names() {
			names = append(names, name, pair.fullName(name))
		}
	}
	patterns := slices.Concat(settings.Ignore, slices.Sorted(maps.Keys(settings.Metrics)))
	for _, accept := range settings.Accept {
		patterns = append(patterns, accept.Metrics...)
	}
	for _, pattern := range patterns {
		if !matchesAny([]string{pattern}, names...) {
			notes = append(notes, "no metric is called "+pattern+", so its setting has no effect")
		}
	}
	return notes
}
