package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/monitor/timeseries"
	"github.com/longhaul-tests/longhaul/result"
)

const (
	longestReason    = 600
	longestTraceback = 3000
	// mostLeakPlots keeps thirty replicas that leak alike from filling the page.
	mostLeakPlots = 3
)

// finding is one of the monitor's, as a report shows it.
type finding struct {
	result.Finding
	Tone string
	// Plot is the course of a leak, if the store has it.
	Plot *figure
}

// findingList is the findings that a page has room for.
type findingList struct {
	Serious, Minor []finding
	// Left is how many had no room.
	Left int
}

// rankedFindings has the leaks first, since they are often the cause of the rest, and the minor ones last.
func (r *run) rankedFindings() []result.Finding {
	if r.Cluster == nil {
		return nil
	}
	rank := func(f result.Finding) int {
		if f.Minor {
			return 2
		} else if f.Kind == result.Leak {
			return 0
		}
		return 1
	}
	ranked := slices.Clone(r.Cluster.Findings)
	slices.SortStableFunc(ranked, func(a, b result.Finding) int { return rank(a) - rank(b) })
	return ranked
}

// Findings gives at most so many.
func (r *run) Findings(most int) (list findingList) {
	ranked := r.rankedFindings()
	list.Left = max(len(ranked)-most, 0)
	for i, f := range ranked[:len(ranked)-list.Left] {
		if f.Minor {
			list.Minor = append(list.Minor, finding{Finding: f})
			continue
		}
		shown := finding{Finding: f, Tone: "bad"}
		if f.Infra || r.Status == result.Passed { // A gate of the user's may allow it.
			shown.Tone = "infra"
		}
		if i < mostLeakPlots && f.Growth != nil && r.monitored != nil {
			shown.Plot = leakFigure(*f.Growth, r.monitored.leaks[f.Growth.Process][f.Growth.Of])
		}
		list.Serious = append(list.Serious, shown)
	}
	return list
}

// findingsBriefly is the number of findings that Markdown, JUnit and a run within another's page show.
const findingsBriefly = 10

// toldByFinding says whether a text is only the sentence of a finding that every report shows.
func (r *run) toldByFinding(reason string) bool {
	i := slices.IndexFunc(r.rankedFindings(), func(f result.Finding) bool { return !f.Minor && f.Reason == reason })
	return 0 <= i && i < findingsBriefly
}

// findingLines words the findings for a report without plots.
func (r *run) findingLines() (texts []string) {
	list := r.Findings(findingsBriefly)
	for _, f := range slices.Concat(list.Serious, list.Minor) {
		texts = append(texts, FindingLine(f.Finding))
	}
	if list.Left > 0 {
		texts = append(texts, fmt.Sprintf("and %d more in the HTML report", list.Left))
	}
	return texts
}

// FindingLine words a finding on one line.
func FindingLine(f result.Finding) string {
	shown := finding{Finding: f}
	line := shown.Label()
	if f.Minor {
		line += " (minor)"
	}
	line += ": " + text.OneLine(shown.Sentence())
	if times := plural(f.Count, "time"); f.Count > 1 && !strings.Contains(f.Reason, times) {
		line += " (" + times + ")"
	}
	return line
}

// Label is the kind in words.
func (f finding) Label() string {
	if f.Kind == result.OOMKill {
		return "out of memory"
	}
	return strings.ReplaceAll(string(f.Kind), "_", " ")
}

func (f finding) Sentence() string { return text.Clip(f.Reason, longestReason) }

// When says how often it happened, and from when.
func (f finding) When() string {
	if f.Count > 1 {
		return plural(f.Count, "time") + ", first at " + timeText(f.At)
	}
	return timeText(f.At)
}

// TracebackEnd keeps the end, which has the exception and the innermost frames.
func (f finding) TracebackEnd() string {
	if cut := len(f.Traceback) - longestTraceback; cut > 0 {
		return "…" + strings.ToValidUTF8(f.Traceback[cut:], "")
	}
	return f.Traceback
}

func unitOf(g result.Growth) string {
	if g.Of == result.OpenFiles {
		return "files"
	}
	return "MB"
}

// Figures are those of a leak.
func (f finding) Figures() []pair {
	g := f.Growth
	if g == nil {
		return nil
	}
	unit := unitOf(*g)
	figures := []pair{{"growth per hour", text.Number(g.PerHour) + " " + unit}}
	if g.PerThousandRequests != 0 {
		figures = append(figures, pair{"per thousand requests", text.Number(g.PerThousandRequests) + " " + unit})
	}
	if g.FullInS > 0 {
		figures = append(figures, pair{"until memory is full", roughly(g.FullInS)})
	}
	return append(figures, pair{"in all", fmt.Sprintf("%.0f → %.0f %s", g.From, g.To, unit)})
}

// roughly words an estimate, which may be too long for a time.Duration.
func roughly(seconds float64) string {
	if days := seconds / (24 * 3600); days >= 3 {
		return text.Number(math.Round(days)) + " days"
	} else if seconds >= 600 {
		seconds = math.Round(seconds/60) * 60
	}
	return elapsed(seconds)
}

// leakFigure is nil without a course.
func leakFigure(g result.Growth, trace []timeseries.Point) *figure {
	var c course
	for _, p := range trace {
		c.add(p.At, p.Value)
	}
	if len(c.cells) < 2 {
		return nil
	}
	w := window{c.origin, span{0, c.last}, columnsOfCluster}
	e := c.within(w)
	e.gaps = nil // A trace is thinned, so its spacing says nothing of what was measured.
	low, high := e.extremes()
	s, title := linearScale(low, high, 1), "Memory of this process in MB"
	if g.Of == result.OpenFiles {
		title = "Open files of this process"
	}
	plot := chart{Title: title, Ticks: s.ticks}
	plot.draw("line leak", e.line(w.view, s))
	return &figure{Note: countsFrom(c.origin), Charts: []chart{plot}, Ticks: w.view.ticks(6)}
}

func countsFrom(origin time.Time) string { return "The time counts from " + timeText(origin) + "." }

// found names the kinds of the serious findings.
func (r *run) found() string {
	nouns := map[result.FindingKind]string{
		result.Leak: "a leak", result.Crash: "a crash", result.DeadNode: "a dead node", result.OOMKill: "a kill for memory",
		result.Unhealthy: "an unhealthy cluster", result.Exception: "an exception", result.OverloadedHost: "an overloaded host",
	}
	var kinds []string
	for _, f := range r.Findings(findingsBriefly).Serious {
		if noun := cmp.Or(nouns[f.Kind], "a problem"); !slices.Contains(kinds, noun) {
			kinds = append(kinds, noun)
		}
	}
	if n := len(kinds); n > 1 {
		return strings.Join(kinds[:n-1], ", ") + " and " + kinds[n-1]
	}
	return strings.Join(kinds, "")
}
