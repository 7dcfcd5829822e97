package report

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/monitor/timeseries"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
)

const mostQueries = 20

// monitored is what the monitor stored beside a record.
type monitored struct {
	// courses has, beside the series, memory_mb and open_files: these say when any role was measured.
	courses     map[string]*course
	first, last time.Time
	queries     []string
	moreQueries bool
	leaks       timeseries.Traces
	stacks      string

	seriesErr, leaksErr, stacksErr error
}

// readMonitored changes nothing in r, so it may run beside the reading of the loads.
func (r *run) readMonitored(ctx context.Context, s store.Store) *monitored {
	m, keys := &monitored{courses: map[string]*course{}}, store.AttemptOf(r.ID, cmp.Or(r.Cluster.Attempt, r.Attempt))
	_, m.leaksErr = store.GetJSON(ctx, s, keys.LeakTraces(), &m.leaks)
	stacks, err := s.Get(ctx, keys.Stacks())
	m.stacks, m.stacksErr = strings.ToValidUTF8(string(stacks), "\uFFFD"), err
	m.seriesErr = timeseries.Each(ctx, stoppable{s}, keys, m.add)
	return m
}

// stoppable makes a folder heed a deadline as a bucket does.
type stoppable struct{ store.Store }

func (s stoppable) Get(ctx context.Context, key string) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return s.Store.Get(ctx, key)
}

func (m *monitored) add(sample timeseries.Sample) {
	if !sample.At.After(m.last) {
		return
	}
	m.first, m.last = cmp.Or(m.first, sample.At), sample.At
	add := func(name string, value float64) {
		if m.courses[name] == nil {
			m.courses[name] = &course{}
		}
		m.courses[name].add(sample.At, value)
	}
	for _, name := range slices.Sorted(maps.Keys(sample.Values)) {
		switch quantity, role, _ := strings.Cut(name, "."); {
		case name == result.ObjectStoreMB, name == result.DiskMB, name == result.ObjectStorePercent, name == result.SpilledMB, quantity == result.CPU && role != "":
			continue
		case (quantity == result.MemoryMB || quantity == result.OpenFiles) && role != "":
			add(quantity, 0)
		case name == result.Replicas, name == result.Nodes, m.courses[name] != nil:
		case len(m.queries) == mostQueries:
			m.moreQueries = true
			continue
		default:
			m.queries = append(m.queries, name)
		}
		add(name, sample.Values[name])
	}
}

// noteMissing names in the report what could not be read.
func (m *monitored) noteMissing(r *run) {
	if errors.Is(m.seriesErr, context.DeadlineExceeded) {
		const advice = `The command "longhaul report" plots them all.`
		r.Missing = append(r.Missing, "Not all of the monitor's samples could be read in time. "+advice)
	} else {
		r.miss("The monitor's samples", m.seriesErr)
	}
	r.miss("The course of the leaks", m.leaksErr)
	r.miss("The stacks", m.stacksErr)
	if m.moreQueries {
		r.Missing = append(r.Missing, fmt.Sprintf("Only %d of the queries are plotted.", mostQueries))
	}
}

// Stacks gives at most so many bytes of them.
func (r *run) Stacks(bytes int) string {
	if r.monitored == nil {
		return ""
	} else if len(r.monitored.stacks) <= bytes {
		return r.monitored.stacks
	}
	key := store.AttemptOf(r.ID, cmp.Or(r.Cluster.Attempt, r.Attempt)).Stacks()
	return text.Clip(r.monitored.stacks, bytes) + "\nThe rest is in " + key + "."
}

// figuresOf gives the figures of a series among the monitor's metrics, or none.
func figuresOf(c *result.Cluster, path ...string) map[string]float64 {
	metrics, figures := c.Metrics, map[string]float64{}
	for _, name := range path {
		metrics, _ = metrics[name].(map[string]any)
	}
	for name, value := range metrics {
		if number, ok := value.(float64); ok {
			figures[name] = number
		}
	}
	return figures
}

// seriesFigures has a row for each series, under the name by which a gate reads it.
func seriesFigures(c *result.Cluster) breakdown {
	b := breakdown{Title: "Figures of the cluster", Part: "metric", Columns: []string{"first", "last", "min", "max", "mean", "slope_per_h"}}
	if c == nil {
		return b
	}
	add := func(path ...string) {
		if figures := figuresOf(c, path...); len(figures) > 0 && len(b.Rows) < mostPairs {
			b.add(text.Clip(strings.Join(path, "."), longestValue), figures, nil)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Metrics)) {
		add(name)
		for _, role := range result.Roles {
			add(name, string(role))
		}
	}
	b.Folded = true
	return b
}

// MonitorSummary says in a line what the monitor saw. It is empty without a monitor, or if a finding is serious.
func MonitorSummary(r result.Record) string {
	c := r.Cluster
	if c == nil || len(c.Serious()) > 0 {
		return ""
	}
	if len(seriesFigures(c).Rows) == 0 {
		return "The monitor has no samples."
	}
	verdict := "The monitor found nothing wrong"
	if len(c.Findings) > 0 {
		verdict = "The monitor found nothing serious"
	}
	if r.ExitCode == nil {
		verdict += " so far"
	}
	var facts []string
	for _, name := range []string{result.Nodes, result.Replicas} {
		if most := int(figuresOf(c, name)["max"]); most > 0 {
			facts = append(facts, plural(most, strings.TrimSuffix(name, "s")))
		}
	}
	peak := func(role result.Role) float64 { return figuresOf(c, result.MemoryMB, string(role))["max"] }
	if largest := slices.MaxFunc(result.Roles, func(a, b result.Role) int { return cmp.Compare(peak(a), peak(b)) }); peak(largest) > 0 {
		facts = append(facts, fmt.Sprintf("no process above %.0f MB (%s)", peak(largest), largest))
	}
	for _, state := range []string{"unhealthy", "unmeasured"} {
		if seconds := figuresOf(c)[state+"_s"]; seconds > 0 {
			facts = append(facts, state+" for "+elapsed(seconds))
		}
	}
	if healthy, known := c.Metrics["healthy_at_end"].(bool); known {
		facts = append(facts, map[bool]string{false: "not "}[healthy]+"healthy at the end")
	}
	return strings.TrimSuffix(verdict+": "+strings.Join(facts, ", "), ": ") + "."
}

// MonitorSummary is the package's, for the page.
func (r *run) MonitorSummary() string { return MonitorSummary(r.Record) }
