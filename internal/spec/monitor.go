package spec

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/suggest"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

const maxQueries = 20

// The monitor's metrics, by what may follow their names in a gate.
var (
	plainMetrics = []string{
		protocol.Crashes, protocol.DeadNodes, protocol.OOMKills, protocol.Leaks, protocol.HealthyAtEnd, protocol.UnhealthyS, protocol.UnmeasuredS,
	}
	seriesMetrics = []string{result.Replicas, result.Nodes, result.ObjectStoreMB, result.DiskMB, result.ObjectStorePercent, result.SpilledMB, result.WorkerCrashes}
	roleMetrics   = []string{result.MemoryMB, result.OpenFiles, result.CPU}
	seriesParts   = []string{"first", "last", "min", "max", "mean", "slope_per_h", "turns"}
)

// resolveMonitor takes its fields, or a bare true or false.
func (r *resolver) resolveMonitor(root *node) {
	n, fields := root.get("monitor"), protocol.MonitorFields{Every: step.Duration(5 * time.Second)}
	on := true
	if !n.absent() && n.kind == scalar {
		r.decode(n, "monitor", &on)
	} else if !n.absent() && r.decode(n, "monitor", &fields) {
		section{r, root.keyOr("monitor", n), n}.checkMonitor(fields)
	}
	if on && (r.plan.Cluster != nil || fields.Prometheus != nil) {
		r.plan.Monitor = &protocol.Monitor{MonitorFields: fields}
	}
}

func (s section) checkMonitor(fields protocol.MonitorFields) {
	s.require(fields.Every.Std() >= time.Second && fields.Every.Std() <= time.Minute, "every", "must be from 1s to 1m")
	p := fields.Prometheus
	if p == nil {
		return
	}
	s = section{s.resolver, s.fields.keyOr("prometheus", s.key), s.fields.get("prometheus")}
	s.require(strings.HasPrefix(p.URL, "http") && s.checkURL(p.URL) == nil, "url", "needs a whole URL with no password, like http://prometheus:9090")
	s.require(len(p.Queries) >= 1 && len(p.Queries) <= maxQueries, "queries", "needs from 1 to %d, each under a name", maxQueries)
	s.checkHeaders(p.Headers)
	for name, query := range p.Queries {
		s.require(identifier.MatchString(name), "queries", "a gate could not read %q: use letters, digits and underscores", name)
		s.require(!slices.Contains(slices.Concat(plainMetrics, seriesMetrics, roleMetrics), name), "queries", "%s is one of the monitor's own metrics", name)
		s.require(strings.TrimSpace(query) != "", "queries", "%s is empty", name)
	}
}

// noteMonitorMetric tells the monitor what a gate reads. The path has passed checkMonitorMetric.
func (r *resolver) noteMonitorMetric(path []string) {
	switch m := r.plan.Monitor; {
	case slices.Contains(plainMetrics, path[0]):
		m.Gated = append(m.Gated, path[0])
	case slices.Contains(seriesMetrics, path[0]), slices.Contains(roleMetrics, path[0]):
		m.Wanted = append(m.Wanted, strings.Join(path[:len(path)-1], "."))
	}
}

// checkMonitorMetric takes what follows `cluster.` in a gate.
func (r *resolver) checkMonitorMetric(path []string) error {
	if r.plan.Monitor == nil {
		return errors.New("cluster is the monitor, which needs a cluster or monitor.prometheus, and is off with monitor: false")
	}
	var known []string
	if r.plan.Cluster != nil {
		known = slices.Concat(plainMetrics, seriesMetrics, roleMetrics)
	}
	if p := r.plan.Monitor.Prometheus; p != nil {
		known = slices.AppendSeq(known, maps.Keys(p.Queries))
	}
	levels := [][]string{known, seriesParts}
	if slices.Contains(plainMetrics, path[0]) {
		levels = levels[:1]
	} else if slices.Contains(roleMetrics, path[0]) {
		var roles []string
		for _, role := range result.Roles {
			roles = append(roles, string(role))
		}
		levels = slices.Insert(levels, 1, roles)
	}
	name := result.ClusterID
	for i, choices := range levels {
		if i == len(path) {
			return fmt.Errorf("%s needs one of %s after it", name, strings.Join(choices, ", "))
		} else if !slices.Contains(choices, path[i]) {
			return fmt.Errorf("%s has no %s: %s", name, path[i], suggest.Hint(path[i], choices))
		}
		name += "." + path[i]
	}
	if len(path) > len(levels) {
		return fmt.Errorf("%s is a single value, and has no %s", name, path[len(levels)])
	}
	return nil
}
