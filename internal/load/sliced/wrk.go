package sliced

import (
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/load/reply"
	"github.com/longhaul-tests/longhaul/internal/load/request"
	"github.com/longhaul-tests/longhaul/step"
)

// Wrk is the driver of wrk.
var Wrk = Driver{wrk{}}

type wrk struct{}

// leastBusy is the share of their time for which wrk's connections must be accounted for.
const leastBusy = 0.75

// args round the slice up to wrk's whole seconds. SIGINT ends it on time.
func (wrk) args(config step.Load, _ string, length time.Duration) []string {
	args := []string{
		"-c", strconv.Itoa(config.Connections), "-t", strconv.Itoa(config.Threads), "-d", strconv.Itoa(int(math.Ceil(length.Seconds()))) + "s",
		"--latency", "--timeout", strconv.Itoa(int(config.RequestTimeout.Std().Seconds())) + "s",
	}
	for _, line := range config.HeaderLines() {
		// wrk adds a Host of its own beside one that is spelled "host".
		args = append(args, "-H", http.CanonicalHeaderKey(line.Name)+": "+line.Text)
	}
	return append(args, "--", request.URL(config.Request))
}

func (wrk) cannotConnect(firstLine string) bool {
	return strings.HasPrefix(firstLine, "unable to connect") || strings.HasPrefix(firstLine, "unable to resolve")
}

// canMiss is so because wrk reads no body, and takes a redirect for good.
func (wrk) canMiss(cause string) bool {
	if strings.HasPrefix(cause, reply.StatusPrefix) {
		return cause < reply.StatusPrefix+"400"
	}
	return cause != causeConnection
}

func (wrk) checkRun(step.Load, toolRun) string { return "" }

// checkStretch finds connections of wrk that await a reply for ever, which it counts nowhere. In a
// closed loop, requests × mean latency is connections × duration, less what is excused here.
func (wrk) checkStretch(config step.Load, e *evidence) string {
	replies := e.tool.Requests - e.tool.Errors[causeConnection]
	answered := e.probe.Requests - e.probe.Errors[causeTimeout] - e.probe.Errors[causeConnection]
	if replies == 0 || answered <= 0 {
		return ""
	}
	// The probe's time-outs are its slowest latencies.
	share := 100 * float64(answered) / float64(answered+e.probe.Errors[causeTimeout])
	usual, slowest := fromMS(e.latency.PercentileMS(share/2)), max(fromMS(e.latency.PercentileMS(share)), e.slowest)
	connections := time.Duration(config.Connections)

	// wrk's latency leaves out connecting, which the probe's has.
	busy := max(e.busy, usual*time.Duration(replies))
	// A connection also waits while its thread serves the others, or does not get to run.
	busy += min(2*busy, 2*time.Millisecond*time.Duration(replies)+4*e.cpu*connections/time.Duration(config.Threads))
	// These have no latency: failed and late requests, and those in flight at the end of each run.
	busy += slowest*time.Duration(e.tool.Errors[causeConnection]) + 2*config.RequestTimeout.Std()*time.Duration(e.tool.Errors[causeTimeout])
	busy += (slowest + shortestSlice/2) * connections * time.Duration(e.runs)
	if busy.Seconds() >= leastBusy*e.healthy.Seconds()*float64(connections) {
		return ""
	}
	return fmt.Sprintf("some of wrk's requests were never answered, which it does not count: "+
		"its %d replies took %.1fs in all, but its %d connections were open for %.1fs each",
		replies, e.busy.Seconds(), config.Connections, e.healthy.Seconds())
}
