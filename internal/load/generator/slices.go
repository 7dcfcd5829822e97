package generator

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/load/toolparse"
	"github.com/longhaul-tests/longhaul/internal/machine/proc"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/step"
)

const (
	// longestSlice bounds what is lost if the tool dies, and how stale the figures get.
	longestSlice = 5 * time.Minute
	// shortestSlice gives a tool the time to install its handler for SIGINT.
	shortestSlice = 300 * time.Millisecond
)

// probeRate is the requests a second beside a tool: 5, or up to 10 if a window would
// otherwise have fewer than 30 to check the tool's report by.
func probeRate(config step.Load) float64 {
	planned, ok := series.Planned(config)
	if !ok {
		return 5
	}
	return min(max(30/(planned-config.Skip.Std()).Seconds(), 5), 10)
}

// sliceSender runs hey or wrk in slices, one after the other, with a probe beside it.
func (l *load) sliceSender(program string) (func(context.Context) error, error) {
	probed := l.config
	probed.Insecure = true // As both are.
	probed.Headers = map[string]step.Header{"User-Agent": {Text: "longhaul-probe"}}
	if probed.Tool == "hey" {
		probed.Headers["Content-Type"] = step.Header{Text: "text/html"} // hey always sends one.
	}
	for name, header := range l.config.Headers {
		maps.DeleteFunc(probed.Headers, func(other string, _ step.Header) bool { return strings.EqualFold(other, name) })
		probed.Headers[name] = header
	}
	probe, err := newTarget(probed, l.files)
	audit, emit := &audit{config: l.config}, l.emit
	l.emit = func(s series.Sample) error { return emit(audit.check(s)) }
	return func(ctx context.Context) error {
		probing := make(chan struct{})
		go func() {
			defer close(probing)
			l.openLoop(ctx, probe, probeRate(l.config))
		}()
		for ctx.Err() == nil && l.rec.windowEnd()-l.clock.now() > shortestSlice {
			if err := l.runSlice(ctx, program, audit); err != nil {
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

func (l *load) runSlice(ctx context.Context, program string, audit *audit) error {
	from := l.clock.now()
	to := sliceEnd(l.config, from, l.rec.windowEnd())
	var output bytes.Buffer
	tool, args := l.config.Tool, heyArguments(l.config, l.files)
	if tool == "wrk" {
		args = wrkArguments(l.config, to-from)
	}
	cmd := exec.Command(program, args...)
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Start(); err != nil {
		return err
	}
	frozen, err := l.supervise(ctx, cmd, from, to)
	now := l.clock.now()
	l.logf("%s, from second %.1f to %.1f:\n%s", tool, from.Seconds(), now.Seconds(), output.Bytes())
	report, err := readReport(tool, &output, dieLike(err))
	if err != nil {
		return err
	}
	if report.Requests == 0 {
		l.sleepUntil(ctx, min(now+shortestSlice, to))
		now = l.clock.now()
	}
	end := l.rec.windowEnd()
	to = min(to, now, end)
	slice := series.Sample{
		Kind: series.Slice, From: from.Milliseconds(), To: to.Milliseconds(), Final: end-now <= shortestSlice,
		Counts: countsOf(report, l.config.Statuses), LatencyMS: report.LatencyMS,
	}
	audit.note(toolRun{
		counts: countsOf(report, l.config.Statuses), mean: report.MeanLatency, latencyMS: report.LatencyMS,
		cpu: cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), frozen: frozen,
	})
	var drained series.Counts
	if waited := now - to; tool == "hey" && now > end {
		// Interrupted, hey awaits one reply on each connection.
		late := math.Round(float64(l.config.Connections) * float64(now-end) / float64(waited))
		drained = takeDrained(&slice.Counts, int64(late), waited > l.config.RequestTimeout.Std()/2)
	}
	l.rec.add(now, withExamples(slice, tool))
	if drained.Requests > 0 {
		l.rec.add(now, withExamples(series.Sample{Kind: series.Second, Drain: true, From: end.Milliseconds(), To: now.Milliseconds(), Counts: drained}, tool))
	}
	return nil
}

// withExamples words a tool's failures.
func withExamples(s series.Sample, tool string) series.Sample {
	if s.Failures == 0 {
		return s
	}
	s.Examples = map[string]string{}
	for cause := range s.Errors {
		example := cmp.Or(map[string]string{causeTimeout: noReplyInTime.detail, causeConnection: "a connection failed"}[cause], cause)
		s.Examples[cause] = example + ", says " + tool
	}
	return s
}

// readReport takes a wrk that could not connect, or got no reply, for one that has
// nothing to report: the probe shows what the service did meanwhile.
func readReport(tool string, output *bytes.Buffer, exit error) (toolparse.Report, error) {
	message, _, _ := strings.Cut(strings.TrimSpace(output.String()), "\n")
	if tool == "wrk" && (strings.HasPrefix(message, "unable to connect") || strings.HasPrefix(message, "unable to resolve")) {
		return toolparse.Report{}, nil
	} else if exit != nil {
		return toolparse.Report{}, fmt.Errorf("%s failed (%w): %s", tool, exit, message)
	}
	reports, err := toolparse.Read(tool+"'s report", output)
	if errors.Is(err, toolparse.ErrNoRequests) {
		return toolparse.Report{}, nil
	} else if err != nil {
		return toolparse.Report{}, err
	}
	return reports[0], nil
}

// supervise interrupts the tool at `to` or when the window closes, and waits for it.
// It also says whether the tool or this process was frozen meanwhile.
func (l *load) supervise(ctx context.Context, cmd *exec.Cmd, from, to time.Duration) (frozen bool, err error) {
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	interrupted := make(chan struct{})
	go func() {
		l.sleepUntil(ctx, to)
		l.sleepUntil(context.Background(), from+shortestSlice)
		close(interrupted)
	}()
	defer func() { l.rec.setBlind(l.clock.now(), false) }()

	killAt, lookedAt := never, l.clock.now()
	for ticks := time.Tick(5 * tick); ; {
		select {
		case err := <-ended:
			return frozen || l.clock.now()-lookedAt > frozenAfter, err
		case <-interrupted:
			interrupted = nil
			killAt = l.clock.now() + l.config.Drain() + 30*time.Second
			_ = cmd.Process.Signal(os.Interrupt) // If it has ended, that is reported next.
		case <-ticks:
			now, stopped := l.clock.now(), proc.Frozen(cmd.Process.Pid)
			frozen, lookedAt = frozen || stopped || now-lookedAt > frozenAfter, now
			if l.rec.setBlind(now, stopped); now > killAt {
				_ = cmd.Process.Kill()
			}
		}
	}
}
