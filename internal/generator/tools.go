package generator

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/step"
)

// sliceRequests stays under the million replies whose statuses hey keeps.
const sliceRequests = 900_000

// heyArguments bound the slice by count, because with -z hey ignores -n. It is
// bounded in time by SIGINT, on which hey awaits its replies and reports.
func heyArguments(config step.Load) []string {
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
	for _, name := range slices.Sorted(maps.Keys(config.Headers)) {
		if value := config.Headers[name].Text; strings.EqualFold(name, "Host") {
			args = append(args, "-host", value)
		} else {
			args = append(args, "-H", name+": "+value)
		}
	}
	return append(args, "--", string(config.URL))
}

// wrkArguments round the slice up to wrk's whole seconds. SIGINT ends it on time.
func wrkArguments(config step.Load, length time.Duration) []string {
	args := []string{
		"-c", strconv.Itoa(config.Connections), "-t", strconv.Itoa(config.Threads), "-d", strconv.Itoa(int(math.Ceil(length.Seconds()))) + "s",
		"--latency", "--timeout", strconv.Itoa(int(config.RequestTimeout.Std().Seconds())) + "s",
	}
	for _, name := range slices.Sorted(maps.Keys(config.Headers)) {
		args = append(args, "-H", name+": "+config.Headers[name].Text)
	}
	return append(args, "--", string(config.URL))
}
