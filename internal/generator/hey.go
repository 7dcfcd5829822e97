package generator

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/proc"
	"github.com/longhaul-tests/longhaul/internal/series"
	"github.com/longhaul-tests/longhaul/internal/stats"
	"github.com/longhaul-tests/longhaul/step"
)

const (
	// sliceRequests stays under the million replies whose statuses hey keeps.
	sliceRequests = 900_000
	// longestSlice bounds what is lost if hey dies, and how stale the figures get.
	longestSlice = 5 * time.Minute
	// shortestSlice gives hey the time to install its handler for SIGINT.
	shortestSlice = 300 * time.Millisecond
	// probeRate is the requests a second that measure outages beside hey.
	probeRate = 5
)

// heySender runs hey in slices, one after the other, with a probe beside it.
func (l *load) heySender(program string) (func(context.Context) error, error) {
	probed := l.config
	probed.Insecure = true // As hey is.
	probed.Headers = map[string]step.Header{"User-Agent": {Text: "longhaul-probe"}}
	if probed.RequestBody != "" {
		probed.Headers["Content-Type"] = step.Header{Text: "text/html"} // hey's default.
	}
	for name, header := range l.config.Headers {
		maps.DeleteFunc(probed.Headers, func(other string, _ step.Header) bool { return strings.EqualFold(other, name) })
		probed.Headers[name] = header
	}
	probe, err := newTarget(probed)
	return func(ctx context.Context) error {
		probing := make(chan struct{})
		go func() {
			defer close(probing)
			l.openLoop(ctx, probe, probeRate)
		}()
		for ctx.Err() == nil && l.rec.windowEnd()-l.clock.now() > shortestSlice {
			if err := l.runSlice(ctx, program); err != nil {
				return err
			}
		}
		<-probing
		return nil
	}, err
}

// sliceEnd is the next point at which figures must be told apart.
func sliceEnd(config step.Load, from, windowEnd time.Duration) time.Duration {
	skip, round := config.Skip.Std(), config.Round.Std()
	boundary := windowEnd
	if from < skip {
		boundary = skip
	} else if round > 0 {
		boundary = min(boundary, skip+((from-skip)/round+1)*round)
	}
	if boundary-from > longestSlice+longestSlice/10 {
		return from + longestSlice
	}
	return boundary
}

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

func (l *load) runSlice(ctx context.Context, program string) error {
	from := l.clock.now()
	to := sliceEnd(l.config, from, l.rec.windowEnd())
	var output bytes.Buffer
	cmd := exec.Command(program, heyArguments(l.config)...)
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Start(); err != nil {
		return err
	}
	err := l.superviseHey(ctx, cmd, from, to)
	now := l.clock.now()
	l.folder.logf("hey, from second %.1f to %.1f:\n%s", from.Seconds(), now.Seconds(), output.Bytes())

	if dieLike(err) != nil {
		message, _, _ := strings.Cut(strings.TrimSpace(output.String()), "\n")
		return fmt.Errorf("hey failed (%w): %s", err, message)
	}
	reports, err := stats.Read("hey's report", &output)
	if err != nil {
		return err
	}
	report, end := reports[0], l.rec.windowEnd()
	to = min(to, now, end)
	l.rec.add(now, series.Sample{
		Kind: series.Slice, From: from.Milliseconds(), To: to.Milliseconds(), Final: end-now <= shortestSlice,
		Counts:    series.Counts{Requests: report.Requests, Failures: report.Failures, Errors: report.Errors},
		LatencyMS: report.LatencyMS,
	})
	return nil
}

// superviseHey interrupts hey at `to` or when the window closes, and waits for it.
func (l *load) superviseHey(ctx context.Context, cmd *exec.Cmd, from, to time.Duration) error {
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	interrupted := make(chan struct{})
	go func() {
		l.sleepUntil(ctx, to)
		l.sleepUntil(context.Background(), from+shortestSlice)
		close(interrupted)
	}()
	defer func() { l.rec.setBlind(l.clock.now(), false) }()

	killAt := never
	for ticks := time.Tick(5 * tick); ; {
		select {
		case err := <-ended:
			return err
		case <-interrupted:
			interrupted = nil
			killAt = l.clock.now() + l.config.Drain() + 30*time.Second
			_ = cmd.Process.Signal(os.Interrupt) // If it has ended, that is reported next.
		case <-ticks:
			l.rec.setBlind(l.clock.now(), proc.Frozen(cmd.Process.Pid))
			if l.clock.now() > killAt {
				_ = cmd.Process.Kill()
			}
		}
	}
}
