package monitor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/longhaul-tests/longhaul/internal/monitor/leak"
	"github.com/longhaul-tests/longhaul/internal/monitor/timeseries"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

const mostLeaks = 10

// leaks judges each process over each window, which is a step.
type leaks struct {
	Open   map[string]protocol.StepSpan `json:"open"`
	Closed []string                     `json:"closed"`
	// Judged says that some process had a window long enough.
	Judged bool `json:"judged"`
	// PreviewAt is when the open windows are next judged, for those who watch the run.
	PreviewAt time.Time `json:"preview_at"`

	// Tables is the memory that the GCS's bounded tables explain, and Population the count of processes.
	Tables     leak.Trace `json:"tables"`
	Population leak.Trace `json:"population"`

	// Found is by window, process and quantity.
	Found map[string]*foundLeak `json:"found"`
	// Worst has, by window and by role's series, the trend of its fastest process.
	Worst map[string]map[string]leak.Trend `json:"worst"`
}

type foundLeak struct {
	result.Finding
	Window string       `json:"window"`
	Caveat string       `json:"caveat,omitempty"`
	Points []leak.Point `json:"points,omitempty"`
}

// judgeWindows follows the run's steps. A window's verdict is the one at its end, since growth may still level off.
func (m *Monitor) judgeWindows() {
	l := &m.Leaks
	if l.Open == nil {
		l.Open, l.Found, l.Worst = map[string]protocol.StepSpan{}, map[string]*foundLeak{}, map[string]map[string]leak.Trend{}
	}
	preview := m.now.After(l.PreviewAt)
	if preview {
		l.PreviewAt = m.now.Add(max(time.Minute, m.now.Sub(m.Began)/10))
	}
	hadOpen := len(l.Open) > 0
	for _, w := range m.course.Steps {
		if slices.Contains(l.Closed, w.ID) {
			continue
		}
		l.Open[w.ID] = w
		if preview || !w.To.IsZero() {
			delete(l.Worst, w.ID)
			for _, p := range m.Processes {
				if p.EndedAt.IsZero() {
					m.judge(p, w)
				}
			}
		}
		if !w.To.IsZero() {
			l.Closed = append(l.Closed, w.ID)
			delete(l.Open, w.ID)
		}
	}
	if hadOpen {
		m.dropOldPoints()
	}
}

// dropOldPoints gives the next window traces that are as fine as at the start of the run.
func (m *Monitor) dropOldPoints() {
	needed := m.seconds(m.now)
	for _, w := range m.Leaks.Open {
		needed = min(needed, m.seconds(w.From))
	}
	m.Leaks.Tables.DropBefore(needed - tablesLagS)
	m.Leaks.Population.DropBefore(needed)
	for _, p := range m.Processes {
		p.Memory.DropBefore(needed)
		p.Files.DropBefore(needed)
	}
}

func (m *Monitor) judge(p *process, w protocol.StepSpan) {
	from, to := m.seconds(w.From), m.seconds(cmp.Or(w.To, m.now))
	if to-from < leak.MinWindow.Seconds() {
		return
	}
	m.judgeQuantity(p, w, result.MemoryMB, p.Memory.Between(from, to), leak.MemoryMB)
	m.judgeQuantity(p, w, result.OpenFiles, p.Files.Between(from, to), leak.OpenFiles)
}

func (m *Monitor) judgeQuantity(p *process, w protocol.StepSpan, quantity string, points []leak.Point, limit leak.Limit) {
	l, n := &m.Leaks, m.node(p.NodeID)
	trend, judged := leak.Fit(points)
	if !judged {
		return
	}
	l.Judged = true
	if l.Worst[w.ID] == nil {
		l.Worst[w.ID] = map[string]leak.Trend{}
	}
	series := timeseries.OfRole(quantity, p.Role)
	if worst, has := l.Worst[w.ID][series]; !has || trend.PerHour > worst.PerHour {
		l.Worst[w.ID][series] = trend
	}
	id := fmt.Sprintf("%s/%d", n.Name, p.PID)
	key := w.ID + "/" + id + "/" + quantity
	delete(l.Found, key)
	if !trend.Exceeds(limit) && !trend.Notable(limit) {
		return
	}
	found := &foundLeak{Finding: p.finding(result.Leak), Window: w.ID, Points: slices.Clone(points)}
	if trend.Exceeds(limit) {
		found.Caveat = m.caveat(p, w, quantity, points, trend)
	}
	found.Node, found.At, found.Count = n.Name, m.timeAt(trend.Since), 1
	found.Minor = !trend.Exceeds(limit) || found.Caveat != ""
	found.Growth = &result.Growth{
		Of: quantity, Process: id, PerHour: round(trend.PerHour),
		From: round(leak.Trace{Points: points}.At(trend.Since)), To: round(points[len(points)-1].Value()),
	}
	if quantity == result.MemoryMB {
		found.Growth.FullInS = float64(int(3600 * n.AvailableMB / trend.PerHour))
	}
	l.Found[key] = found
	if len(l.Found) > 2*mostLeaks {
		for _, slower := range l.worstFirst()[mostLeaks:] {
			slower.Points = nil
			if slower.Minor {
				maps.DeleteFunc(l.Found, func(_ string, f *foundLeak) bool { return f == slower })
			}
		}
	}
}

// caveat says why growth beyond the limit proves no leak, or is empty.
func (m *Monitor) caveat(p *process, w protocol.StepSpan, quantity string, points []leak.Point, trend leak.Trend) string {
	l := &m.Leaks
	population, _ := leak.Fit(l.Population.Between(trend.Since, trend.Until))
	switch {
	case p.Role == result.Worker && !w.Traits.Stresses:
		return "a script's own data may explain that"
	case p.Role == result.Worker || p.Role == result.Replica:
		return ""
	case m.Tenants.Others:
		return "other people's work may explain that"
	case population.Exceeds(leak.Limit{Fails: 5, Share: 0.25}):
		return "the cluster was gaining processes meanwhile"
	case quantity == result.MemoryMB && (p.Role == result.GCS || p.Role == result.Dashboard):
		return tablesCaveat(l.Tables, points, trend)
	}
	return ""
}

func (l *leaks) worstFirst() []*foundLeak {
	rank := func(f *foundLeak) float64 {
		if f.Minor {
			return 1 / f.Growth.PerHour
		}
		return -f.Growth.PerHour
	}
	return slices.SortedFunc(maps.Values(l.Found), func(a, b *foundLeak) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Growth.Process+a.Window, b.Growth.Process+b.Window))
	})
}

// leakFindings gives the worst leaks with their traces, and counts the processes that have a serious one.
func (m *Monitor) leakFindings() (findings []result.Finding, traces timeseries.Traces, count int) {
	traces = timeseries.Traces{}
	leaking := map[string]bool{}
	for _, found := range m.Leaks.worstFirst() {
		g := *found.Growth
		if !found.Minor {
			leaking[g.Process] = true
		}
		if len(findings) == mostLeaks || traces[g.Process][g.Of] != nil {
			continue
		}
		if traces[g.Process] == nil {
			traces[g.Process] = map[string][]timeseries.Point{}
		}
		for _, p := range found.Points {
			traces[g.Process][g.Of] = append(traces[g.Process][g.Of], timeseries.Point{At: m.timeAt(p.Time()), Value: round(p.Value())})
		}
		if i := slices.IndexFunc(m.course.Steps, func(s protocol.StepSpan) bool { return s.ID == found.Window }); i >= 0 && m.course.Steps[i].Rate > 0 {
			g.PerThousandRequests = g.PerHour / (3.6 * m.course.Steps[i].Rate)
		}
		f := found.Finding
		f.Growth = &g
		f.Reason = describeLeak(f, found.Caveat)
		findings = append(findings, f)
	}
	return findings, traces, len(leaking)
}

func describeLeak(f result.Finding, caveat string) string {
	g, what, amount := f.Growth, "memory", size
	if g.Of == result.OpenFiles {
		what, amount = "open files", func(files float64) string { return fmt.Sprintf("%.*f", max(0, 2-len(fmt.Sprint(int(files)))), files) }
	}
	verb := "leaks"
	if f.Minor {
		verb = "keeps gaining"
	}
	text := fmt.Sprintf("%s %s %s: from %s to %s, %s an hour", subject(f), verb, what, amount(g.From), amount(g.To), amount(g.PerHour))
	if g.PerThousandRequests > 0 {
		text += fmt.Sprintf(" or %s per 1,000 requests", amount(g.PerThousandRequests))
	}
	if full := time.Duration(min(g.FullInS, 1e9)) * time.Second; full > 0 && !f.Minor {
		unit := time.Minute
		if full > 10*time.Hour {
			unit = time.Hour
		}
		text += fmt.Sprintf(", which fills its node in %s", step.Duration(max(full.Round(unit), unit)))
	}
	if caveat != "" {
		text += "; " + caveat
	}
	return text
}
