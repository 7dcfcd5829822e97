package sliced

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/step"
)

const (
	// mostMissed is the share of failures that a tool may overlook: what the default gate allows.
	mostMissed = 0.01
	// sureOf is how many overlooked failures end a load before its window does.
	sureOf = 30
)

// audit checks the reports of a tool against the probe and against their own
// arithmetic. It marks a sample as fatal once the tool's figures cannot be true.
type audit struct {
	config step.Load
	program

	mu sync.Mutex
	// runs are those whose Slice is still to be checked.
	runs []toolRun
	// slice is the evidence since the last Slice, and window all of it.
	slice, window evidence
	// probed is the probe's latest sample.
	probed series.Sample
}

// toolRun is one run of the tool: its whole report, and the processor time that it used.
type toolRun struct {
	counts    series.Counts
	mean      time.Duration
	latencyMS map[string]float64
	cpu       time.Duration
	// frozen says that the tool or its machine was paused, so that its latencies say little.
	frozen bool
}

// evidence is what the tool and the probe saw in a stretch of the window.
type evidence struct {
	tool, probe series.Counts
	examples    map[string]string
	// latency is the probe's, and healthy the time that it measured outside of outages.
	latency *series.Histogram
	healthy time.Duration
	// The rest is the tool's. busy is the sum of its replies' latencies.
	runs               int
	busy, slowest, cpu time.Duration
}

func (a *audit) note(run toolRun) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.runs = append(a.runs, run)
}

// check takes each sample in order, and gives it back.
func (a *audit) check(s series.Sample) series.Sample {
	a.mu.Lock()
	defer a.mu.Unlock()
	skipped := s.From < a.config.Skip.Std().Milliseconds()
	switch {
	case s.Probe && !skipped:
		a.slice.addProbe(s)
		a.window.addProbe(s)
		a.probed = s
	case s.Drain:
		// hey's last replies come in no order, so the probe says how the service stood.
		s.TrailingFailures, s.FailingSinceMS = a.probed.TrailingFailures, a.probed.FailingSinceMS
	case s.Kind == series.Slice:
		run := a.runs[0]
		a.runs = a.runs[1:]
		if skipped {
			break
		}
		a.slice.addRun(run)
		a.window.addRun(run)
		for cause, example := range s.Examples {
			s.Examples[cause] = cmp.Or(a.window.examples[cause], example) // The probe's has the body or the Location.
		}
		s.Fatal = cmp.Or(a.overlooked(sureOf), a.checkRun(a.config, run))
		// In a shorter slice, the probe may still be waiting for replies that are only slow.
		if a.slice.healthy > 2*a.config.RequestTimeout.Std() {
			s.Fatal = cmp.Or(s.Fatal, a.checkStretch(a.config, &a.slice))
		}
		a.slice = evidence{}
	case s.Kind == series.End:
		s.Fatal = cmp.Or(a.overlooked(1), a.checkStretch(a.config, &a.window))
	}
	return s
}

func (e *evidence) addProbe(s series.Sample) {
	if e.latency == nil {
		e.latency, e.examples = series.NewHistogram(), map[string]string{}
	}
	e.probe.AddCounts(s.Counts)
	maps.Copy(e.examples, s.Examples)
	e.latency.Merge(s.Latency)
	if !s.Drain {
		e.healthy += time.Duration(s.To-s.From-s.OutageTotalMS) * time.Millisecond
	}
}

func (e *evidence) addRun(run toolRun) {
	e.tool.AddCounts(run.counts)
	e.runs++
	e.busy += run.mean * time.Duration(run.counts.Requests-run.counts.Errors[causeConnection])
	e.slowest = max(e.slowest, fromMS(run.latencyMS["max"]))
	e.cpu += run.cpu
}

func fromMS(ms float64) time.Duration { return time.Duration(ms * float64(time.Millisecond)) }

// overlooked gives the contradiction if at least `least` of the probe's requests failed in
// ways that the tool can miss, and the tool's report has far fewer of them.
func (a *audit) overlooked(least int64) string {
	e := &a.window
	var missed, reported int64
	commonest := ""
	for _, cause := range slices.Sorted(maps.Keys(e.probe.Errors)) {
		// In a stall, a closed loop rightly has fewer time-outs.
		if cause == causeTimeout || !a.canMiss(cause) {
			continue
		}
		missed, reported = missed+e.probe.Errors[cause], reported+e.tool.Errors[cause]
		if e.probe.Errors[cause] > e.probe.Errors[commonest] {
			commonest = cause
		}
	}
	if missed < least || e.tool.Requests == e.tool.Failures {
		return ""
	}
	if float64(missed)/float64(e.probe.Requests) <= mostMissed+1.25*float64(reported)/float64(e.tool.Requests) {
		return ""
	}
	return fmt.Sprintf("%s counts failed requests as good: it reports %d failures in %d requests, but %d of the probe's %d failed (%s)",
		a.config.Tool, e.tool.Failures, e.tool.Requests, missed, e.probe.Requests, cmp.Or(e.examples[commonest], commonest))
}
