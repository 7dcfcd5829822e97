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
	*families
	values []string
}

type families struct {
	registry *prometheus.Registry
	mu       sync.Mutex
	byName   map[string]prometheus.Collector
}

func newHandler(registry *prometheus.Registry) client.MetricsHandler {
	return handler{&families{registry: registry, byName: map[string]prometheus.Collector{}}, make([]string, len(labels))}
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
	return handler{h.families, values}
}

func (h handler) Counter(name string) client.MetricsCounter {
	name = strings.TrimSuffix(name, "_total") + "_total"
	return counter{family(h.families, name, func() *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name}, labels)
	}).WithLabelValues(h.values...)}
}

func (h handler) Gauge(name string) client.MetricsGauge {
	return gauge{family(h.families, name, func() *prometheus.GaugeVec {
		return prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name}, labels)
	}).WithLabelValues(h.values...)}
}

func (h handler) Timer(name string) client.MetricsTimer {
	name += "_seconds"
	return timer{family(h.families, name, func() *prometheus.HistogramVec {
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Buckets: seconds}, labels)
	}).WithLabelValues(h.values...)}
}

func family[V prometheus.Collector](f *families, name string, create func() V) V {
	f.mu.Lock()
	defer f.mu.Unlock()
	found, ok := f.byName[name].(V)
	if !ok {
		// If Prometheus refuses the name, the metric is lost, and the work goes on.
		if found = create(); f.registry.Register(found) == nil {
			f.byName[name] = found
		}
	}
	return found
}

type (
	counter struct{ prometheus.Counter }
	gauge   struct{ prometheus.Gauge }
	timer   struct{ prometheus.Observer }
)

func (c counter) Inc(n int64)          { c.Add(float64(max(n, 0))) }
func (g gauge) Update(value float64)   { g.Set(value) }
func (t timer) Record(d time.Duration) { t.Observe(d.Seconds()) }
