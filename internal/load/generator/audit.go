package generator

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/longhaul-tests/longhaul/internal/load/reply"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/step"
)

const (
	// mostMissed is the share of failures that a tool may overlook: what the default gate allows.
	mostMissed = 0.01
	// sureOf is how many overlooked failures end a load before its window does.
	sureOf = 30
	// leastBusy is the share of their time for which wrk's connections must be accounted for.
	leastBusy = 0.75
)

// audit checks the reports of hey or wrk against the probe and against their own
// arithmetic. It marks a sample as fatal once the tool's figures cannot be true.
type audit struct {
	config step.Load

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
		if a.runs = a.runs[1:]; skipped {
			break
		}
		a.slice.addRun(run)
		a.window.addRun(run)
		for cause, example := range s.Examples {
			s.Examples[cause] = cmp.Or(a.window.examples[cause], example) // The probe's has the body or the Location.
		}
		s.Fatal = cmp.Or(a.overlooked(sureOf), a.cutOff(run))
		// In a shorter slice, the probe may still be waiting for replies that are only slow.
		if a.slice.healthy > 2*a.config.RequestTimeout.Std() {
			s.Fatal = cmp.Or(s.Fatal, a.hung(&a.slice))
		}
		a.slice = evidence{}
	case s.Kind == series.End:
		s.Fatal = cmp.Or(a.overlooked(1), a.hung(&a.window))
	}
	return s
}

func addCounts(to *series.Counts, more series.Counts) {
	to.Requests += more.Requests
	to.Failures += more.Failures
	for cause, n := range more.Errors {
		to.CountErrors(cause, n)
	}
}

func (e *evidence) addProbe(s series.Sample) {
	if e.latency == nil {
		e.latency, e.examples = series.NewHistogram(), map[string]string{}
	}
	addCounts(&e.probe, s.Counts)
	maps.Copy(e.examples, s.Examples)
	if e.latency.Merge(s.Latency); !s.Drain {
		e.healthy += time.Duration(s.To-s.From-s.OutageTotalMS) * time.Millisecond
	}
}

func (e *evidence) addRun(run toolRun) {
	addCounts(&e.tool, run.counts)
	e.runs++
	e.busy += run.mean * time.Duration(run.counts.Requests-run.counts.Errors[causeConnection])
	e.slowest = max(e.slowest, fromMS(run.latencyMS["max"]))
	e.cpu += run.cpu
}

func fromMS(ms float64) time.Duration { return time.Duration(ms * float64(time.Millisecond)) }

// canMiss says whether the tool counts a request that fails for this cause as good. hey
// ignores an error in a body and sends a dropped request again; wrk takes a redirect for good.
// Neither reads a body. Time-outs are left out: in a stall, a closed loop rightly has fewer.
func (a *audit) canMiss(cause string) bool {
	switch {
	case cause == causeTimeout:
		return false
	case cause == causeConnection:
		return a.config.Tool == "hey"
	case strings.HasPrefix(cause, reply.StatusPrefix):
		return a.config.Tool == "wrk" && cause < reply.StatusPrefix+"400"
	default:
		return true
	}
}

// overlooked gives the contradiction if at least `least` of the probe's requests failed in
// ways that the tool can miss, and the tool's report has far fewer of them.
func (a *audit) overlooked(least int64) string {
	e := &a.window
	var missed, reported int64
	commonest := ""
	for _, cause := range slices.Sorted(maps.Keys(e.probe.Errors)) {
		if !a.canMiss(cause) {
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

// cutOff finds the replies that hey gave up in mid-body at its time-out, and counts as good.
func (a *audit) cutOff(run toolRun) string {
	slow := fromMS(cmp.Or(run.latencyMS["p99"], run.latencyMS["max"])) // A small run has no p99.
	// Where hey reports time-outs, some whole replies only just made it.
	if float64(run.counts.Errors[causeTimeout]) > mostMissed*float64(run.counts.Requests) {
		slow = fromMS(run.latencyMS["p50"])
	}
	if a.config.Tool != "hey" || slow < a.config.RequestTimeout.Std() || run.frozen {
		return ""
	}
	return fmt.Sprintf("hey counts failed requests as good: at least 1%% of its replies had not ended within the request_timeout of %s", a.config.RequestTimeout)
}

// hung finds connections of wrk that await a reply for ever, which it counts nowhere. In a
// closed loop, requests × mean latency is connections × duration, less what is excused here.
func (a *audit) hung(e *evidence) string {
	replies := e.tool.Requests - e.tool.Errors[causeConnection]
	answered := e.probe.Requests - e.probe.Errors[causeTimeout] - e.probe.Errors[causeConnection]
	if a.config.Tool != "wrk" || replies == 0 || answered <= 0 {
		return ""
	}
	// The probe's time-outs are its slowest latencies.
	share := 100 * float64(answered) / float64(answered+e.probe.Errors[causeTimeout])
	usual, slowest := fromMS(e.latency.PercentileMS(share/2)), max(fromMS(e.latency.PercentileMS(share)), e.slowest)
	connections := time.Duration(a.config.Connections)

	// wrk's latency leaves out connecting, which the probe's has.
	busy := max(e.busy, usual*time.Duration(replies))
	// A connection also waits while its thread serves the others, or does not get to run.
	busy += min(2*busy, 2*time.Millisecond*time.Duration(replies)+4*e.cpu*connections/time.Duration(a.config.Threads))
	// These have no latency: failed and late requests, and those in flight at the end of each run.
	busy += slowest*time.Duration(e.tool.Errors[causeConnection]) + 2*a.config.RequestTimeout.Std()*time.Duration(e.tool.Errors[causeTimeout])
	busy += (slowest + shortestSlice/2) * connections * time.Duration(e.runs)
	if busy.Seconds() >= leastBusy*e.healthy.Seconds()*float64(connections) {
		return ""
	}
	return fmt.Sprintf("some of wrk's requests were never answered, which it does not count: its %d replies took %.1fs in all, but its %d connections were open for %.1fs each",
		replies, e.busy.Seconds(), a.config.Connections, e.healthy.Seconds())
}
