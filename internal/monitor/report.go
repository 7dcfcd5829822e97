package monitor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/monitor/leak"
	"github.com/longhaul-tests/longhaul/internal/monitor/timeseries"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// counted has the metric of each kind of finding whose default gate is 0.
var counted = map[result.FindingKind]string{
	result.Crash: protocol.Crashes, result.DeadNode: protocol.DeadNodes, result.OOMKill: protocol.OOMKills, result.Leak: protocol.Leaks,
}

// Report is what the monitor has to say at one moment.
type Report struct {
	protocol.Monitored
	Began time.Time `json:"began"`
	// Final says that the last look has been taken. Only then are there Traces.
	Final  bool              `json:"final,omitempty"`
	Traces timeseries.Traces `json:"traces,omitempty"`
}

// Report changes nothing.
func (m *Monitor) Report() Report {
	outlook := m.course.Outlook
	r := Report{Began: m.Began, Final: outlook != ""}
	c := &r.Cluster
	c.Metrics, c.Findings, c.Note = m.seriesMetrics(), []result.Finding{}, strings.Join(m.notes(), " ")
	if m.config.Access == nil {
		return r
	}
	var certain []result.Finding
	for _, i := range m.Incidents {
		c.Findings = append(c.Findings, i.finding())
		if !i.Minor && i.settled(m.now) {
			certain = append(certain, i.finding())
		}
	}
	if death := m.course.Death; death != nil {
		c.Findings = append(c.Findings, *death)
	}
	for kind, metric := range counted {
		count := 0.0
		for _, f := range c.Findings {
			if f.Kind == kind && !f.Minor {
				count += float64(f.Count)
			}
		}
		c.Metrics[metric] = count
	}
	leaks, traces, leaking := m.leakFindings()
	c.Findings = append(c.Findings, leaks...)
	c.Findings = append(c.Findings, m.Health.findings(outlook == protocol.MayPass || outlook == protocol.HasFailed, m.Host.starvation())...)
	if h := m.Host; !h.StarvedFrom.IsZero() {
		at := h.StarvedFrom.UTC().Round(time.Second)
		c.Findings = append(c.Findings, result.Finding{Kind: result.OverloadedHost, At: at, Count: 1, Reason: h.starvation(), Minor: true, Infra: true})
	}
	sortFindings(c.Findings)
	c.Metrics[protocol.Leaks] = float64(leaking)
	c.Metrics[protocol.UnhealthyS], c.Metrics[protocol.UnmeasuredS] = round(m.Health.Unhealthy.Seconds()), round(m.Health.Unmeasured.Seconds())
	if sick := !m.Health.sickSince().IsZero(); outlook == protocol.MayPass && (sick || m.Health.Blind == "") {
		c.Metrics[protocol.HealthyAtEnd] = !sick
	}
	if r.Final {
		certain, r.Traces = c.Serious(), traces
	}
	r.Gates = m.defaultGates(c.Metrics, certain)
	if outlook == protocol.MayPass {
		r.PerfMetrics = m.perfMetrics()
	}
	for _, metric := range r.PerfMetrics {
		c.PerfMetricNames = append(c.PerfMetricNames, metric.Name)
	}
	return r
}

// sortFindings puts the first cause first. A leak is often what led to a death, but the death's own sentence says so.
func sortFindings(findings []result.Finding) {
	rank := func(f result.Finding) int {
		switch {
		case f.Minor:
			return 3
		case f.Kind == result.Unhealthy:
			return 2
		case f.Kind == result.Leak:
			return 1
		default:
			return 0
		}
	}
	slices.SortStableFunc(findings, func(a, b result.Finding) int {
		if rank(a) == rank(b) && rank(a) != 1 && !a.Minor { // Leaks stay the fastest first.
			return a.At.Compare(b.At)
		}
		return rank(a) - rank(b)
	})
}

// defaultGates gives those that fail, in the order of their findings.
func (m *Monitor) defaultGates(metrics map[string]any, findings []result.Finding) (gates []result.Gate) {
	fail := func(metric, expr, reason string, inconclusive bool) {
		name := result.ClusterID + "." + metric
		i := slices.IndexFunc(gates, func(g result.Gate) bool { return g.Expr == name+expr })
		if i < 0 && !slices.Contains(m.config.Gated, metric) {
			gates = append(gates, result.Gate{Expr: name + expr, Values: map[string]any{name: metrics[metric]}, Reason: reason, Inconclusive: inconclusive})
		} else if i >= 0 && gates[i].Inconclusive && !inconclusive {
			gates[i].Reason, gates[i].Inconclusive = reason, false
		}
	}
	blameMachine := len(findings) > 0 && findings[0].Infra
	for _, f := range findings {
		if metric, ok := counted[f.Kind]; ok {
			fail(metric, " == 0", f.Reason, f.Infra)
		} else if m.course.Outlook == protocol.MayPass {
			// What is sick at the end follows from the deaths before it, and shares their blame.
			fail(protocol.HealthyAtEnd, "", f.Reason, f.Infra || blameMachine)
		}
	}
	if m.course.Outlook != protocol.MayPass {
		return gates
	}
	if metrics[protocol.HealthyAtEnd] == nil {
		fail(protocol.HealthyAtEnd, "", "the cluster could not be examined at the end: "+m.Health.Blind, true)
	}
	if limit := max(2*time.Minute, m.At.Sub(m.Began)/4); m.Health.Unmeasured > limit {
		reason := fmt.Sprintf("the cluster was not watched for %s of the run", step.Duration(m.Health.Unmeasured.Round(time.Second)))
		fail(protocol.UnmeasuredS, fmt.Sprintf(" <= %.0f", limit.Seconds()), reason, true)
	}
	return gates
}

// seriesMetrics gives a role the slope of its fastest process, where one has been judged.
func (m *Monitor) seriesMetrics() map[string]any {
	all := map[string]any{}
	for name, s := range m.Series {
		metrics := s.metrics()
		if trend, judged := m.worstTrend(name); judged {
			metrics["slope_per_h"] = trend.PerHour
		}
		q := m.Queries[name]
		if q != nil && q.unreliable() {
			continue
		}
		if _, fresh := m.values[name]; !fresh && (q != nil || !strings.Contains(name, ".")) {
			delete(metrics, "last") // An old value would pass for that at the end.
		}
		if quantity, role, ofRole := strings.Cut(name, "."); ofRole {
			if all[quantity] == nil {
				all[quantity] = map[string]any{}
			}
			all[quantity].(map[string]any)[role] = metrics
		} else {
			all[name] = metrics
		}
	}
	return all
}

func (m *Monitor) worstTrend(series string) (worst leak.Trend, judged bool) {
	for _, window := range m.Leaks.Worst {
		if trend, has := window[series]; has && (!judged || trend.PerHour > worst.PerHour) {
			worst, judged = trend, true
		}
	}
	return worst, judged
}

// perfMetrics are those of the roles that were judged: a shorter run's depend on when it was sampled.
// Growth has a floor, since releases are compared by ratios.
func (m *Monitor) perfMetrics() (metrics []result.PerfMetric) {
	for _, role := range result.Roles {
		series := timeseries.OfRole(result.MemoryMB, role)
		if trend, judged := m.worstTrend(series); judged && m.Series[series] != nil {
			metrics = append(metrics,
				result.PerfMetric{Name: "cluster_peak_memory_mb_" + string(role), Value: m.Series[series].Max, Type: result.Cost},
				result.PerfMetric{Name: "cluster_memory_growth_mb_" + string(role), Value: round(max(trend.Growth, leak.MemoryMB.Noted)), Type: result.Cost})
		}
	}
	return metrics
}

func (m *Monitor) notes() (notes []string) {
	if m.config.Access != nil && m.course.Outlook != "" && !m.Leaks.Judged {
		notes = append(notes, fmt.Sprintf("The run was too short to tell a leak, which takes a step of at least %s and eight samples.", step.Duration(leak.MinWindow)))
	}
	for _, name := range slices.Sorted(maps.Keys(m.Queries)) {
		if q := m.Queries[name]; q.Problem != "" || q.unreliable() {
			notes = append(notes, fmt.Sprintf("The query %s was not measured: %s.", name, cmp.Or(q.Problem, q.Failure)))
		}
	}
	return notes
}
