package sliced

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/load/reply"
	"github.com/longhaul-tests/longhaul/internal/load/request"
	"github.com/longhaul-tests/longhaul/step"
)

// Hey is the driver of hey.
var Hey = Driver{hey{}}

type hey struct{}

// sliceRequests stays under the million replies whose statuses hey keeps.
const sliceRequests = 900_000

// args bound the slice by count, because with -z hey ignores -n. It is
// bounded in time by SIGINT, on which hey awaits its replies and reports.
func (hey) args(config step.Load, files string, _ time.Duration) []string {
	args := []string{
		"-n", strconv.Itoa(sliceRequests), "-c", strconv.Itoa(config.Connections), "-m", config.Method,
		"-t", strconv.Itoa(int(config.RequestTimeout.Std().Seconds())), "-disable-redirects", "-disable-compression",
	}
	if config.Threads > 0 {
		args = append(args, "-cpus", strconv.Itoa(config.Threads))
	}
	if config.RequestBody != "" {
		args = append(args, "-d", config.RequestBody)
	}
	if config.RequestBodyFile != "" {
		args = append(args, "-D", request.BodyPath(config.Request, files))
	}
	for _, line := range config.HeaderLines() {
		if strings.EqualFold(line.Name, "Host") {
			args = append(args, "-host", line.Text)
		} else {
			args = append(args, "-H", line.Name+": "+line.Text)
		}
	}
	return append(args, "--", request.URL(config.Request))
}

func (hey) cannotConnect(string) bool { return false }

// canMiss is so because hey ignores an error in a body, and sends a dropped request again.
func (hey) canMiss(cause string) bool { return !strings.HasPrefix(cause, reply.StatusPrefix) }

// checkRun finds the replies that hey gave up in mid-body at its time-out, and counts as good.
func (hey) checkRun(config step.Load, run toolRun) string {
	slow := fromMS(cmp.Or(run.latencyMS["p99"], run.latencyMS["max"])) // A small run has no p99.
	// Where hey reports time-outs, some whole replies only just made it.
	if float64(run.counts.Errors[causeTimeout]) > mostMissed*float64(run.counts.Requests) {
		slow = fromMS(run.latencyMS["p50"])
	}
	if slow < config.RequestTimeout.Std() || run.frozen {
		return ""
	}
	return fmt.Sprintf("hey counts failed requests as good: at least 1%% of its replies had not ended within the request_timeout of %s",
		config.RequestTimeout)
}

func (hey) checkStretch(step.Load, *evidence) string { return "" }
