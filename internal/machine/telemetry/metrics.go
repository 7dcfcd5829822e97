package telemetry

import (
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.temporal.io/sdk/client"
)

// labels are the tags that are kept. Temporal gives one metric different tags at
// different times, where Prometheus wants the same; to it, an empty label is none.
var labels = []string{
	"namespace", "task_queue", "workflow_type", "activity_type", "worker_type", "poller_type",
	"operation", "status_code", "failure_reason", "status",
}

// seconds reach from a call to Temporal to a day's soak.
var seconds = prometheus.ExponentialBuckets(0.005, 4, 14)

// handler records the metrics of Temporal's SDK, and those sent through it, in a registry.
type handler struct {
	registry *prometheus.Registry
	// byName holds the collector of each metric.
	byName *sync.Map
	values []string
}

func (h handler) WithTags(tags map[string]string) client.MetricsHandler {
	values := make([]string, len(labels))
	for i, label := range labels {
		value, given := tags[label]
		if !given {
			value = h.values[i]
		}
		values[i] = strings.ToValidUTF8(value, "?")
	}
	return handler{h.registry, h.byName, values}
}

func (h handler) Counter(name string) client.MetricsCounter {
	name = strings.TrimSuffix(name, "_total") + "_total"
	created := prometheus.NewCounterVec(prometheus.CounterOpts{Name: name}, labels)
	return counter{family(h, name, created).WithLabelValues(h.values...)}
}

func (h handler) Gauge(name string) client.MetricsGauge {
	created := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name}, labels)
	return gauge{family(h, name, created).WithLabelValues(h.values...)}
}

func (h handler) Timer(name string) client.MetricsTimer {
	name += "_seconds"
	created := prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Buckets: seconds}, labels)
	return timer{family(h, name, created).WithLabelValues(h.values...)}
}

// family gives the collector that has a name, which is created if it is the first. One that Prometheus
// refuses, or whose name another type has, loses its values, and the work goes on.
func family[V prometheus.Collector](h handler, name string, created V) V {
	stored, known := h.byName.LoadOrStore(name, created)
	if !known {
		_ = h.registry.Register(created)
	}
	if found, ok := stored.(V); ok {
		return found
	}
	return created
}

type (
	counter struct{ prometheus.Counter }
	gauge   struct{ prometheus.Gauge }
	timer   struct{ prometheus.Observer }
)

func (c counter) Inc(n int64)          { c.Add(float64(max(n, 0))) }
func (g gauge) Update(value float64)   { g.Set(value) }
func (t timer) Record(d time.Duration) { t.Observe(d.Seconds()) }
