package load

import (
	"context"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

func (c *collector) showLive(ctx context.Context) {
	if len(c.recent) == 0 {
		if c.Total.Start.IsZero() {
			machine.Show(ctx, protocol.Live{Message: disk.LastLine(c.generators.latest.Process.Output())})
		}
		return
	}
	window := &c.Total.Window
	live := &protocol.LiveLoad{ElapsedS: float64(c.Total.HorizonMS) / 1000, Requests: window.Requests, Failures: window.Failures}
	if planned, ok := series.Planned(c.config); ok {
		live.PlannedS = planned.Seconds()
	}
	latency := series.NewHistogram()
	var requests, ms int64
	for _, s := range c.recent {
		latency.Merge(s.Latency)
		requests, ms, live.Probe = requests+s.Requests, ms+s.To-s.From, s.Probe
	}
	live.Rate, live.P99MS = float64(requests)*1000/float64(max(ms, 1)), latency.PercentileMS(99)
	if c.Nodes != nil {
		live.Rate *= float64(len(c.Nodes.Members))
	}
	machine.Show(ctx, protocol.Live{Load: live})
}

func summarize(stepID string, config step.Load, point checkpoint) protocol.Collected {
	total := &point.Total
	collected := protocol.Collected{Ended: total.Ended, Output: step.Output{
		Metrics: map[string]any{}, Errors: total.Window.Errors, ErrorExamples: map[string]string{}, Rounds: total.Rounds,
	}}
	for cause := range total.Window.Errors {
		if example, ok := total.Examples[cause]; ok {
			collected.Output.ErrorExamples[cause] = example
		}
	}
	if total.Ended {
		collected.Output.EndedAt = total.Start.Add(time.Duration(total.ReachedMS) * time.Millisecond)
	}
	collected.Code, collected.Reason = point.verdict(config)
	planned, isPlanned := series.Planned(config)
	collected.Complete = total.Ended && isPlanned && total.HorizonMS >= planned.Milliseconds()

	metrics := total.Metrics(config)
	collected.Output.Note = joinNotes(point.note, series.Bottleneck(metrics))
	if point.Nodes != nil {
		collected.Output.Nodes, metrics["start_skew_s"] = point.Nodes.Results(config)
		metrics["nodes"] = float64(len(collected.Output.Nodes))
	}
	for name, value := range metrics {
		collected.Output.Metrics[name] = value
	}
	for _, perf := range []result.PerfMetric{
		{Name: "throughput", Type: result.Throughput},
		{Name: "latency_p50_ms", Type: result.Latency},
		{Name: "latency_p99_ms", Type: result.Latency},
	} {
		if value, ok := metrics[perf.Name]; ok {
			perf.Name, perf.Value = stepID+"_"+perf.Name, value
			collected.Output.PerfMetrics = append(collected.Output.PerfMetrics, perf)
		}
	}
	return collected
}
