package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/monitor/timeseries"
	"github.com/longhaul-tests/longhaul/result"
)

// A column of one series takes up to 26 bytes, and a run has up to 38 series.
const (
	columnsOfCluster      = 240
	columnsOfInnerCluster = 30
)

// plotCluster adds the monitor's charts to the figure of the run's longest load. It draws them
// by themselves too if there is no load, or if the load leaves out much of the run or a serious finding.
func (r *run) plotCluster(columns int) {
	m := r.monitored
	if m.first.IsZero() {
		return
	}
	whole := r.watched(columns)
	var longest *loadPlots
	for i := range r.Loads {
		load := &r.Loads[i]
		start := load.window.origin.Sub(whole.origin).Seconds()
		meanwhile := whole.view.overlaps(span{start, start + load.window.view.to})
		if meanwhile && (longest == nil || load.window.view.to > longest.window.view.to) {
			longest = load
		}
	}
	if longest != nil {
		w := longest.window
		beyond := slices.ContainsFunc(r.Cluster.Serious(), func(f result.Finding) bool { return !w.shows(f) })
		alone := w.view.length() >= 0.75*whole.view.length() && !beyond
		if w.columns = columns; !alone {
			w.columns, whole.columns = columns/2, columns/2
		}
		longest.WithCluster = true
		r.addClusterCharts(&longest.Whole, w)
		if alone {
			return
		}
	}
	r.ClusterFigure = &figure{Note: countsFrom(whole.origin), Ticks: whole.view.ticks(9)}
	r.addClusterCharts(r.ClusterFigure, whole)
}

// watched reaches over the samples, the findings and the steps, so that samples which stop early are seen to.
func (r *run) watched(columns int) window {
	times := []time.Time{r.monitored.first, r.monitored.last}
	for _, f := range r.Cluster.Findings {
		if f.At.After(r.StartedAt) {
			times = append(times, f.At)
		}
	}
	for _, s := range r.Steps {
		if s.EndedAt.After(r.monitored.last) {
			times = append(times, s.EndedAt)
		}
	}
	from, to := slices.MinFunc(times, time.Time.Compare), slices.MaxFunc(times, time.Time.Compare)
	return window{from, span{0, to.Sub(from).Seconds()}, columns}
}

func (w window) shows(f result.Finding) bool {
	at := f.At.Sub(w.origin).Seconds()
	return w.view.from <= at && at <= w.view.to
}

// addClusterCharts puts them above those that the figure has.
func (r *run) addClusterCharts(f *figure, w window) {
	m := r.monitored
	charts := []chart{r.markFindings(f, w), m.chart(w, "Memory in MB, of the largest process in each role", "tall", result.MemoryMB)}
	leaksFiles := func(f result.Finding) bool { return f.Growth != nil && f.Growth.Of == result.OpenFiles }
	if slices.ContainsFunc(r.Cluster.Findings, leaksFiles) {
		charts = append(charts, m.chart(w, "Open files, of the process with the most in each role", "", result.OpenFiles))
	}
	charts = append(charts, m.chart(w, "Replicas", "whole", result.Replicas), m.chart(w, "Nodes", "whole", result.Nodes))
	for _, name := range m.queries {
		charts = append(charts, m.chart(w, "Query "+text.Clip(name, longestValue), "low", name))
	}
	f.Charts = append(slices.DeleteFunc(charts, func(c chart) bool { return len(c.Shapes) == 0 }), f.Charts...)
}

// markFindings gives a strip with each finding's first time, and draws the serious ones through the whole figure.
func (r *run) markFindings(f *figure, w window) chart {
	c := chart{Title: "Findings, each at its first time", Class: "strip"}
	list := r.Findings(len(r.Cluster.Findings))
	var taken room
	marks := func(findings []finding, class string) string {
		var path strings.Builder
		for _, one := range findings {
			if !w.shows(one.Finding) {
				continue
			}
			x := w.view.x(one.At.Sub(w.origin).Seconds())
			fmt.Fprintf(&path, "M%s 0V100", x)
			name := one.Label()
			if who := cmp.Or(one.Name, string(one.Role), one.Node); who != "" {
				name += ": " + text.Clip(who, 20)
			}
			if l, ok := taken.place(x, 0, name); ok {
				l.Class += class
				c.Labels = append(c.Labels, l)
			}
		}
		return path.String()
	}
	serious := marks(list.Serious, " bad")
	f.Backdrop.draw("found through", serious)
	c.drawWithKey(key{"found minor", "minor"}, marks(list.Minor, ""))
	c.drawWithKey(key{"found", "serious"}, serious)
	return c
}

// chart draws a series, or that of each role if it has roles. It has no shapes if nothing was measured.
func (m *monitored) chart(w window, title, class, name string) chart {
	all := m.courses[name].within(w)
	keys, lines := []key{{Class: "line rate"}}, []excerpt{all}
	if name == result.MemoryMB || name == result.OpenFiles {
		keys, lines = nil, nil
		for _, role := range result.Roles {
			keys = append(keys, key{"line role " + string(role), string(role)})
			lines = append(lines, m.courses[timeseries.OfRole(name, role)].within(w))
		}
	}
	var low, high, finest float64
	for _, e := range lines {
		lowest, highest := e.extremes()
		low, high = min(low, lowest), max(high, highest)
	}
	switch class {
	case "whole":
		finest = max(high/2, 1)
	case "low":
		finest = (high - low) / 3
	}
	s := linearScale(low, high, finest)
	c := chart{Title: title, Class: class, Ticks: s.ticks}
	c.draw("gap", boxes(w.view, all.gaps))
	for i, e := range lines {
		if keys[i].Text == "" {
			c.draw(keys[i].Class, e.line(w.view, s))
		} else {
			c.drawWithKey(keys[i], e.line(w.view, s))
		}
	}
	if len(all.gaps) > 0 {
		c.Legend = append(c.Legend, key{"gap", "unmeasured"})
	}
	return c
}
